"""Walks a provider's steps over one resource: the same walk for a real pass, a paused one and a plan."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from controlplane.apply.changes import Notice
from controlplane.clusters.references import ObjectRef
from controlplane.documents.wording import MOST_NAMED
from controlplane.engine.reconcile.attempts import children_of
from controlplane.engine.reconcile.change_sets import StepRun
from controlplane.engine.reconcile.foresight import Foresight
from controlplane.engine.reconcile.guarding import caught, timed
from controlplane.engine.reconcile.intents import Executor
from controlplane.engine.reconcile.pruning import Holds, Pruner, still_there
from controlplane.engine.reconcile.releases.release import Release
from controlplane.engine.reconcile.results import (
    CHILD_FAILED,
    DONE,
    ObjectsFailed,
    Outcome,
    Result,
    combined,
    headway_of,
    result_for,
    unready_result,
)
from controlplane.engine.reconcile.session import Session
from controlplane.kinds.context import Child
from controlplane.kinds.intents import Rendered, intents_in
from controlplane.kinds.registry import AnyStep
from controlplane.kinds.signals import HOOK_ERRORS, Wait

# By step and key, for `each` steps. A key that is done has none.
KeyResults = Mapping[str, Mapping[str, Result]]


@dataclass
class Progress:
    """How far the walk has come. Only the walk changes it."""

    reached: set[str] = field(default_factory=set)
    # By top-level step and scope.
    failures: set[tuple[str, str]] = field(default_factory=set)
    unready_scopes: set[str] = field(default_factory=set)
    children: list[Child] = field(default_factory=list)
    key_results: dict[str, dict[str, Result]] = field(default_factory=dict)
    # Whether every step has rendered and every object was tried.
    is_complete: bool = False
    # The children that no step rendered, and what pruning them came to.
    leftovers: list[int] = field(default_factory=list)
    pruning: Result | None = None
    # The stage of a release that waits for nothing but the health of these children.
    open_stage: str = ""
    awaited: list[int] = field(default_factory=list)


class Walk:
    def __init__(self, session: Session, foreseen: Foresight, earlier: KeyResults) -> None:
        """`earlier` stands in for the keys that this pass leaves out."""
        self.progress = Progress()
        self._session = session
        self._context = session.context
        self._earlier = earlier
        self._executor = Executor(session, foreseen)
        self._pruner = Pruner(session, self._executor.handled, self._executor.idle_hooks)

    def reconcile(self, held_back: Result | None) -> Result:
        """Pruning waits until every step has rendered."""
        session, progress = self._session, self.progress
        session.clusters.reachable()
        results = [held_back] if held_back else []
        release = Release(session, self._executor) if session.provider.hooks else None
        if release and release.is_due():
            results += (found := release.deploy(self._run, held_back is not None))
            is_through = release.is_passed and not found if session.writer.waits else True
            progress.reached |= {step.name for step in session.provider.walk()} if is_through else set()
        else:
            results += self._run_steps(held_back is None)
            is_through = self.has_reached_all()

        progress.is_complete = self._executor.is_complete and is_through
        if progress.is_complete:
            progress.pruning = self._prune()
            results += filter(None, [progress.pruning])
            if release:
                results += filter(None, [caught(session, release.hand_over_dropped_hooks, "Step hooks", "HookError")])
        elif not any(result.outcome == Outcome.UNKNOWN for result in results):
            results += filter(
                None, [caught(session, self._pruner.hand_over_undeclared, "Step prune", "ReconcileError")]
            )
            is_applied = self._executor.is_complete and not progress.failures
            if release and release.open_stage and is_applied and len(results) == 1:
                self._note_open_stage(release.open_stage)
            if session.writer.waits:
                self._look_after_the_rest(release)
        return combined(results) if results else DONE

    def _run_steps(self, is_open: bool) -> list[Result]:
        """Each top-level step gates the next."""
        session, results = self._session, list[Result]()
        for step in session.provider.steps:
            if session.writer.waits and not is_open:
                session.record(StepRun(step.name, "Skipped"))
            elif result := timed(session, step.name, partial(self._run, step)):
                results.append(result)
                is_open = not step.gates
        return results

    def _note_open_stage(self, name: str) -> None:
        progress = self.progress
        progress.open_stage = name
        progress.awaited = [self._position(child) for child in progress.children if not child.ready]
        progress.leftovers = [item.pk for item in self._pruner.unhandled() if item.is_hook]

    def _look_after_the_rest(self, release: Release | None) -> None:
        """The children that this pass has not come to."""
        if release is None:
            self._pruner.survey()
            return
        waiting = release.waiting(self._pruner.unhandled())
        self._pruner.survey(release.healer(self._session.provider.steps[-1].name in self.progress.reached))
        self.progress.children += (item.as_child() for item in waiting)

    def clean_up(self) -> Result | None:
        """Run the delete hooks, then remove the children. None once nothing is left."""
        session = self._session
        for step in session.provider.steps:
            for leaf in (leaf for leaf in step.walk() if leaf.delete):
                if result := timed(session, step.name, partial(self._run_delete_hook, leaf)):
                    return result
        if session.provider.hooks:
            work = partial(Release(session, self._executor).delete, partial(self._remove_all, but_what_hooks_need=True))
            if (result := caught(session, work, "Step delete", "ModuleDeleteError")) and session.writer.waits:
                return result
        return self._remove_all()

    def _remove_all(self, but_what_hooks_need: bool = False) -> Result | None:
        session, work = self._session, partial(self._pruner.remove_all, but_what_hooks_need)
        if not session.inventory.items():
            return None
        return timed(session, "delete", partial(caught, session, work, "Step delete", "ModuleDeleteError"))

    def survey(self) -> None:
        self._pruner.survey()

    def has_reached_all(self) -> bool:
        return self.progress.reached == {step.name for step in self._session.provider.walk()}

    def _prune(self) -> Result | None:
        progress = self.progress
        was_unready = any(not (child.ready or child.action or child.error) for child in progress.children)
        # What is saved together cannot wait for its own health.
        unready = () if self._session.provider.atomic else progress.unready_scopes
        holds = Holds({scope for _, scope in progress.failures if scope}, unready, was_unready)
        result = None
        if items := self._pruner.prunable(holds):
            work = partial(self._pruner.prune, items, holds)
            result = timed(self._session, "prune", partial(caught, self._session, work, "Step prune", "ReconcileError"))
        progress.leftovers = [item.pk for item in self._pruner.unhandled() if not item.is_hook]
        return result

    def _run(self, step: AnyStep) -> Result | None:
        work = partial(self._run_each, step) if step.each else partial(self._run_once, step)
        result = caught(self._session, work, f"Step {step.name}", step.failure or "ReconcileError")
        return replace(result, reason=step.failure) if result and result.is_failure and step.failure else result

    def _run_each(self, step: AnyStep) -> Result | None:
        """Each key on its own: one that fails holds up no other, nor their pruning."""
        assert step.each
        only, progress = self._session.subject.only, self.progress
        results = {key: one for key, one in self._earlier.get(step.name, {}).items() if only and key not in only}
        if any(result.reason == CHILD_FAILED for result in results.values()):
            progress.unready_scopes.add("")
        self._session.writer.begin(step.name)
        try:
            for key in [key for key in step.each(self._context) if only is None or key in only]:
                self._context.item = key
                result = self._run_once(step)
                if result and result.outcome == Outcome.UNKNOWN:
                    return result
                results |= {key: result} if result else {}
        finally:
            # One key's walk says nothing of the keys after it.
            progress.reached.discard(step.name)
            self._context.item = ""
        progress.reached |= {leaf.name for leaf in step.walk()}
        progress.key_results[step.name] = results
        return combined([results[key].within(key) for key in sorted(results)]) if results else None

    def _run_once(self, step: AnyStep) -> Result | None:
        scope = self._context.item
        place = " ".join(filter(None, [f"Step {step.name}", scope]))
        self.progress.failures.add((step.name, scope))
        result = caught(self._session, partial(self._apply_and_judge, step), place, step.failure or "ReconcileError")
        if result and not scope:
            self.progress.unready_scopes.add("")
        if step.finish:
            self._session.writer.begin(step.name, scope)
            step.finish(
                self._context, self._session.subject.secrets.redactor.message(result.message) if result else None
            )
        return result

    def _apply_and_judge(self, step: AnyStep) -> Result | None:
        children: list[tuple[AnyStep, Child]] = []
        failures: list[tuple[ObjectRef, Exception]] = []
        for leaf in step.walk():
            try:
                children += ((leaf, child) for child in self._apply(leaf, leaf is not step))
            except ObjectsFailed as some:
                failures += some.failures
                if not step.keeps_going:
                    break
        if failures:
            raise ObjectsFailed(failures)
        self.progress.failures.discard((step.name, self._context.item))
        unready = [
            child for leaf, child in children if not (leaf.ready(self._context, child) if leaf.ready else child.ready)
        ]
        if not unready:
            return None
        failed = [child for child in unready if child.health == "Failed"]
        # The same trouble may await every scope.
        self.progress.unready_scopes.add("" if failed else self._context.item)
        awaited = sorted(failed or unready, key=self._position)
        return unready_result(
            self._session.diagnostician.explain(awaited), headway_of(awaited[:MOST_NAMED], len(awaited))
        )

    def _position(self, child: Child) -> int:
        """As a reassessment orders them, so that the message is the same."""
        item = self._session.inventory.get(child.ref)
        return (item.pk or 0) if item else 0

    def _apply(self, leaf: AnyStep, is_inner: bool) -> list[Child]:
        session = self._session
        try:
            session.writer.begin(leaf.name, self._context.item)
            children = self._carry_out(leaf, leaf.render(self._context) if leaf.render else None)
        except HOOK_ERRORS as error:
            session.annotations.step_ended(is_done=False)
            if not session.writer.waits and isinstance(error, ObjectsFailed):
                # The real pass may succeed where a dry run cannot, and will then prune.
                self.progress.reached.add(leaf.name)
            if is_inner and leaf.failure and not isinstance(error, Wait):
                session.record(Notice(leaf.failure, result_for(error, session.subject.secrets.redactor).message))
            raise
        self.progress.reached.add(leaf.name)
        session.annotations.step_ended(is_done=True)
        return children

    def _carry_out(self, leaf: AnyStep, rendered: Rendered) -> list[Child]:
        # Rendered in full first, so that a hook that fails halfway has written nothing.
        attempts = self._executor.carry_out(list(intents_in(rendered)), leaf)
        self.progress.children += (one.child for one in attempts)
        self._session.writer.begin(leaf.name, self._context.item)
        for one in attempts if leaf.observe else ():
            assert leaf.observe
            leaf.observe(self._context, one.child)
        return children_of(attempts)

    def _run_delete_hook(self, leaf: AnyStep) -> Result | None:
        def work() -> Result | None:
            assert leaf.delete
            self._session.writer.begin(leaf.name)
            return still_there(self._carry_out(leaf, leaf.delete(self._context)))

        return caught(self._session, work, f"Step {leaf.name}", "ModuleDeleteError")
