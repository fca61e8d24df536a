"""The one write path. REST, the admin and the engine change desired state through `Changes` alone."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Literal
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from controlplane.documents.values import Object, canonical, dig, merge_patch, timestamp
from controlplane.kinds.signals import FieldError
from controlplane.store import annotations as steering
from controlplane.store import queue, representation, rows
from controlplane.store.admission import Content, admit, check_annotations
from controlplane.store.errors import AlreadyExists, Conflict, Forbidden, Invalid, NotFound
from controlplane.store.models import Operation, Record, Resource, Revision
from controlplane.store.queue import Trigger
from controlplane.store.targets import Target

NOT_YET_RECONCILED = {"reason": "Pending", "message": "Waiting for the first pass.", "observedGeneration": 0}


@dataclass(frozen=True)
class Author:
    name: str
    channel: str
    is_superuser: bool = False


@dataclass(frozen=True)
class Preconditions:
    """What the writer believes to be stored. A form uses `revision`, which status writes leave alone."""

    uid: str | None = None
    resource_version: str | None = None
    revision: int | None = None

    @classmethod
    def stated_in(cls, metadata: object) -> "Preconditions":
        uid, version = dig(metadata, "uid"), dig(metadata, "resourceVersion")
        return cls(str(uid) if uid else None, str(version) if version else None)

    def check(self, resource: Resource) -> None:
        if self.uid not in (None, str(resource.uid)):
            problem = "has another uid: it was deleted and created again"
        elif self.resource_version not in (None, str(resource.resource_version)):
            problem = f"has changed since resourceVersion {self.resource_version}"
        elif self.revision not in (None, resource.revision):
            problem = f"has changed since revision {self.revision}"
        else:
            return
        raise Conflict(
            f"{resource} {problem}; read it again and apply your change to that", Target.of(resource).details
        )


UNCONDITIONAL = Preconditions()


@dataclass(frozen=True)
class Saved:
    resource: Resource
    result: Literal["created", "configured", "unchanged"]


@contextmanager
def changes(author: Author, *, message: str = "", dry_run: bool = False) -> Iterator["Changes"]:
    """One transaction: the changes, their revisions and the work that they cause, or nothing."""
    with transaction.atomic():
        batch = Changes(author, message)
        yield batch
        batch.mark_work_due()
        if dry_run:
            transaction.set_rollback(True)


class Changes:
    def __init__(self, author: Author, message: str) -> None:
        self._author = author
        self._message = message
        self._due: dict[Trigger, set[UUID]] = defaultdict(set)

    def create(self, target: Target, document: Object) -> Saved:
        if saved := self._insert(target, document):
            return saved
        raise AlreadyExists(f"{target} already exists", target.details)

    def replace(self, target: Target, document: Object, expected: Preconditions = UNCONDITIONAL) -> Saved:
        resource = self.lock(target, expected)
        document = target.addressed(document)
        Preconditions.stated_in(document.get("metadata")).check(resource)
        return self._save(resource, self._replacement(resource, document), _change_cause(document, resource))

    def apply(self, target: Target, document: Object) -> Saved:
        """Create or replace. A stale resourceVersion matters only if the document would change something."""
        while (resource := target.rows().select_for_update(no_key=True).first()) is None:
            if saved := self._insert(target, document):
                return saved
        if resource.deleted_at:
            raise _being_deleted(resource)
        document = target.addressed(document)
        content = self._replacement(resource, document)
        if _differs(resource, content):
            Preconditions.stated_in(document.get("metadata")).check(resource)
        return self._save(resource, content, _change_cause(document, resource))

    def patch(self, target: Target, patch: Object) -> Saved:
        resource = self.lock(target, Preconditions.stated_in(patch.get("metadata")))
        document = target.addressed(merge_patch(representation.manifest(resource), patch))
        if isinstance(metadata := document["metadata"], dict):
            metadata.setdefault("finalizers", [])
            annotations = metadata.get("annotations")
            if resource.pause and isinstance(annotations, dict) and steering.PAUSED not in annotations:
                metadata["annotations"] = steering.without_pause(annotations)
        content = admit(target.provider, target.cluster.name, document, resource)
        return self._save(resource, content, _change_cause(patch, resource))

    def rollback(self, target: Target, number: int) -> Saved:
        """Back to a revision's spec, labels and annotations. Pause and finalizers stay as they are now."""
        resource = self.lock(target)
        revision = Revision.objects.filter(resource_uid=resource.uid, number=number).first()
        if revision is None:
            raise NotFound(f"{target} has no revision {number}; the latest is {resource.revision}")
        # Permission to adopt is given for a moment, so an old one is not revived either.
        kept = {steering.ADOPT: resource.annotations.get(steering.ADOPT)}
        ended = dict.fromkeys([steering.PAUSED, steering.PAUSED_UNTIL])
        document = merge_patch(
            revision.content, {"metadata": {"finalizers": None, "annotations": kept | ended}}
        )
        content = self._replacement(resource, document)
        return self._save(resource, content, f"Rolled back to revision {number}", Operation.ROLLBACK)

    def pause(self, target: Target, reason: str = "", until: str | None = None) -> Saved:
        resource = self.lock(target)
        pause = {steering.PAUSED: reason or f"Paused by {self._author.name}"}
        annotations = steering.without_pause(resource.annotations) | pause
        if until:
            annotations[steering.PAUSED_UNTIL] = until
        causes = list(check_annotations(annotations))
        if not causes and until and steering.parse_time(until) <= timezone.now():
            causes.append(FieldError("until", "is in the past"))
        if causes:
            raise Invalid("The pause", causes)
        content = replace(_content(resource), annotations=annotations)
        return self._save(resource, content, pause[steering.PAUSED], Operation.PAUSE)

    def resume(self, target: Target, expected: Preconditions = UNCONDITIONAL) -> Saved:
        resource = self.lock(target, expected)
        content = replace(_content(resource), annotations=steering.without_pause(resource.annotations))
        return self._save(resource, content, "", Operation.RESUME)

    def reconcile(self, target: Target) -> Resource:
        """Ask for a pass now that checks against the cluster itself."""
        resource = self.lock(target)
        self._due[Trigger.REQUEST].add(resource.uid)
        return resource

    def delete(self, target: Target, expected: Preconditions = UNCONDITIONAL) -> Resource:
        """The resource stays, terminating, until the engine has removed its children."""
        resource = self.lock(target, expected)
        if resource.deleted_at is None:
            resource.deleted_at = timezone.now()
            resource.generation += 1
            self._record(resource, Operation.DELETE)
            rows.update(resource, "deleted_at", "generation", "revision")
            self._due[Trigger.DELETE].add(resource.uid)
        return resource

    def abandon(self, target: Target, expected: Preconditions = UNCONDITIONAL) -> Resource:
        """Forget the resource at once and leave its children, without any request to the cluster."""
        resource = self.lock(target, expected)
        self._record(resource, Operation.ABANDON)
        rows.remove(resource)
        return resource

    def mark_work_due(self) -> None:
        if len(self._due) > 1:
            queue.lock(set().union(*self._due.values()))
        for trigger, resources in self._due.items():
            queue.mark_due(resources, trigger)

    def lock(self, target: Target, expected: Preconditions = UNCONDITIONAL) -> Resource:
        resource = target.rows().select_for_update(no_key=True).first()
        if resource is None:
            raise target.not_found()
        expected.check(resource)
        return resource

    def _insert(self, target: Target, document: Object) -> Saved | None:
        content = admit(target.provider, target.cluster.name, target.addressed(document), None)
        resource = Resource(
            cluster=target.cluster,
            group=target.group,
            version=target.provider.parent.version,
            kind=target.kind,
            namespace=target.namespace,
            name=target.name,
            revision=1,
            status=_first_status(),
        )
        self._assign(resource, _without_expired_pause(content))
        if not rows.insert(resource):
            return None
        self._write_revision(resource, Operation.CREATE, _change_cause(document, None))
        self._due[Trigger.EDIT].add(resource.uid)
        return Saved(resource, "created")

    def _replacement(self, resource: Resource, document: Object) -> Content:
        content = admit(Target.of(resource).provider, resource.cluster.name, document, resource)
        content = _without_expired_pause(content)
        if steering.PAUSED in content.annotations:
            return content
        return replace(
            content, annotations=content.annotations | steering.pause_annotations(resource.annotations)
        )

    def _save(
        self, resource: Resource, content: Content, message: str, operation: Operation = Operation.UPDATE
    ) -> Saved:
        content = _without_expired_pause(content)
        if not _differs(resource, content):
            return Saved(resource, "unchanged")
        if canonical(content.spec) != canonical(resource.spec):
            if resource.deleted_at:
                raise _being_deleted(resource)
            resource.generation += 1
        self._assign(resource, content)
        self._record(resource, operation, message)
        rows.update(resource, "labels", "annotations", "finalizers", "spec", "generation", "revision")
        self._due[Trigger.PAUSE if resource.pause else Trigger.EDIT].add(resource.uid)
        return Saved(resource, "configured")

    def _assign(self, resource: Resource, content: Content) -> None:
        if content.annotations.get(steering.ADOPT) == steering.TAKEOVER and not (
            self._author.is_superuser or resource.annotations.get(steering.ADOPT) == steering.TAKEOVER
        ):
            raise Forbidden("Only a superuser may take over another installation's objects.")
        resource.labels = content.labels
        resource.annotations = content.annotations
        resource.finalizers = content.finalizers
        resource.spec = content.spec

    def _record(self, resource: Resource, operation: Operation, message: str = "") -> None:
        resource.revision += 1
        self._write_revision(resource, operation, message)

    def _write_revision(self, resource: Resource, operation: Operation, message: str) -> None:
        Revision.objects.create(
            **Record.about(resource),
            number=resource.revision,
            operation=operation,
            generation=resource.generation,
            content=representation.manifest(resource),
            author=self._author.name,
            channel=self._author.channel,
            message=self._message or message,
        )


def _content(resource: Resource) -> Content:
    return Content(resource.labels, resource.annotations, resource.finalizers, resource.spec)


def _differs(resource: Resource, content: Content) -> bool:
    return canonical(vars(_content(resource))) != canonical(vars(content))


def _without_expired_pause(content: Content) -> Content:
    pause = steering.pause_of(content.annotations)
    if pause and pause.has_expired:
        return replace(content, annotations=steering.without_pause(content.annotations))
    return content


def _change_cause(sent: Object, resource: Resource | None) -> str:
    """The cause in what was sent, unless it merely came back with a document that was read from us."""
    cause = dig(sent, "metadata", "annotations", steering.CHANGE_CAUSE)
    was_read = resource is not None and bool(dig(sent, "metadata", "resourceVersion"))
    if resource and was_read and cause == resource.annotations.get(steering.CHANGE_CAUSE):
        return ""
    return cause or ""


def _first_status() -> Object:
    """Without it, kstatus would call a resource that has had no pass current."""
    shared = NOT_YET_RECONCILED | {"lastTransitionTime": timestamp(timezone.now())}
    states = {"Ready": "Unknown", "Reconciling": "True", "Stalled": "False"}
    conditions = [{"type": name, "status": status, **shared} for name, status in states.items()]
    return {"observedGeneration": 0, "conditions": conditions}


def _being_deleted(resource: Resource) -> Conflict:
    return Conflict(
        f"{resource} is being deleted; wait until it is gone, then create it again",
        Target.of(resource).details,
    )
