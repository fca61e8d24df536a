"""Brings one child to its desired state, writing only what differs and only what is ours."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from controlplane.apply import drift, labels, quirks
from controlplane.apply.changes import Change, ChangeAction, Notice
from controlplane.apply.manifests import Desired
from controlplane.apply.updating import ATTEMPTS, KEEPS_CHANGING, MustReplace, Outdated
from controlplane.clusters.errors import ApiError, ClusterError
from controlplane.documents.values import Object
from controlplane.engine.inventory import contention, ownership
from controlplane.engine.inventory.items import Claim, NotOurs
from controlplane.engine.inventory.observed import finished
from controlplane.engine.models import InventoryItem
from controlplane.engine.reconcile import removal
from controlplane.engine.reconcile.change_sets import Timer, Work
from controlplane.engine.reconcile.destinations import Destination
from controlplane.engine.reconcile.session import Session
from controlplane.engine.writers import Withheld
from controlplane.kinds.context import Child
from controlplane.kinds.registry import AnyStep
from controlplane.kinds.signals import Stall
from controlplane.store.annotations import ADOPT


@dataclass(frozen=True)
class Convergence:
    session: Session
    destination: Destination
    desired: Desired
    step: AnyStep
    scope: str
    criteria: Object
    may_create: bool
    # The resource's `adopt` annotation, unless it is spent, as it may be by another object while this one is read.
    permission: Callable[[], str | None]

    def run(self) -> Work[Child]:
        ref = self.desired.ref
        if self.desired.controller:
            return (yield from self._leave_out())
        try:
            if child := (yield from self._without_reading()):
                return child
            for _ in range(ATTEMPTS):
                with suppress(Outdated):
                    return (yield from self._read_and_write())
        except NotOurs as conflict:
            # So that the pass comes back the moment the other object goes.
            if self.destination.read_and_follow(ref) is None and conflict.is_adoptable:
                yield Timer(0)
            if self.step.yields_to_others:
                return self._foreign()
            raise
        raise ClusterError(KEEPS_CHANGING)

    def _without_reading(self) -> Work[Child | None]:
        """Nothing has changed, or the object is simply new."""
        session, desired = self.session, self.desired
        if item := self._item():
            if item.applied_manifest != desired.digest:
                return None
            if desired.entries and not item.applied_entries:
                session.inventory.record_entries(item, desired.entries)
            if item.autoscaled or (observed := self.destination.recall(item)) is None:
                return None
            session.inventory.record_observed(item, observed)
            session.inventory.record_drift(item, None)
            return item.as_child()
        if stranger := self.destination.recall_stranger(desired.ref):
            is_marked = ADOPT in session.resource.annotations or labels.RELEASED in stranger["annotations"]
            return (
                self._foreign() if self.step.yields_to_others and not (is_marked or session.provider.adopts) else None
            )
        if self.may_create and self.destination.creates_blindly:
            with suppress(Outdated):
                return (yield from self._create(None))
        return None

    def _read_and_write(self) -> Work[Child]:
        # What was last observed may be stale, so only a fresh read leads to a write.
        item, live, permission = self._item(), self.destination.read(self.desired.ref), self.permission()
        if live is None:
            return (yield from self._restore(item))
        if item and not ownership.is_ours(item, live):
            if item.applied_manifest and ownership.other_installation(live):
                permission = None
            yield from removal.disown(self.session, item, live)
            item = None
        if why := self.session.reason_to_release(self.scope, live):
            with suppress(Withheld):
                yield from removal.keep(self.session, item, live, why) if item else ()
            self.destination.read_and_follow(self.desired.ref)
            return self._foreign(why)
        return (yield from self._update(item, live) if item else self._adopt(live, permission))

    def _restore(self, item: InventoryItem | None) -> Work[Child]:
        session, desired = self.session, self.desired
        has_run = item and item.uid and desired.has_content_of(item.applied_manifest)
        if item and has_run and quirks.removes_itself(desired.ref, desired.manifest):
            session.inventory.record_applied(item, desired.ref, replace(item.applied, manifest=desired.digest))
            session.inventory.record_observed(item, finished(item))
            return item.as_child()
        if item:
            session.inventory.record_observed(item, None)
        is_heal = item and item.applied_manifest == desired.digest
        if not self.may_create or (item and is_heal and (yield from self._is_contested(item, drift.DELETED))):
            return Child.missing(desired.ref)
        session.writer.permit("is missing", True, drift.DELETED if item and item.applied_manifest else None)
        return (yield from self._create(item))

    def _create(self, item: InventoryItem | None, is_replacement: bool = False) -> Work[Child]:
        """Raises Outdated if the object turns out to exist."""
        inventory, ref, former_uid = self.session.inventory, self.desired.ref, item.uid if item else None
        if item is None:
            item = self._claim()
        else:
            inventory.expect_creation(item)
        if why := self._reason_not_to_try():
            yield Change(ref, ChangeAction.CREATED, step=self.step.name, unchecked=why)
            return item.as_child()
        try:
            change = self.destination.create(self.desired)
        except ClusterError as error:
            # After a timeout or a server error the object may exist, so the claim has to stand.
            if isinstance(error, ApiError) and (error.code < 500 or error.is_about_content):
                inventory.withdraw_creation(item, former_uid)
            if isinstance(error, ApiError) and error.reason == "Conflict":
                raise Outdated from None
            yield Notice("CreateError", f"Cannot create {ref}: {error}")
            raise
        if is_replacement:
            change = replace(change, action=ChangeAction.UNCHANGED)
        elif item.applied_manifest == self.desired.digest:
            change = replace(change, action=ChangeAction.HEALED, drift=drift.DELETED)
        return (yield from self._record(item, change))

    def _adopt(self, live: Object, permission: str | None) -> Work[Child]:
        session, ref, adopts = self.session, self.desired.ref, self.session.provider.adopts
        session.inventory.refuse_if_rivals(self.destination.cluster_of(ref), ref)
        is_invited = bool(adopts and adopts(session.context, live)) or removal.was_ours(session, self.destination, live)
        if obstacle := ownership.obstacle_to_adoption(permission, live, is_invited):
            raise NotOurs(ref, obstacle)
        if live["metadata"].get("deletionTimestamp"):
            # It will never carry our labels, so only a watched reference tells us when it has gone.
            if self.destination.read_and_follow(ref) is None:
                raise Outdated
            return Child(ref, "Terminating", "an earlier object of this name is being deleted")
        session.writer.permit("is yet to be adopted")
        item = self._claim(live["metadata"]["uid"])
        try:
            return (yield from self._update(item, live))
        except (ApiError, Stall, Outdated):
            if item.uid and not item.applied_manifest:
                session.inventory.release(item)
            raise

    def _update(self, item: InventoryItem, live: Object) -> Work[Child]:
        destination, desired = self.destination, self.desired
        # Without a uid, it is a creation of ours that was never recorded.
        is_adoption = bool(item.uid and not item.applied_manifest)
        self.session.observe(item, live)
        if live["metadata"].get("deletionTimestamp"):
            return item.as_child()
        if why := self._reason_not_to_try(live, is_adoption):
            action = ChangeAction.ADOPTED if is_adoption else ChangeAction.CHANGED
            yield Change(desired.ref, action, step=self.step.name, unchecked=why)
            return item.as_child()
        difference = destination.compare(desired, item.applied, live)
        if difference.is_converged:
            return (yield from self._record(item, destination.accept(desired, live, difference.autoscaled)))
        found = difference.drift
        self.session.writer.permit(drift.describe(found) if found else "is out of date", True, found)
        if found and not difference.is_outdated and (yield from self._is_contested(item, found)):
            return item.as_child()
        try:
            change = destination.update(desired, item.applied, live, difference)
        except MustReplace as replacement:
            return (yield from self._replace(item, live, str(replacement)))
        return (yield from self._record(item, replace(change, action=ChangeAction.ADOPTED) if is_adoption else change))

    def _replace(self, item: InventoryItem, live: Object, why: str) -> Work[Child]:
        session, destination, ref = self.session, self.destination, self.desired.ref
        removal.refuse_replacing_kept(session, self.desired, live, why, self.step.name)
        destination.check_replacement(self.desired)
        # Again, since that check may have waited for a webhook while something in the object was marked.
        casualties = removal.refuse_replacing_kept(session, self.desired, live, why, self.step.name)
        destination.delete(item, live)
        yield from casualties
        yield Change(ref, ChangeAction.REPLACED, why, self.step.name)
        if not session.writer.waits:
            return item.as_child()
        if (lingering := destination.read(ref)) and ownership.is_ours(item, lingering):
            # A finalizer holds it. Its going brings the pass that creates the new one.
            session.observe(item, lingering)
            return replace(item.as_child(), health="Terminating")
        return (yield from self._create(item, is_replacement=True))

    def _leave_out(self) -> Work[Child]:
        if item := self.session.inventory.get(self.desired.ref):
            self.session.inventory.release(item)
            if item.applied_manifest:
                why = f"is controlled by {self.desired.controller}"
                yield Change(item.ref, ChangeAction.RELEASED, why, self.step.name)
        return self._foreign(f"{self.desired.controller} controls it")

    def _record(self, item: InventoryItem, change: Change) -> Work[Child]:
        assert change.stored
        assert change.applied
        self.session.inventory.record_applied(item, change.ref, change.applied)
        self.session.observe(item, change.stored)
        if change.action == ChangeAction.HEALED and change.drift:
            self.session.inventory.record_heal(item, change.drift)
        yield Change(change.ref, change.action, step=self.step.name, diff=change.diff, drift=change.drift)
        yield from change.remarks
        if change.error:
            raise change.error
        return item.as_child()

    def _is_contested(self, item: InventoryItem, found: Object) -> Work[bool]:
        seconds = contention.seconds_to_hold_back(item, found) if self.session.writer.waits else 0
        if seconds:
            self.session.inventory.record_drift(item, found)
            yield from (Change(item.ref, ChangeAction.CONTESTED, drift=found), Timer(seconds))
        return bool(seconds)

    def _reason_not_to_try(self, live: Object | None = None, is_adoption: bool = False) -> str:
        if self.destination.is_stored:
            return ""
        return self.session.writer.reason_not_to_try(self.desired.manifest, live, is_adoption)

    def _item(self) -> InventoryItem | None:
        if item := self.session.inventory.get(self.desired.ref):
            self.session.inventory.assign(item, self.step.name, self.scope, self.criteria)
        return item

    def _claim(self, uid: str = "") -> InventoryItem:
        ref, inventory = self.desired.ref, self.session.inventory
        claim = Claim(self.step.name, self.scope, uid, self.destination.is_stored, self.criteria)
        item = inventory.claim(self.destination.cluster_of(ref), ref, claim)
        inventory.assign(item, self.step.name, self.scope, self.criteria)
        return item

    def _foreign(self, why: str = "it is not ours") -> Child:
        return Child(self.desired.ref, "Foreign", why)
