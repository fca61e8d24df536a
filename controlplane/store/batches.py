"""How the changes of one transaction are stored: the rows, their revisions, and the work that they cause."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal
from uuid import UUID

from django.utils import timezone

from controlplane import db
from controlplane.accounts.models import Role
from controlplane.documents.values import Object, is_same, timestamp
from controlplane.kinds.declarations import Needs
from controlplane.kinds.predicates import Facts
from controlplane.queue import marking, subscriptions
from controlplane.queue.marking import Trigger
from controlplane.store import annotations as steering
from controlplane.store import (
    authorisation,
    containment,
    contents,
    delegation,
    relations,
    representation,
    revisions,
    rows,
)
from controlplane.store.admission import Content, Provenance, admit
from controlplane.store.errors import Conflict, Forbidden
from controlplane.store.models import Operation, Resource, Revision
from controlplane.store.revisions import Author, change_cause
from controlplane.store.targets import Target

_SAVED = ("labels", "annotations", "finalizers", "spec", "origin", "authority", "generation", "revision")


@dataclass(frozen=True)
class Saved:
    resource: Resource
    result: Literal["created", "configured", "unchanged"]


class Batch:
    """Used through `writes.Changes`."""

    def __init__(self, author: Author, message: str) -> None:
        self.author = author
        self.written: list[Resource] = []
        self._message = message
        self._due: dict[Trigger, set[UUID]] = defaultdict(set)
        # Stored together when the batch finishes.
        self._revisions: list[Object] = []
        self._needs: dict[UUID, tuple[Resource, list[Needs]]] = {}
        self._sources: dict[UUID, list[Object] | None] = {}
        self._contained: set[tuple[int, str, str]] = set()
        self._abandoned: list[Resource] = []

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
        delegation.require_right_place(target)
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
        delegation.vouch(self.author, resource, content.reach)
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
        if content.is_same_as(stored := contents.stored(resource)):
            return Saved(resource, "unchanged")
        before, former = _facts(resource), representation.content(resource)
        has_new_spec = not is_same(content.spec, resource.spec) or content.pinning != stored.pinning
        if operation != Operation.RENDER and (has_new_spec or content.labels != resource.labels):
            delegation.refuse_hand_edit(self.author, resource)
        if has_new_spec:
            if resource.deleted_at:
                raise being_deleted(resource)
            if operation != Operation.RENDER:
                delegation.vouch(self.author, resource, content.reach)
            self._authorise_spec(Target.of(resource), content)
            resource.generation += 1
            self._record_needs(resource, content)
        elif content.annotations.get(steering.ADOPT) not in (None, "false", resource.annotations.get(steering.ADOPT)):
            # It would take resources with its author's rights.
            delegation.vouch(self.author, resource, content.reach)
        if resource.origin and not content.origin:
            self._sources[resource.pk] = None
        self._assign(resource, content)
        if operation == Operation.ROLLBACK or (
            operation == Operation.UPDATE and resource.generation != before["generation"]
        ):
            self._subscribe(resource)
        self._record(resource, operation, message, former)
        rows.update([resource], *_SAVED)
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
            sources = resource.origin["follows"] if "pins" in resource.origin else [resource.spec["source"]]
            self._sources[resource.pk] = None if resource.deleted_at else sources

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


def being_deleted(resource: Resource) -> Conflict:
    return Conflict(
        f"{resource} is being deleted; wait until it is gone, then create it again",
        Target.of(resource).details,
    )
