"""The one write path. REST, the admin and the engine change desired state through `Changes` alone."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from controlplane.accounts.models import Role
from controlplane.documents.values import Object, clone, dig, merge_patch
from controlplane.kinds.embedded import LAST_APPLIED
from controlplane.kinds.signals import FieldError
from controlplane.queue.marking import Trigger
from controlplane.store import annotations as steering
from controlplane.store import (
    authorisation,
    contents,
    delegation,
    feed,
    relations,
    representation,
    revisions,
    rows,
    sealing,
)
from controlplane.store.admission import Provenance, admit, check_annotations
from controlplane.store.batches import Batch, being_deleted
from controlplane.store.batches import Saved as Saved
from controlplane.store.errors import AlreadyExists, Conflict, Invalid
from controlplane.store.models import Operation, Resource
from controlplane.store.origins import Origin, after_rollback
from controlplane.store.preconditions import UNCONDITIONAL, Preconditions
from controlplane.store.revisions import ENGINE, Author, change_cause
from controlplane.store.targets import Target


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


class Changes(Batch):
    """What an author can ask for."""

    def create(self, target: Target, document: Object, provenance: Provenance | None = None) -> Saved:
        return self._insert(target, document, provenance=provenance) or _refuse_existing(target)

    def replace(self, target: Target, document: Object, expected: Preconditions = UNCONDITIONAL) -> Saved:
        resource = self.lock(target, expected)
        Preconditions.stated_in(document.get("metadata")).check(resource)
        content = contents.replacement(target, resource, document)
        return self._save(resource, content, change_cause(document, content.annotations, resource))

    def apply(self, target: Target, document: Object, provenance: Provenance | None = None) -> Saved:
        """Create or replace."""
        authorisation.require(self.author, Role.EDIT, target)
        while (resource := rows.lock_named(target)) is None:
            if saved := self._insert(target, document, provenance=provenance):
                return saved
        if resource.deleted_at:
            raise being_deleted(resource)
        content = contents.replacement(target, resource, document, provenance)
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

    def pin(self, resource: Resource, origin: Origin, message: str) -> Saved:
        """Save what the sources of a locked resource's children point to."""
        return self._save(resource, replace(contents.stored(resource), origin=origin), message, Operation.RENDER)

    def pause(self, target: Target, reason: str = "", until: str | None = None) -> Saved:
        resource = self.lock(target)
        reason = sealing.secrets_of(resource).hide(reason) or f"Paused by {self.author.name}"
        annotations = merge_patch(resource.annotations, {steering.PAUSED: reason, steering.PAUSED_UNTIL: until})
        causes = list(check_annotations(annotations, resource.annotations))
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
        if generation is None:
            require_pending_prune(resource)
        delegation.require_reach(self.author, resource)
        return self.decide(resource, Operation.CONFIRM)

    def entrust(self, resource: Resource) -> None:
        """Give the author's authority to a locked resource whose spec stays as it is."""
        before = resource.authority
        delegation.vouch(self.author, resource)
        if resource.authority != before:
            rows.update([resource], "authority")
            self.mark(resource.uid, Trigger.EDIT)

    def decide(
        self,
        resource: Resource,
        operation: Operation,
        details: Object | None = None,
        subject: str = "",
        vouches: bool = False,
    ) -> Resource:
        """A revision that changes no content of a locked resource, for its next pass to act on."""
        if vouches:
            delegation.vouch(self.author, resource)
            self._subscribe(resource)
        self._record(resource, operation, subject)
        self._revisions[-1]["details"] = details
        rows.update([resource], "revision", "authority")
        self.mark(resource.uid, Trigger.REQUEST)
        return resource

    def delete(self, target: Target, expected: Preconditions = UNCONDITIONAL) -> Resource:
        """The resource stays, terminating, until the engine has removed its children."""
        resource = self.lock(target, expected)
        if resource.deleted_at is None:
            delegation.refuse_hand_edit(self.author, resource)
            delegation.vouch(self.author, resource)
            resource.deleted_at = timezone.now()
            resource.generation += 1
            self._record(resource, Operation.DELETE)
            rows.update([resource], "deleted_at", "authority", "generation", "revision")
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


def require_pending_prune(resource: Resource) -> None:
    if not resource.needs_confirmation:
        problem = f"has no pruning that waits for confirmation at generation {resource.generation}"
        raise Conflict(f"{resource} {problem}", Target.of(resource).details)


def already_exists(target: Target) -> AlreadyExists:
    return AlreadyExists(f"{target} already exists", target.details)


def _refuse_existing(target: Target) -> Saved:
    raise already_exists(target)
