"""Defaults and validation: from a document as sent to the content that is stored."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pydantic import Field

from controlplane.documents.values import Object, canonical, clone, dig, merge_patch
from controlplane.kinds.context import Parent
from controlplane.kinds.registry import AnyProvider
from controlplane.kinds.schema import DnsLabel, DnsSubdomain, LabelKey, Labels, Model
from controlplane.kinds.signals import FieldError
from controlplane.store import annotations as steering
from controlplane.store.errors import Invalid
from controlplane.store.models import Resource
from controlplane.store.validation import overlaps, parse

MAX_ANNOTATION_BYTES = 256 * 1024
MAX_LABELS = 1000


class Metadata(Model):
    name: DnsSubdomain = ""
    namespace: DnsLabel = ""
    labels: Labels = Field({}, max_length=MAX_LABELS)
    annotations: dict[LabelKey, str] = {}
    finalizers: list[LabelKey] | None = None
    uid: str | None = None
    resource_version: str | None = None
    # Set by a server. They are accepted and ignored, so that what was read can be sent back.
    generation: Any = None
    creation_timestamp: Any = None
    deletion_timestamp: Any = None
    deletion_grace_period_seconds: Any = None
    managed_fields: Any = None
    self_link: Any = None


class Envelope(Model):
    api_version: str
    kind: str
    metadata: Metadata = Metadata()
    spec: Any = None
    status: Any = None


@dataclass(frozen=True)
class Content:
    labels: dict[str, str]
    annotations: dict[str, str]
    finalizers: list[str]
    spec: Object


def parent_of(resource: Resource, provider: AnyProvider) -> Parent[Any]:
    return Parent(
        resource.cluster.name,
        resource.namespace,
        resource.name,
        dict(resource.labels),
        dict(resource.annotations),
        provider.parent.spec.from_document(clone(resource.spec)),
    )


def admit(provider: AnyProvider, cluster: str, document: Object, stored: Resource | None) -> Content:
    """Raises Invalid with every bad field."""
    envelope, causes = parse(Envelope, document)
    metadata = envelope.metadata if envelope else Metadata()
    if not dig(document, "metadata", "name") and not overlaps("metadata.name", causes):
        causes.append(FieldError("metadata.name", "is required", "FieldValueRequired"))
    causes += check_annotations(metadata.annotations)

    sent_spec = {} if document.get("spec") is None else document["spec"]
    if stored:
        sent_spec = _with_generated_fields(provider, sent_spec, stored.spec)
    spec, spec_causes = parse(provider.parent.spec, sent_spec, "spec")
    causes += spec_causes
    draft = Parent[Any](
        cluster, metadata.namespace, metadata.name, metadata.labels, metadata.annotations, spec
    )
    if spec is not None:
        causes += [
            cause for cause in _run_hooks(provider, draft, stored) if not overlaps(cause.field, causes)
        ]
    if causes:
        kind, name = provider.parent, str(dig(document, "metadata", "name") or "")[:253]
        raise Invalid(f'{kind.name} "{name}"', causes, {"group": kind.group, "kind": kind.name, "name": name})

    finalizers = _finalizers(provider, metadata.finalizers, stored)
    return Content(draft.labels, draft.annotations, finalizers, draft.spec.to_document())


def check_annotations(annotations: dict[str, str]) -> Iterator[FieldError]:
    yield from steering.check(annotations)
    if sum(len(key) + len(value.encode()) for key, value in annotations.items()) > MAX_ANNOTATION_BYTES:
        limit = f"{MAX_ANNOTATION_BYTES // 1024} KiB"
        yield FieldError(
            "metadata.annotations", f"together they must not exceed {limit}", "FieldValueTooLong"
        )


def _with_generated_fields(provider: AnyProvider, spec: Any, stored: Object) -> Any:
    for path in provider.parent.generated:
        keys = path.split(".")
        if isinstance(spec, dict) and dig(spec, *keys) in (None, ""):
            patch = dig(stored, *keys)
            for key in reversed(keys):
                patch = {key: patch}
            spec = merge_patch(spec, patch)
    return spec


def _run_hooks(provider: AnyProvider, draft: Parent[Any], stored: Resource | None) -> Iterator[FieldError]:
    for step in provider.walk():
        if step.default:
            step.default(draft)
    for step in provider.walk():
        if stored is None and step.validate_create:
            yield from step.validate_create(draft)
        elif stored is not None and step.validate_update:
            yield from step.validate_update(parent_of(stored, provider), draft)
    if stored is not None:
        spec = draft.spec.to_document()
        for path in provider.parent.immutable:
            if canonical(dig(spec, *path.split("."))) != canonical(dig(stored.spec, *path.split("."))):
                yield FieldError(f"spec.{path}", "cannot change after creation", "FieldValueForbidden")


def _finalizers(provider: AnyProvider, sent: list[str] | None, stored: Resource | None) -> list[str]:
    """A document that lists none keeps the stored ones. Only the engine releases the kind's own."""
    existing = stored.finalizers if stored else []
    finalizers = set(existing if sent is None else sent)
    if stored and stored.deleted_at:
        finalizers &= set(existing)
    if provider.finalizer and (provider.finalizer in existing or not (stored and stored.deleted_at)):
        finalizers.add(provider.finalizer)
    return sorted(finalizers)
