"""One pass over a release that is under way. Each stage opens once those before it are healthy."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from controlplane.apply.changes import Note
from controlplane.engine.reconcile.change_sets import StageBegun, StepRun
from controlplane.engine.reconcile.guarding import Judging, caught, timed
from controlplane.engine.reconcile.intents import Executor
from controlplane.engine.reconcile.releases import leftovers, reporting, running
from controlplane.engine.reconcile.releases.contents import Contents
from controlplane.engine.reconcile.releases.record import Record
from controlplane.engine.reconcile.releases.schedule import HookRun, Schedule, Stage
from controlplane.engine.reconcile.results import CHILD_FAILED, Outcome, Result, combined
from controlplane.engine.reconcile.session import Session
from controlplane.kinds.registry import AnyStep

RunStep = Callable[[AnyStep], Result | None]


class Rollout:
    def __init__(self, session: Session, executor: Executor, contents: Contents, record: Record) -> None:
        self._session, self._contents, self._record = session, contents, record
        self._runner = running.Runner(session, executor, record)
        self._results: dict[str, Result | None] = {}
        self._schedule = Schedule(session, contents, record)
        if running.hear_requests(session, record, self._schedule):
            self._schedule = Schedule(session, contents, record)
        # The last wave that this pass came to.
        self.opened: int | None = None

    def deploy(self, run_step: RunStep) -> list[Result]:
        """Sets `is_done` in the record once the last stage has passed."""
        session, record, stages = self._session, self._record, self._schedule.stages
        self._note_hooks_left_out()
        results = self._cleared()
        for index, stage in enumerate([] if results and session.writer.waits else stages):
            if session.writer.waits and results and index > record.reached:
                session.record(StepRun(stage.name, "Skipped"))
                continue
            record.reached = max(record.reached, index)
            self.opened = self.opened if stage.wave is None else stage.wave
            results += self._pass(stage, partial(self._run, stage, run_step))
        is_passed = self._results.get(stages[-1].name, True) is None and not self._runner.holding
        holding = list(self._runner.holding)
        if not is_passed and session.writer.waits:
            record.is_failing |= any(result.outcome == Outcome.STALLED for result in results)
            for stage in self._schedule.on_failure if record.is_failing else ():
                results += self._pass(stage, partial(self._run_hooks, stage))
        has_ended = self._runner.holding and all(key in record.endings for key in self._runner.holding)
        untidy = self._tidied(self._schedule.runs) if is_passed or has_ended else self._tidied_after_failure()
        record.is_done = is_passed and not untidy
        record.is_installed |= record.is_done
        return self._finish(results + untidy, holding)

    @property
    def open_stage(self) -> str:
        """The one that this pass left waiting for its objects' health, if no hook has a part in that."""
        waiting = (name for name, result in self._results.items() if result and result.reason == "Progressing")
        return "" if self._runner.holding else next(waiting, "")

    def delete(self, remove_objects: Judging) -> Result | None:
        """The hooks' own objects, Namespaces and CRDs are left to the caller, since the hooks may need them."""
        session, schedule = self._session, self._schedule
        results = self._cleared()
        for stage in [*schedule.before, None, *schedule.after]:
            if results and session.writer.waits:
                break
            if stage is None:
                session.record(StageBegun("delete", "delete"))
                results += filter(None, [remove_objects()])
            elif not self._skip_if_homeless(stage):
                results += self._pass(stage, partial(self._run_hooks, stage))
        results = self._finish(results, list(self._runner.holding))
        return combined(results) if results else None

    def _cleared(self) -> list[Result]:
        def clear() -> None:
            self._record.is_cleared = leftovers.clear(self._session, self._contents, self._record, self._schedule)

        return [] if self._record.is_cleared else self._caught(clear)

    def _pass(self, stage: Stage, work: Judging) -> list[Result]:
        hooks = [(run.ref, sorted(run.hook.policies)) for run in stage.runs]
        self._session.record(StageBegun(stage.name, self._record.operation, hooks))
        result = self._results[stage.name] = timed(self._session, stage.name, work)
        return [result] if result else []

    def _run(self, stage: Stage, run_step: RunStep) -> Result | None:
        result = run_step(stage.step) if stage.step else None
        is_unapplied = result and result.reason != CHILD_FAILED and result.outcome != Outcome.WAITING
        if not stage.runs or (is_unapplied and self._session.writer.waits):
            return result
        results = list(filter(None, [result, self._run_hooks(stage)]))
        return combined(results) if results else None

    def _run_hooks(self, stage: Stage) -> Result | None:
        def work() -> Result | None:
            result = self._runner.run(stage)
            # Argo CD's may serve those of a later stage, so they stay to the end.
            if not any(run.hook.is_argo for run in stage.runs) and (result is None or result.is_failure):
                leftovers.tidy(self._session, self._record, stage.runs)
            return result

        return caught(self._session, work, f"Step {stage.name}", "HookError")

    def _tidied(self, runs: Sequence[HookRun]) -> list[Result]:
        argos = [run for run in runs if run.hook.is_argo]
        return self._caught(partial(leftovers.tidy, self._session, self._record, argos))

    def _tidied_after_failure(self) -> list[Result]:
        """An object has failed, and may yet recover. Only the hooks that told of it are over."""
        over = [stage for stage in self._schedule.on_failure if self._results.get(stage.name, True) is None]
        return self._tidied([run for stage in over for run in stage.runs])

    def _caught(self, work: Judging) -> list[Result]:
        result = caught(self._session, work, "Step hooks", "HookError")
        return [result.within("Step hooks")] if result else []

    def _skip_if_homeless(self, stage: Stage) -> bool:
        """Nothing can be created in a namespace that is being deleted, and its deletion may wait for ours."""
        places = {run.ref.namespace: run.ref for run in stage.runs if not self._record.has_passed(run.key)}
        if not places or any(self._session.clusters.state_of_namespace(ref) == "present" for ref in places.values()):
            return False
        words = f"The {stage.name} hooks do not run, because their namespace is gone or going."
        self._session.context.event("HookSkipped", words, warning=True)
        self._session.record(Note(words))
        return True

    def _note_hooks_left_out(self) -> None:
        session, operation = self._session, self._record.operation
        if operation == "adopt" and self._contents.hooks:
            session.record(Note("It adopts a release that is running, so no hook runs."))
        running_now = {id(run.hook) for stage in self._schedule.stages for run in stage.runs}
        for one in self._contents.hooks if operation != "adopt" else ():
            if not (one.why_idle or id(one.hook) in running_now):
                session.record(Note(f"{one.ref} is not applied: it is no hook of this {operation} ({one.hook.mark})."))

    def _finish(self, results: list[Result], holding: list[str]) -> list[Result]:
        session, record = self._session, self._record
        # Only now, so that no checkpoint holds it.
        record.holding = holding
        record.save(session.context)
        if not session.resource.is_held:
            session.context.status.release = reporting.status_of(
                record, self._schedule, self._results, self._runner.holding
            )
        is_stuck = any(record.state_of(key) == "Failed" for key in holding) or record.operation == "delete"
        if holding and is_stuck and results:
            results[-1] = replace(results[-1], message=f"{results[-1].message.rstrip('.')}. {running.WAYS_OUT}.")
        return results
