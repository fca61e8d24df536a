"""Starts one run of a hook, or finds the one that was started. Whose the object is, is settled as for any child."""

from dataclasses import dataclass

from controlplane.apply import quirks
from controlplane.apply.labels import HOOK_RUN
from controlplane.clusters.references import ObjectRef
from controlplane.documents.values import Object, dig
from controlplane.engine.inventory.criteria import judge
from controlplane.engine.inventory.observed import UNSEEN_ENDING
from controlplane.engine.inventory.prune_policy import reason_by_kind
from controlplane.engine.models import InventoryItem
from controlplane.engine.reconcile.change_sets import Work
from controlplane.engine.reconcile.convergence import Convergence
from controlplane.engine.reconcile.session import Session
from controlplane.kinds.context import Child
from controlplane.kinds.hooks import DeletePolicy, Hook
from controlplane.kinds.signals import Stall

_YET_TO_RUN = "is yet to run"


def stamp_of(content: Object) -> str | None:
    stamp: str | None = dig(content, "metadata", "labels", HOOK_RUN)
    return stamp


def reason_to_stay(session: Session, ref: ObjectRef, *versions: Object) -> str | None:
    """Why no delete policy applies to a hook's object."""
    if ref.type.group_kind == quirks.DEFINITION.group_kind:
        return "a hook's CRD is never deleted"
    marks = (session.subject.prune_policy.any_mark(version["metadata"]) for version in versions)
    return next(filter(None, marks), None) or reason_by_kind(ref.type, versions[0]["metadata"])


@dataclass(frozen=True)
class HookConvergence(Convergence):
    hook: Hook

    def _restore(self, item: InventoryItem | None) -> Work[Child]:
        if item and item.uid and self.desired.has_content_of(item.applied_manifest):
            self.session.inventory.record_observed(item, None)
            failure = item.last_failure.replace(UNSEEN_ENDING, "it was deleted before it finished")
            return Child(item.ref, "Failed" if failure else "Current", failure)
        self.session.writer.permit(_YET_TO_RUN)
        return (yield from self._create(item))

    def _update(self, item: InventoryItem, live: Object) -> Work[Child]:
        session, desired = self.session, self.desired
        if stamp_of(live) == stamp_of(desired.manifest):
            return (yield from self._record(item, self.destination.accept(desired, live, False)))
        session.observe(item, live)
        if live["metadata"].get("deletionTimestamp"):
            return Child(item.ref, "Terminating", "an earlier object of this name is being deleted")
        session.writer.permit(_YET_TO_RUN)
        if (obstacle := self._obstacle_to_replacing(live)) is None:
            yield from self._replace(item, live, "a hook is created anew for each run")
            is_started = desired.has_content_of(item.applied_manifest)
            return item.as_child() if is_started else Child(item.ref, "Terminating", "its last run is being deleted")
        if desired.ref.type.group_kind not in quirks.RUN_ONCE:
            return (yield from super()._update(item, live))
        raise Stall(
            f"{desired.ref} remains from an earlier run, and is not replaced, because {obstacle}. "
            "Delete it, and the hook runs.",
            "HookRemains",
        )

    def _obstacle_to_replacing(self, live: Object) -> str | None:
        if reason := reason_to_stay(self.session, self.desired.ref, self.desired.manifest, live):
            return reason
        # What failed or hangs gives way whatever its policy, or no newer revision could mend it.
        is_unfinished = (
            self.desired.ref.type.group_kind in quirks.RUN_ONCE and judge(live, self.criteria)[0] != "Current"
        )
        if is_unfinished or self.hook.policies & {DeletePolicy.BEFORE_CREATION, DeletePolicy.SUCCEEDED}:
            return None
        return (
            f"its delete policy lacks {DeletePolicy.BEFORE_CREATION if self.hook.is_argo else 'before-hook-creation'}"
        )
