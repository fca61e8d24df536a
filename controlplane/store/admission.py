"""Defaults and validation: from a document as sent to the content that is stored."""

import traceback
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any

import structlog
from django.db import Error as DatabaseError
from pydantic import Field, ValidationError

from controlplane.clusters.errors import ClusterError
from controlplane.clusters.models import Cluster
from controlplane.clusters.references import ObjectRef
from controlplane.documents.errors import UnreadableError
from controlplane.documents.reading import read_object
from controlplane.documents.redaction import Redactor
from controlplane.documents.values import Object, canonical, clone, dig, field_path, is_same, merge_patch
from controlplane.kinds.context import Parent
from controlplane.kinds.declarations import Needs
from controlplane.kinds.embedded import LAST_APPLIED
from controlplane.kinds.followed import Followed
from controlplane.kinds.registry import AnyProvider, installed
from controlplane.kinds.schema import DnsLabel, DnsSubdomain, LabelKey, Labels, Model
from controlplane.kinds.signals import FieldError, Stall
from controlplane.store import annotations as steering
from controlplane.store import origins, pins
from controlplane.store.errors import Invalid, Refusal, Unavailable
from controlplane.store.models import Resource
from controlplane.store.origins import Origin
from controlplane.store.targets import Target
from controlplane.store.validation import overlaps, parse
from controlplane.store.vault import Vault

log = structlog.get_logger(__name__)

MAX_ANNOTATION_BYTES = 256 * 1024
MAX_LABELS = 1000
IMMUTABLE = "FieldValueForbidden"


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
    cluster_name: Any = None


class Envelope(Model):
    api_version: str
    kind: str
    metadata: Metadata = Metadata()
    spec: Any = None
    status: Any = None


@dataclass(frozen=True)
class Content:
    """What is stored: defaulted, valid and sealed."""

    labels: dict[str, str]
    annotations: dict[str, str]
    finalizers: list[str]
    spec: Object
    # None leaves the stored ones as they are.
    needs: list[Needs] | None = None
    origin: Origin | None = None
    # The resources that it would write.
    reach: Sequence[ObjectRef] = ()

    @property
    def pinning(self) -> list[Any] | None:
        return self.origin.pinning if self.origin else None

    def is_same_as(self, other: "Content") -> bool:
        parts = attrgetter("labels", "annotations", "finalizers", "spec", "pinning")
        return is_same(parts(self), parts(other))


@dataclass(frozen=True)
class Provenance:
    """Of a document whose objects came from its source, now or in an earlier revision."""

    origin: Origin | None
    # What the render learnt to be secret. None for objects that are sealed already.
    secrets: Collection[str] | None = None


def _reader(cluster: Cluster) -> Callable[[ObjectRef], Object | None]:
    def read(ref: ObjectRef) -> Object | None:
        try:
            with cluster.glance() as client:
                return client.get(ref)
        except ClusterError as error:
            raise Unavailable(f"Saving needs {ref}, which cannot be read: {error}") from None

    return read


def parent_of(resource: Resource, provider: AnyProvider, redactor: Redactor | None = None) -> Parent[Any]:
    """A stored resource as hooks see it. The redactor learns its secrets."""
    document = clone({"metadata": {"annotations": resource.annotations}, "spec": resource.spec})
    if provider.parent.sensitive:
        vault = Vault(provider.parent, resource.cluster.name, resource.namespace, resource.name, redactor)
        if lost := vault.open(document):
            raise Stall(f"The sealed value of {lost[0].field} is not in the database.", "SealedValueLost")
    return Parent(
        resource.cluster.name,
        resource.namespace,
        resource.name,
        dict(resource.labels),
        dig(document, "metadata", "annotations"),
        provider.parent.spec.from_document(document["spec"]),
        resource.status,
        _reader(resource.cluster),
    )


def admit(target: Target, document: Object, stored: Resource | None, provenance: Provenance | None = None) -> Content:
    """Raises Invalid with every bad field."""
    is_plain_edit = provenance is None and dig(document, "spec", "objects") is None
    if stored and stored.origin and is_plain_edit and not target.provider.pins:
        # While the spec stays as it is, its rendered objects need no second look.
        bare = copy(stored)
        bare.spec = stored.spec | {"objects": []}
        if canonical((content := _admit(target, document, bare, None)).spec) == canonical(bare.spec):
            return replace(content, spec=stored.spec)
    return _admit(target, document, stored, provenance)


def _admit(target: Target, document: Object, stored: Resource | None, provenance: Provenance | None) -> Content:
    provider = target.provider
    envelope, causes = parse(Envelope, document)
    metadata = envelope.metadata if envelope else Metadata()
    if not dig(document, "metadata", "name") and not overlaps("metadata.name", causes):
        causes.append(FieldError("metadata.name", "is required", "FieldValueRequired"))
    causes += check_annotations(metadata.annotations, stored.annotations if stored else {})

    sent_spec = {} if document.get("spec") is None else clone(document["spec"])
    if stored:
        sent_spec = _with_generated_fields(provider, sent_spec, stored.spec)
    is_revived = provenance is not None
    if provenance is None:
        provenance = Provenance(Origin.of(stored) if stored else None)
        causes += _keep_rendered_objects(provider, sent_spec, stored)
    redactor = Redactor()
    redactor.learn(list(provenance.secrets or ()))
    vault = Vault(provider.parent, target.cluster.name, target.namespace, target.name, redactor)
    if stored:
        vault.recall_all()
    opened = {"metadata": {"annotations": metadata.annotations}, "spec": sent_spec}
    causes += vault.open(opened)
    redactor.spare([target.kind, target.namespace, target.name])
    redactor.spare(vault.names_in(opened))
    with _hiding_failure(target, redactor):
        spec, found = parse(provider.parent.spec, sent_spec, "spec")
        names = target.cluster.name, metadata.namespace, metadata.name
        draft = Parent[Any](*names, metadata.labels, metadata.annotations, spec, {}, _reader(target.cluster))
        if spec is not None:
            refused = causes + found
            found += [cause for cause in _run_hooks(provider, draft, stored) if not overlaps(cause.field, refused)]
        # A kind's validator may quote a value that its sender knows only by reference.
        causes += [replace(cause, message=redactor.hide(cause.message)) for cause in found]
        needs = _needs(provider, draft, causes) if spec is not None and provider.needs else None
    if causes:
        details = target.details | {"name": target.name[:253]}
        raise Invalid(f'{target.kind} "{details["name"]}"', causes, details)

    sources = provider.pins(draft) if provider.pins else None
    reach = list(provider.reaches(draft)) if provider.reaches else []
    sealed: Object = {"metadata": {"annotations": draft.annotations}, "spec": draft.spec.to_document()}
    vault.close(sealed, provenance.secrets)
    finalizers = _finalizers(provider, metadata.finalizers, stored)
    if stored and stored.deleted_at and canonical(document.get("spec")) == canonical(stored.spec):
        # Its spec may not change any more, not even by sealing what was stored in the clear.
        sealed["spec"] = stored.spec
    origin = origins.after_edit(provider.parent, sealed["spec"], provenance.origin)
    if sources is not None:
        is_unchanged = is_revived or (stored and canonical(sealed["spec"]) == canonical(stored.spec))
        follows = pins.distinct(Followed.of(source) for _, source in sources)
        origin = (
            provenance.origin if is_unchanged and provenance.origin else pins.after_edit(follows, provenance.origin)
        )
    return Content(draft.labels, draft.annotations, finalizers, sealed["spec"], needs, origin, reach)


def _keep_rendered_objects(provider: AnyProvider, spec: Any, stored: Resource | None) -> list[FieldError]:
    """They stay in force until the source has given new ones."""
    if not origins.is_sourced(provider.parent, spec):
        return []
    sent, spec["objects"] = spec.get("objects"), clone(stored.spec.get("objects", [])) if stored else []
    if sent and canonical(sent) != canonical(spec["objects"]):
        return [FieldError("spec.objects", "cannot be given beside spec.source, from which the objects come")]
    if stored and (former := stored.spec.get("namespace")) and former != (spec.get("namespace") or "default"):
        # They were rendered for that namespace, and the render for the next may fail.
        for metadata in (manifest["metadata"] for manifest in spec["objects"]):
            metadata["namespace"] = metadata.get("namespace") or former
    return []


@contextmanager
def _hiding_failure(target: Target, redactor: Redactor) -> Iterator[None]:
    """The web server would log a kind's exception as it is."""
    try:
        yield
    except (Refusal, DatabaseError):
        raise
    except Exception as error:
        if not redactor.knows_any:
            raise
        log.error("checking a spec raised", traceback=redactor.hide("".join(traceback.format_exception(error))))
        raise Refusal(redactor.message(f"Checking {target} failed with {type(error).__name__}: {error}")) from None


def _needs(provider: AnyProvider, draft: Parent[Any], causes: list[FieldError]) -> list[Needs]:
    """With namespaces as their kinds have them. Those that no resource could ever meet go to `causes`."""
    needs = []
    for need in provider.needs(draft) if provider.needs else []:
        other = installed().by_name(need.kind)
        if other is None:
            kinds = ", ".join(provider.parent.name for provider in installed().all())
            causes.append(FieldError(f"{need.field}.kind", f"must be one of {kinds}"))
        elif other.parent.namespaced and not need.namespace:
            causes.append(FieldError(f"{need.field}.namespace", f"is required for a {need.kind}"))
        else:
            needs.append(need if other.parent.namespaced else replace(need, namespace=""))
    return needs


def check_annotations(annotations: dict[str, str], stored: dict[str, str]) -> Iterator[FieldError]:
    yield from steering.check(annotations)
    sizes = {key: len(key) + len(value.encode()) for key, value in annotations.items()}
    # kubectl's copy of the document is as long as the document, and has the limits of one.
    if sizes.pop(LAST_APPLIED, 0) > MAX_ANNOTATION_BYTES and annotations[LAST_APPLIED] != stored.get(LAST_APPLIED):
        try:
            read_object(annotations[LAST_APPLIED])
        except UnreadableError:
            field = field_path(["metadata", "annotations", LAST_APPLIED])
            yield FieldError(field, "must be a copy of the document; kubectl apply --server-side needs none")
    if sum(sizes.values()) > MAX_ANNOTATION_BYTES:
        limit = f"{MAX_ANNOTATION_BYTES // 1024} KiB"
        yield FieldError("metadata.annotations", f"together they must not exceed {limit}", "FieldValueTooLong")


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
    compares = provider.parent.immutable or any(step.validate_update for step in provider.walk())
    old = _previous(provider, stored) if compares else None
    for step in provider.walk():
        # What is on its way out must stay pausable even if the operator's rules have changed since.
        if step.validate and not (stored and stored.deleted_at):
            yield from step.validate(draft)
        if stored is None and step.validate_create:
            yield from step.validate_create(draft)
        if old and step.validate_update:
            yield from step.validate_update(old, draft)
    if old and provider.parent.immutable:
        before, after = old.spec.to_document(), draft.spec.to_document()
        for path in provider.parent.immutable:
            if canonical(dig(before, *path.split("."))) != canonical(dig(after, *path.split("."))):
                yield FieldError(f"spec.{path}", "cannot change after creation", IMMUTABLE)


def _previous(provider: AnyProvider, stored: Resource | None) -> Parent[Any] | None:
    """None also for a stored spec that no longer fits its kind, so that a new one can mend it."""
    try:
        return parent_of(stored, provider) if stored else None
    except (ValidationError, Stall):
        return None


def _finalizers(provider: AnyProvider, sent: list[str] | None, stored: Resource | None) -> list[str]:
    """A document that lists none keeps the stored ones. Only the engine releases the kind's own."""
    existing = stored.finalizers if stored else []
    finalizers = set(existing if sent is None else sent)
    if stored and stored.deleted_at:
        finalizers &= set(existing)
    if provider.finalizer and (provider.finalizer in existing or not (stored and stored.deleted_at)):
        finalizers.add(provider.finalizer)
    return sorted(finalizers)
