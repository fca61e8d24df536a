"""What a stored resource's content becomes under a replacement, an edit or an apply."""

from dataclasses import replace

from controlplane.documents.values import Object, field_path
from controlplane.kinds.embedded import LAST_APPLIED
from controlplane.kinds.signals import FieldError
from controlplane.store import annotations as steering
from controlplane.store import revisions
from controlplane.store.admission import Content, Provenance, admit
from controlplane.store.errors import Invalid
from controlplane.store.models import Resource
from controlplane.store.origins import Origin
from controlplane.store.preconditions import UNCONDITIONAL, Preconditions
from controlplane.store.targets import Target


def stored(resource: Resource) -> Content:
    return Content(
        resource.labels, resource.annotations, resource.finalizers, resource.spec, origin=Origin.of(resource)
    )


def replacement(target: Target, resource: Resource, document: Object, provenance: Provenance | None = None) -> Content:
    content = without_expired_pause(target, resource, admit(target, target.addressed(document), resource, provenance))
    if steering.PAUSED in content.annotations:
        return content
    return replace(content, annotations=content.annotations | steering.pause_annotations(resource.annotations))


def edited(target: Target, resource: Resource, document: Object) -> Content:
    """Unlike in a replacement, what an edit leaves out is meant to go: finalizers and a pause too."""
    document = target.addressed(document)
    if isinstance(metadata := document["metadata"], dict):
        metadata.setdefault("finalizers", [])
        annotations = metadata.get("annotations")
        if resource.pause and isinstance(annotations, dict) and steering.PAUSED not in annotations:
            metadata["annotations"] = steering.without_pause(annotations)
    return admit(target, document, resource)


def refuse_if_stale(resource: Resource, sent: Object, content: Content, is_apply: bool) -> None:
    """Only if it would change something. An applied document that was read elsewhere has no version here."""
    stated, unchanged = Preconditions.stated_in(sent.get("metadata")), stored(resource)
    before, after = (replace(one, annotations=one.annotations | {LAST_APPLIED: ""}) for one in (unchanged, content))
    is_from_elsewhere = is_apply and stated.uid and not revisions.has_named(resource, stated.uid)
    if stated != UNCONDITIONAL and not is_from_elsewhere and not before.is_same_as(after):
        stated.check(resource)


def without_expired_pause(target: Target, resource: Resource | None, content: Content) -> Content:
    """A file may still hold a pause that ran out, which then says nothing. A new one would stop no write."""
    pause = steering.pause_of(content.annotations)
    if not (pause and pause.has_expired):
        return content
    if not (resource and revisions.has_had(resource, steering.pause_annotations(content.annotations))):
        field = field_path(["metadata", "annotations", steering.PAUSED_UNTIL])
        problem = "is in the past; give a later time, or remove the pause"
        raise Invalid(f'{target.kind} "{target.name}"', [FieldError(field, problem)], target.details)
    is_paused = resource.pause and not resource.pause.has_expired
    standing = steering.pause_annotations(resource.annotations) if is_paused else {}
    return replace(content, annotations=steering.without_pause(content.annotations) | standing)
