"""Runs a stage's hooks in their order, and remembers how each one ended."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from controlplane.apply.changes import Notice
from controlplane.clusters.errors import ApiError
from controlplane.documents.wording import listing
from controlplane.engine.reconcile.attempts import Attempt, children_of
from controlplane.engine.reconcile.change_sets import Timer
from controlplane.engine.reconcile.diagnosis import POD
from controlplane.engine.reconcile.intents import Executor
from controlplane.engine.reconcile.releases.leftovers import item_for
from controlplane.engine.reconcile.releases.record import Ending, Record
from controlplane.engine.reconcile.releases.schedule import HookRun, Schedule, Stage
from controlplane.engine.reconcile.results import Outcome, Result
from controlplane.engine.reconcile.session import Session
from controlplane.health import hooks
from controlplane.kinds.context import Child
from controlplane.kinds.releases import RETRY_HOOK, SKIP_HOOK

# We watch a hook's Job, and not its pods.
POD_SECONDS = 10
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
        words = listing([f"The hook {child.ref} has not finished: {child.message}" for child in children])
        return Result(Outcome.WAITING, "HookRunning", words)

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
            done = replace(done, child=self._explained(done.child))
            if done.child.health != "Failed":
                return done
            record.endings[run.key] = Ending(state="Failed", message=done.child.message)
        record.checkpoint(session.context)
        if not session.resource.is_held:
            state, words = record.endings[run.key].state, done.child.message
            text = f"The hook {done.child.ref} has {state.lower()}{f': {words}' if words else ''}"
            session.record(Notice(f"Hook{state}", text, is_warning=state == "Failed"))
        return done

    def _explained(self, child: Child) -> Child:
        """A Job does not say why its pods fail or cannot start."""
        session, item = self._session, self._session.inventory.get(child.ref)
        if not (item and item.observed and item.type.group_kind == hooks.JOB) or child.health == "Terminating":
            return child
        if child.health != "Failed":
            session.record(Timer(POD_SECONDS))
        if child.action:
            return child
        # Without the right to look, it stays as it was judged.
        with suppress(ApiError):
            pages = session.clusters.client().pages(POD, item.namespace, f"controller-uid={item.uid}")
            pods = sorted(
                (pod for page in pages for pod in page["items"]),
                key=lambda pod: pod["metadata"]["creationTimestamp"],
                reverse=True,
            )
            words = next(filter(None, map(hooks.trouble_of, pods)), "" if pods else "it has no pod; see its events")
            if words and (pods or child.health != "Failed"):
                return replace(child, message=session.subject.secrets.redactor.message(f"{child.message} ({words})"))
        return child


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
