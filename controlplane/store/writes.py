"""The one write path. REST, the admin and the engine change desired state through `Changes` alone."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Literal
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from controlplane import db
from controlplane.accounts.models import Role
from controlplane.documents.values import Object, canonical, clone, dig, merge_patch, timestamp
from controlplane.kinds.declarations import Needs
from controlplane.kinds.embedded import LAST_APPLIED
from controlplane.kinds.predicates import Facts
from controlplane.kinds.signals import FieldError
from controlplane.queue import marking, subscriptions
from controlplane.queue.marking import Trigger
from controlplane.store import annotations as steering
from controlplane.store import (
    authorisation,
    containment,
    contents,
    feed,
    relations,
    representation,
    revisions,
    rows,
    sealing,
)
from controlplane.store.admission import Content, Provenance, admit, check_annotations
from controlplane.store.errors import AlreadyExists, Conflict, Forbidden, Invalid
from controlplane.store.models import Operation, Resource, Revision
from controlplane.store.origins import Origin, after_rollback
from controlplane.store.preconditions import UNCONDITIONAL, Preconditions
from controlplane.store.revisions import ENGINE, Author, change_cause
from controlplane.store.targets import Target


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
        batch.finish()
        if dry_run:
            transaction.set_rollback(True)
    if author is not ENGINE and not dry_run:
        feed.learn_versions(batch.written)


class Changes:
    def __init__(self, author: Author, message: str) -> None:
        self.author = author
        self.written: list[Resource] = []
        self._message = message
        self._due: dict[Trigger, set[UUID]] = defaultdict(set)
        # Stored together when the batch finishes.
        self._revisions: list[Object] = []
        self._needs: dict[UUID, tuple[Resource, list[Needs]]] = {}
        self._sources: dict[UUID, Object | None] = {}
        self._contained: set[tuple[int, str, str]] = set()
        self._abandoned: list[Resource] = []

    def create(self, target: Target, document: Object) -> Saved:
        return self._insert(target, document) or _refuse_existing(target)

    def replace(self, target: Target, document: Object, expected: Preconditions = UNCONDITIONAL) -> Saved:
        resource = self.lock(target, expected)
        Preconditions.stated_in(document.get("metadata")).check(resource)
        content = contents.replacement(target, resource, document)
        return self._save(resource, content, change_cause(document, content.annotations, resource))

    def apply(self, target: Target, document: Object) -> Saved:
        """Create or replace."""
        authorisation.require(self.author, Role.EDIT, target)
        while (resource := rows.lock_named(target)) is None:
            if saved := self._insert(target, document):
                return saved
        if resource.deleted_at:
            raise _being_deleted(resource)
        content = contents.replacement(target, resource, document)
        contents.refuse_if_stale(resource, document, content, is_apply=True)
        return self._save(resource, content, change_cause(document, content.annotations, resource))

    def patch(self, target: Target, patch: Object) -> Saved:
        """A JSON merge patch."""
        resource, is_apply = self.lock(target), bool(dig(patch, "metadata", "annotations", LAST_APPLIED))
        # Where kubectl applies, a patch may hold nothing but the version in the file that was applied.
        if not (is_apply or LAST_APPLIED in resource.annotations):
            Preconditions.stated_in(patch.get("metadata")).check(resource)
        content = contents.edited(target, resource, merge_patch(representation.manifest(resource), patch))
        contents.refuse_if_stale(resource, patch, content, is_apply)
        return self._save(resource, content, change_cause(patch, content.annotations, resource))

    def transform(self, target: Target, edit: Callable[[Object], Object]) -> Saved:
        """Save what the function makes of the whole stored document."""
        resource = self.lock(target)
        document = edit(clone(representation.document(resource)))
        Preconditions.stated_in(document.get("metadata")).check(resource)
        content = contents.edited(target, resource, document)
        return self._save(resource, content, change_cause(document, content.annotations, resource))

    def annotate(self, target: Target, values: Mapping[str, str | None]) -> Saved:
        """Set annotations, or remove those given as None. The spec is not checked again."""
        resource = self.lock(target)
        content = replace(contents.stored(resource), annotations=merge_patch(resource.annotations, dict(values)))
        return self._save(resource, content, "")

    def rollback(self, target: Target, number: int) -> Saved:
        """Back to a revision's spec, labels and annotations. Pause, `adopt` and finalizers stay as they are."""
        resource = self.lock(target)
        revision = revisions.revived(target, number)
        document = revision.content
        if steering.ADOPT in resource.annotations:
            document["metadata"]["annotations"][steering.ADOPT] = resource.annotations[steering.ADOPT]
        content = contents.replacement(target, resource, document, Provenance(after_rollback(resource, revision)))
        return self._save(resource, content, f"Rolled back to revision {number}", Operation.ROLLBACK)

    def restore(self, target: Target, number: int | None = None, uid: UUID | None = None) -> Saved:
        """Create a deleted resource again from its history, by default as it was last."""
        authorisation.require(self.author, Role.EDIT, target)
        revision = revisions.revived(target, number, uid)
        message, provenance = f"Restored from revision {revision.number}", Provenance(Origin.of(revision))
        saved = self._insert(target, revision.content, Operation.RESTORE, message, provenance)
        return saved or _refuse_existing(target)

    def render(self, resource: Resource, objects: list[Object], provenance: Provenance, message: str) -> Saved:
        """Save what the source of a locked resource gave."""
        document = representation.manifest(resource)
        document["spec"] = document["spec"] | {"objects": objects}
        content = admit(Target.of(resource), document, resource, provenance)
        sealing.remember(resource, provenance.secrets or ())
        return self._save(resource, content, message, Operation.RENDER)

    def pause(self, target: Target, reason: str = "", until: str | None = None) -> Saved:
        resource = self.lock(target)
        reason = sealing.secrets_of(resource).hide(reason) or f"Paused by {self.author.name}"
        annotations = merge_patch(resource.annotations, {steering.PAUSED: reason, steering.PAUSED_UNTIL: until})
        causes = list(check_annotations(annotations))
        if not causes and until and steering.Pause(reason, steering.parse_time(until)).has_expired:
            causes.append(FieldError("until", "is in the past"))
        if causes:
            raise Invalid("The pause", causes)
        return self._save(
            resource, replace(contents.stored(resource), annotations=annotations), reason, Operation.PAUSE
        )

    def resume(self, target: Target, expected: Preconditions = UNCONDITIONAL) -> Saved:
        resource = self.lock(target, expected)
        content = replace(contents.stored(resource), annotations=steering.without_pause(resource.annotations))
        return self._save(resource, content, "", Operation.RESUME)

    def reconcile(self, target: Target) -> Resource:
        """Ask for a pass now that checks against the cluster itself, and for a look at the source."""
        resource = self.lock(target)
        self._subscribe(resource)
        self.mark(resource.uid, Trigger.REQUEST)
        return resource

    def confirm(self, target: Target, generation: int | None = None) -> Resource:
        """Let the current generation prune more than it may by itself. Naming it confirms ahead of the pass."""
        resource = self.lock(target)
        if generation not in (None, resource.generation):
            problem = f"is at generation {resource.generation}, not {generation}; read its plan again"
            raise Conflict(f"{resource} {problem}", target.details)
        if generation is None and not resource.needs_confirmation:
            problem = f"has no pruning that waits for confirmation at generation {resource.generation}"
            raise Conflict(f"{resource} {problem}", target.details)
        self._record(resource, Operation.CONFIRM)
        rows.update([resource], "revision")
        self.mark(resource.uid, Trigger.REQUEST)
        return resource

    def delete(self, target: Target, expected: Preconditions = UNCONDITIONAL) -> Resource:
        """The resource stays, terminating, until the engine has removed its children."""
        resource = self.lock(target, expected)
        if resource.deleted_at is None:
            resource.deleted_at = timezone.now()
            resource.generation += 1
            self._record(resource, Operation.DELETE)
            rows.update([resource], "deleted_at", "generation", "revision")
            self.mark(resource.uid, Trigger.DELETE)
            self._subscribe(resource)
        return resource

    def abandon(self, target: Target, expected: Preconditions = UNCONDITIONAL) -> Resource:
        """Forget the resource and leave its children, without any request to the cluster."""
        authorisation.require(self.author, Role.ADMIN, target)
        resource = self.lock(target, expected)
        self._record(resource, Operation.ABANDON)
        self._due[Trigger.RESOURCE] |= relations.provided_for([resource])
        self.mark(resource.uid, Trigger.DELETE)
        if resource.origin:
            # Not left to the cascade, which would lock it out of order.
            self._sources[resource.pk] = None
        self._abandoned.append(resource)
        return resource

    def lock(self, target: Target, expected: Preconditions = UNCONDITIONAL) -> Resource:
        authorisation.require(self.author, Role.EDIT, target)
        resource = rows.lock_named(target)
        if resource is None:
            raise target.not_found()
        expected.check(resource)
        return resource

    def mark(self, resource: UUID, trigger: Trigger) -> None:
        self._due[trigger].add(resource)

    def finish(self, also_lock: Collection[UUID] = ()) -> None:
        """Store revisions and relations, and mark work due. This locks Work rows, so lock no resource after it."""
        db.insert(Revision, self._revisions)
        subscriptions.record(self._sources)
        recent = self.written[len(self.written) - len(self._revisions) :]
        marking.enrol({resource.pk: resource.cluster_id for resource in recent if resource.revision == 1})
        relations.record(list(self._needs.values()))
        if choosers := [row for row, needs in self._needs.values() if not all(need.provided for need in needs)]:
            relations.refuse_cycles(choosers, self.author.access)
        self._due[Trigger.RESOURCE] |= relations.followers(recent)
        groups = [group for group in (*self._due.values(), also_lock) if group]
        if len(groups) > 1 or also_lock:
            marking.lock(set().union(*groups))
        for trigger, resources in self._due.items():
            marking.mark_due(resources, trigger)
        for resource in self._abandoned:
            rows.remove(resource)
        self._due.clear()
        self._revisions, self._needs, self._sources, self._abandoned = [], {}, {}, []

    def _insert(
        self,
        target: Target,
        document: Object,
        operation: Operation = Operation.CREATE,
        message: str = "",
        provenance: Provenance | None = None,
    ) -> Saved | None:
        authorisation.require(self.author, Role.EDIT, target)
        content, kind = admit(target, target.addressed(document), None, provenance), target.provider.parent
        resource = Resource(
            cluster=target.cluster,
            group=target.group,
            version=kind.version,
            kind=target.kind,
            plural=kind.plural,
            namespace=target.namespace,
            name=target.name,
            revision=1,
            status=_first_status(target),
        )
        self._authorise_spec(target, content)
        containment.require_safe_accounts(target)
        self._assign(resource, contents.without_expired_pause(target, None, content))
        if not rows.insert(resource):
            return None
        self._record(resource, operation, message or change_cause(document, content.annotations, None))
        self._record_needs(resource, content)
        self._subscribe(resource)
        return Saved(resource, "created")

    def _save(
        self, resource: Resource, content: Content, message: str, operation: Operation = Operation.UPDATE
    ) -> Saved:
        content = contents.without_expired_pause(Target.of(resource), resource, content)
        if content.as_bytes() == contents.stored(resource).as_bytes():
            return Saved(resource, "unchanged")
        before, former = _facts(resource), representation.content(resource)
        if canonical(content.spec) != canonical(resource.spec):
            if resource.deleted_at:
                raise _being_deleted(resource)
            self._authorise_spec(Target.of(resource), content)
            resource.generation += 1
            self._record_needs(resource, content)
        if resource.origin and not content.origin:
            self._sources[resource.pk] = None
        self._assign(resource, content)
        if operation == Operation.ROLLBACK or (
            operation == Operation.UPDATE and resource.generation != before["generation"]
        ):
            self._subscribe(resource)
        self._record(resource, operation, message, former)
        rows.update([resource], "labels", "annotations", "finalizers", "spec", "origin", "generation", "revision")
        if _deserves_pass(resource, before):
            self.mark(resource.uid, Trigger.PAUSE if resource.pause else Trigger.EDIT)
        return Saved(resource, "configured")

    def _assign(self, resource: Resource, content: Content) -> None:
        takes_over = content.annotations.get(steering.ADOPT) == steering.TAKEOVER
        # Under a standing takeover, a new spec would take further objects.
        widens = resource.annotations.get(steering.ADOPT) != steering.TAKEOVER or resource.spec != content.spec
        if takes_over and widens and not self.author.access.is_superuser:
            raise Forbidden("Only a superuser may take over another installation's objects.")
        resource.labels = content.labels
        resource.annotations = content.annotations
        resource.finalizers = content.finalizers
        resource.spec = content.spec
        resource.origin = content.origin and content.origin.to_document()

    def _subscribe(self, resource: Resource) -> None:
        if resource.origin:
            self._sources[resource.pk] = None if resource.deleted_at else resource.spec["source"]

    def _record(
        self, resource: Resource, operation: Operation, message: str = "", former: Object | None = None
    ) -> None:
        if operation not in (Operation.CREATE, Operation.RESTORE):
            resource.revision += 1
        self._revisions.append(revisions.row_for(resource, operation, self.author, self._message or message, former))
        self.written.append(resource)

    def _authorise_spec(self, target: Target, content: Content) -> None:
        authorisation.require_sight_of(self.author, target, content.needs or [])
        if (place := (target.cluster.pk, target.namespace, target.kind)) not in self._contained:
            containment.require_contained_pods(self.author, target)
            self._contained.add(place)

    def _record_needs(self, resource: Resource, content: Content) -> None:
        if content.needs is not None:
            self._needs[resource.pk] = resource, content.needs


def _facts(resource: Resource) -> Facts:
    return {"generation": resource.generation, "labels": resource.labels, "annotations": resource.annotations}


def _deserves_pass(resource: Resource, before: Facts) -> bool:
    """A kind's predicate cannot hold back a new spec, a deletion, or what steers the engine."""
    after = _facts(resource)
    steered = any(before["annotations"].get(key) != after["annotations"].get(key) for key in steering.ALL)
    if steered or resource.deleted_at or before["generation"] != after["generation"] or not resource.provider:
        return True
    return resource.provider.when.holds(before, after)


def _first_status(target: Target) -> Object:
    """Without it, kstatus would call a resource that has had no pass current."""
    states = {"Ready": "Unknown", "Reconciling": "True", "Stalled": "False"}
    states |= dict.fromkeys(target.provider.parent.conditions, "Unknown")
    shared = {
        "reason": "Pending",
        "message": "Waiting for the first pass.",
        "observedGeneration": 0,
        "lastTransitionTime": timestamp(timezone.now()),
    }
    conditions = [{"type": name, "status": status, **shared} for name, status in states.items()]
    return {"observedGeneration": 0, "conditions": conditions}


def _refuse_existing(target: Target) -> Saved:
    raise AlreadyExists(f"{target} already exists", target.details)


def _being_deleted(resource: Resource) -> Conflict:
    return Conflict(
        f"{resource} is being deleted; wait until it is gone, then create it again",
        Target.of(resource).details,
    )
