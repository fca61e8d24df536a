"""A resource's release as one pass finds it: over, under way, or yet to begin."""

import math
from collections.abc import Callable

from controlplane.apply.changes import Note
from controlplane.engine.models import InventoryItem
from controlplane.engine.reconcile.change_sets import StepRun
from controlplane.engine.reconcile.guarding import Judging, caught
from controlplane.engine.reconcile.hand_overs import hand_over
from controlplane.engine.reconcile.intents import Executor
from controlplane.engine.reconcile.releases import beginning, leftovers
from controlplane.engine.reconcile.releases.contents import Contents, keys_of
from controlplane.engine.reconcile.releases.healing import Healer
from controlplane.engine.reconcile.releases.record import KEY, Record
from controlplane.engine.reconcile.releases.rollout import Rollout, RunStep
from controlplane.engine.reconcile.results import Result
from controlplane.engine.reconcile.session import Session
from controlplane.kinds.signals import Stall
from controlplane.store.models import PRUNE_NEEDS_CONFIRMATION


class Release:
    def __init__(self, session: Session, executor: Executor) -> None:
        self._session, self._executor = session, executor
        self._contents = Contents(session.provider, session.context)
        self._record: Record | None = None
        self._is_begun = False
        # The last wave whose turn has come in this pass.
        self._opened: int | None = None
        self.open_stage = ""

    def is_due(self) -> bool:
        """If not, the kind's steps apply as they are, and its hooks stay as they are."""
        session, contents = self._session, self._contents
        self._pass_over_hooks()
        if contents.is_plain and "generation" not in session.context.memory.get(KEY, ()):
            return False
        record = Record.of(session.context)
        if self._forget_if_plain(record):
            return False
        self._is_begun = beginning.is_about(session, record, contents)
        record.save(session.context)
        self._record = None if self._is_begun and record.is_done else record
        return self._record is not None

    def _forget_if_plain(self, record: Record) -> bool:
        """Once the last hook and wave have gone, changes are no longer kept track of."""
        session = self._session
        is_over = self._contents.is_plain and record.is_done
        if is_over := is_over and not any(map(leftovers.is_disposable, session.inventory.items())):
            Record(is_installed=record.is_installed).save(session.context)
            session.context.status.release = None
        return is_over

    @property
    def is_passed(self) -> bool:
        """What a paused pass finds is not remembered, so nothing may build on it."""
        return bool(self._is_begun and self._record and self._record.is_done and not self._session.resource.is_held)

    def _pass_over_hooks(self) -> None:
        if hooks := self._contents.hooks:
            leftovers.mark(self._session, self._contents)
        for one in hooks:
            if one.why_idle:
                self._executor.idle_hooks.update(keys_of(one.ref))
                self._session.record(Note(f"{one.ref} is not applied: {one.why_idle} ({one.hook.mark})."))

    def deploy(self, run_step: RunStep, is_held_back: bool) -> list[Result]:
        session = self._session
        # The render would overtake a release that began now, whose hooks would have run for nothing.
        is_early = not self._is_begun and session.subject.awaits_render
        if (is_held_back or is_early) and session.writer.waits:
            for step in session.provider.steps:
                session.record(StepRun(step.name, "Skipped"))
            return []
        if not self._is_begun and (conflict := caught(session, self._begin, "Step hooks", "ReconcileError")):
            return [conflict]
        assert self._record
        rollout = Rollout(session, self._executor, self._contents, self._record)
        results, self._opened = rollout.deploy(run_step), rollout.opened
        self.open_stage = rollout.open_stage
        self._forget_if_plain(self._record)
        return results

    def _begin(self) -> None:
        assert self._record
        self._record = beginning.begin(self._session, self._record, self._contents)
        self._record.checkpoint(self._session.context)
        self._is_begun = True

    def hand_over_dropped_hooks(self) -> None:
        """Their objects are never pruned, and no further release may come."""
        leftovers.hand_over_dropped(self._session, self._contents)

    def healer(self, is_last_step_begun: bool) -> Callable[[InventoryItem], bool]:
        opened = math.inf if self._record is None and is_last_step_begun else self._opened
        return Healer(self._session, self._executor, self._contents, opened).heal

    def waiting(self, items: list[InventoryItem]) -> list[InventoryItem]:
        """Those among them that a stage to come will apply."""
        return [item for item in items if item.key in self._contents.by_key and not item.is_hook]

    def delete(self, remove_objects: Judging) -> Result | None:
        """The delete hooks, with the removal of the objects between them. None once that is over."""
        session, contents = self._session, self._contents
        events = {event for one in contents.hooks if not one.why_idle for event in one.hook.events}
        if events.isdisjoint({"pre-delete", "post-delete", "PreDelete", "PostDelete"}):
            return None
        leftovers.mark(session, contents)
        record, generation = Record.of(session.context), session.resource.generation
        if record.generation != generation:
            is_done = not self._has_a_release_to_delete(record)
            record = Record(generation=generation, since=generation, operation="delete", is_done=is_done)
            record.checkpoint(session.context)
        return None if record.is_done else Rollout(session, self._executor, contents, record).delete(remove_objects)

    def _has_a_release_to_delete(self, record: Record) -> bool:
        """Not if it never took over the one that it names, or has just handed it on."""
        session, items = self._session, self._session.inventory.items()
        policy, is_whole = session.subject.prune_policy, len(hand_over(session, items)) == len(items)
        for item in session.inventory.items() if session.writer.waits else ():
            if (mark := policy.reason_to_confirm(item, {"metadata": {}})) and not policy.is_confirmed():
                waiting = f"{item.ref} is deleted only after the action confirm, because {mark}"
                raise Stall(waiting, PRUNE_NEEDS_CONFIRMATION)
        return beginning.holds_objects(session) or (is_whole and record.is_installed and record.is_done)
