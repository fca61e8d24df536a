"""The children that no step has handled: which of them go, in which order, and what holds that back."""

from collections.abc import Callable, Collection, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from controlplane.apply import drift, quirks
from controlplane.apply.changes import Note
from controlplane.clusters.errors import ClusterError
from controlplane.documents.wording import listing
from controlplane.engine.inventory import ownership, transfers
from controlplane.engine.inventory.items import Key
from controlplane.engine.models import InventoryItem
from controlplane.engine.reconcile import cascades, prune_limit, removal, tiers
from controlplane.engine.reconcile.attempts import Attempt, attempt, children_of, report_drift
from controlplane.engine.reconcile.hand_overs import hand_over
from controlplane.engine.reconcile.results import Headway, Outcome, Result
from controlplane.engine.reconcile.session import Session
from controlplane.kinds.context import Child

_USED_BY_PODS = {"ConfigMap", "Secret", "ServiceAccount", "PersistentVolumeClaim"}
# For each workload that is healthy with outdated pods, under `OnDelete` or a partition: the updated ones, and all.
_POD_COUNTS = {
    ("apps", "StatefulSet"): ("updatedReplicas", "replicas"),
    ("apps", "DaemonSet"): ("updatedNumberScheduled", "currentNumberScheduled"),
}


@dataclass(frozen=True)
class Holds:
    """What the steps found. The empty scope among the unready holds every other."""

    failed_scopes: Collection[str]
    unready_scopes: Collection[str]
    # False if only this very pass has made something unready, which a plan need not point out.
    was_unready: bool

    def apply_to(self, scope: str) -> bool:
        return bool(self.unready_scopes) and (not scope or "" in self.unready_scopes or scope in self.unready_scopes)


class Pruner:
    def __init__(self, session: Session, handled: Collection[Key], idle_hooks: Collection[Key]) -> None:
        self._session = session
        self._handled = handled
        self._idle_hooks = idle_hooks

    def unhandled(self) -> list[InventoryItem]:
        return [item for item in self._session.inventory.items() if item.key not in self._handled]

    def prunable(self, holds: Holds) -> list[InventoryItem]:
        """It also forgets those that are never pruned and have gone by themselves."""
        unhandled = [item for item in self.unhandled() if item.scope not in holds.failed_scopes]
        staying = [item for item in unhandled if not self._is_pruned(item)]
        stored = [item for item in staying if item.is_stored]
        for item in self._session.in_store.gone_among(stored) if stored else ():
            self._session.inventory.release(item)
        for item in (item for item in staying if not item.is_stored):
            removal.forget_if_gone(self._session, item)
        return list(filter(self._is_pruned, unhandled))

    def prune(self, items: Sequence[InventoryItem], holds: Holds) -> Result | None:
        """What is no longer wanted may be all that still serves, so it stays until its scope is healthy."""
        session = self._session
        items = hand_over(session, items)
        if over_the_limit := prune_limit.check(session, items):
            if session.writer.waits:
                return over_the_limit
            session.record(Note(over_the_limit.message))
        going = {item.key for item in items}
        lagging = [str(one.ref) for one in session.inventory.items() if _has_old_pods(one) and one.ref.key not in going]
        held = [item for item in items if holds.apply_to(item.scope) or (lagging and item.kind in _USED_BY_PODS)]
        until = (
            "Until the rest is healthy"
            if holds.unready_scopes
            else f"While {listing(lagging)} has pods of an earlier template"
        )
        waiting = Result(
            Outcome.WAITING, "Progressing", f"{until}, this is not pruned: {listing(list(map(str, held)))}"
        )
        if session.writer.waits:
            going -= {item.key for item in held}
        elif held and (holds.was_unready or not holds.unready_scopes):
            session.record(Note(waiting.message))
        blocked = self._remove([item for item in items if item.key in going], "it is no longer wanted")
        return blocked or (waiting if held else None)

    def remove_all(self, but_what_hooks_need: bool = False) -> Result | None:
        items = self._session.inventory.items()
        going = [one for one in items if not (but_what_hooks_need and (one.is_hook or cascades.cascades(one.type)))]
        return self._remove(hand_over(self._session, going), "its owner was deleted")

    def hand_over_undeclared(self) -> None:
        """Even if the steps did not all run: the other resource may be the very one that this one waits for."""
        session = self._session
        if session.provider.declares:
            declared = transfers.declared_by(session.provider, session.context)
            hand_over(session, [item for item in self.unhandled() if item.key[1:] not in declared])

    def survey(self, heal: Callable[[InventoryItem], bool] | None = None) -> None:
        """Show their drift, unless it can be healed."""
        session = self._session
        for item in filter(self._is_pruned, self.unhandled()):
            destination, found = session.destination_of(item), None
            # It only adds detail, so its failure must not hide the step's result.
            with suppress(ClusterError):
                if item.applied_manifest and destination.recall(item) is None:
                    live = destination.read(item.ref)
                    if live and ownership.is_ours(item, live):
                        session.observe(item, live)
                        found = destination.drift_in(item, live)
                    else:
                        session.inventory.record_observed(item, None)
                        found = drift.DELETED
                if found and heal and heal(item):
                    continue
                for change in report_drift(session, item, found):
                    session.record(change)

    def _is_pruned(self, item: InventoryItem) -> bool:
        owns = self._session.provider.owned(item.type)
        return (owns is None or owns.pruned) and not item.is_hook and item.key not in self._idle_hooks

    def _remove(self, items: Sequence[InventoryItem], why: str) -> Result | None:
        """The newest first. One that stays holds back only later turns, since it may wait for another of its own."""
        session, done, held_scopes = self._session, list[Attempt](), set[str]()
        turns = {item.key: _turn(item, session.subject.prune_policy.wave_of(item)) for item in items}

        def begin(item: InventoryItem) -> None:
            session.writer.begin("prune", item.scope, item.ref)

        def work(item: InventoryItem) -> Attempt:
            one = attempt(session, item.ref, removal.remove(session, item, why))
            if session.writer.waits and not (item.is_stored or one.is_withheld) and (one.error or not one.child.ready):
                held_scopes.add(item.scope)
            return one

        def tier(item: InventoryItem) -> Hashable:
            # The many lists of what it holds overlap instead, and so are fresh when it is deleted.
            return None if cascades.cascades(item.type) else tiers.tier_of(session, item.ref)

        for turn in sorted(set(turns.values())):
            due = [item for item in reversed(items) if turns[item.key] == turn and item.scope not in held_scopes]
            for batch in tiers.batches(due, tier):
                done += tiers.work_on(session, batch, begin, work)
        return still_there(children_of([one for one in done if not one.is_withheld]))


def _has_old_pods(item: InventoryItem) -> bool:
    if not (item.observed and (fields := _POD_COUNTS.get((item.group, item.kind)))):
        return False
    updated, total = (item.observed["status"].get(field, 0) for field in fields)
    return bool(updated < total)


def _turn(item: InventoryItem, wave: int) -> tuple[bool, int, bool]:
    """Waves in reverse, and containers last. Custom objects go before what may be the operator that finalizes them."""
    return cascades.cascades(item.type), -wave, not quirks.is_custom(item.type)


def still_there(children: Sequence[Child]) -> Result | None:
    remaining = [f"{child.ref} is {child.message}" for child in children if not child.ready]
    words = listing(remaining)
    return Result(Outcome.BLOCKED, "RemovalBlocked", words, headway=Headway.at(words)) if remaining else None
