"""Runs a stage's hooks in their order, and remembers how each one ended."""

from collections.abc import Sequence
from dataclasses import replace

from controlplane.apply.changes import Notice
from controlplane.documents.wording import listing
from controlplane.engine.reconcile.attempts import Attempt, children_of
from controlplane.engine.reconcile.intents import Executor
from controlplane.engine.reconcile.releases.leftovers import item_for
from controlplane.engine.reconcile.releases.record import Ending, Record
from controlplane.engine.reconcile.releases.schedule import HookRun, Schedule, Stage
from controlplane.engine.reconcile.results import Outcome, Result, headway_of
from controlplane.engine.reconcile.session import Session
from controlplane.kinds.context import Child
from controlplane.kinds.releases import RETRY_HOOK, SKIP_HOOK

WAYS_OUT = f'To run it again, annotate this resource {RETRY_HOOK}: "true"; to go on without it, {SKIP_HOOK}: "true"'


class Runner:
    def __init__(self, session: Session, executor: Executor, record: Record) -> None:
        self._session, self._executor, self._record = session, executor, record
        # By key: the runs that this pass stopped at.
        self.holding: dict[str, Child] = {}

    def run(self, stage: Stage) -> Result | None:
        """None once all have passed. A plan goes through them all."""
        held: list[tuple[HookRun, Attempt]] = []
        for batch in stage.batches:
            attempts = [(run, self._attempt(run)) for run in batch if not self._record.has_passed(run.key)]
            held += ((run, one) for run, one in attempts if not self._record.has_passed(run.key))
            if held and self._session.writer.waits:
                break
        self.holding |= {run.key: one.child for run, one in held}
        children = children_of([one for _, one in held])
        if failed := [one.child for run, one in held if self._record.state_of(run.key) == "Failed"]:
            words = listing([f"The hook {child.ref} has failed: {child.message.rstrip('.')}" for child in failed])
            return Result(Outcome.STALLED, "HookFailed", words)
        if not (children and self._session.writer.waits):
            return None
        explained = {child.ref: child for child in self._session.diagnostician.explain(children)}
        self.holding |= {run.key: explained[one.child.ref] for run, one in held}
        words = listing([f"The hook {child.ref} has not finished: {child.message}" for child in explained.values()])
        # Another try of a hook has the whole deadline again.
        headway = headway_of(children, stage.name, sum(self._record.retries.values()))
        return Result(Outcome.WAITING, "HookRunning", words, headway=headway)

    def _attempt(self, run: HookRun) -> Attempt:
        session, record = self._session, self._record
        if ending := record.endings.get(run.key):
            return Attempt(Child(run.ref, "Failed", ending.message))
        done = self._executor.run_hook(run.intent, run.hook, run.is_generated)
        if done.error or done.is_withheld or not session.writer.waits:
            return done
        if done.child.ready:
            record.endings[run.key] = Ending(state="Succeeded")
        else:
            if done.child.health != "Failed":
                return done
            done = replace(done, child=session.diagnostician.explain([done.child], is_last_chance=True)[0])
            record.endings[run.key] = Ending(state="Failed", message=done.child.message)
        record.checkpoint(session.context)
        if not session.resource.is_held:
            state, words = record.endings[run.key].state, done.child.message
            text = f"The hook {done.child.ref} has {state.lower()}{f': {words}' if words else ''}"
            session.record(Notice(f"Hook{state}", text, is_warning=state == "Failed"))
        return done


def hear_requests(session: Session, record: Record, schedule: Schedule) -> bool:
    """Retry or skip what the last pass stopped at. Whether there was such a request."""
    retries, skips = (session.annotations.get(key, "false") != "false" for key in (RETRY_HOOK, SKIP_HOOK))
    session.annotations.step_ended(is_done=True)
    if not ((retries or skips) and record.holding):
        return False
    holding = [run for run in schedule.runs if run.key in record.holding]
    # Those that run beside one that has failed are not what is meant.
    holding = [run for run in holding if record.state_of(run.key) == "Failed"] or holding
    for run in _helpers_of(session, record, schedule) + ([] if skips else holding):
        record.endings.pop(run.key, None)
        record.retries[run.key] = record.retries.get(run.key, 0) + 1
    record.endings |= {run.key: Ending(state="Skipped") for run in holding if skips}
    # With nothing left to act on, the same request cannot count twice after a crash.
    record.holding, record.is_cleared, record.is_failing = [], False, False
    record.checkpoint(session.context)
    return True


def _helpers_of(session: Session, record: Record, schedule: Schedule) -> list[HookRun]:
    """What has to come back: accounts and the like that a delete policy took, and the hooks for another failure."""

    def is_needed(runs: Sequence[HookRun]) -> bool:
        return any(run.hook.is_argo or run.key in record.holding for run in runs)

    runs = (run for stage in schedule.stages if is_needed(stage.runs) for run in stage.runs)
    helpers = (run for run in runs if record.state_of(run.key) == "Succeeded" and not run.runs_once)
    gone = [run for run in helpers if not item_for(session, run.ref)]
    return gone + [run for stage in schedule.on_failure for run in stage.runs]
