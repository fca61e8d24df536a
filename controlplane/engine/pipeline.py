"""Runs a provider's steps over one resource: the same walk whether or not it may write."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from controlplane.clusters.errors import ApiError
from controlplane.clusters.references import ObjectRef
from controlplane.engine import manifests
from controlplane.engine.convergence import converge, survey
from controlplane.engine.models import InventoryItem
from controlplane.engine.removal import remove_all
from controlplane.engine.verdicts import ObjectsFailed, Outcome, Verdict, listing, verdict_for
from controlplane.engine.workspace import Workspace
from controlplane.kinds.context import Child, Context
from controlplane.kinds.provider import Step
from controlplane.kinds.signals import Stall, Wait

AnyStep = Step[Any, Any]


class Pipeline:
    def __init__(self, space: Workspace, context: Context[Any, Any]) -> None:
        self._space = space
        self._context = context
        self._rendered: set[tuple[str, ...]] = set()
        self._reached: set[str] = set()

    def reconcile(self) -> Verdict:
        """Each top-level step gates the next. Pruning waits until every step has rendered."""
        self._space.require_cluster()
        steps, verdict = list(self._space.provider.steps), None
        while steps and not verdict:
            step = steps.pop(0)
            verdict = self._attempt(step.name, partial(self._run, step), "ReconcileError")
        for step in steps:
            self._space.journal.step(step.name, "Skipped")

        others = [item for item in self._space.inventory.items() if item.ref.key not in self._rendered]
        if verdict and verdict.outcome == Outcome.UNKNOWN:
            return verdict
        if self._reached == {step.name for step in self._space.provider.walk()}:
            pruning = self._remove("prune", others, "it is no longer wanted", "ReconcileError")
            verdict = verdict or pruning
        else:
            for item in others:
                survey(self._space, item)
        return verdict or Verdict(Outcome.READY, "Reconciled", "Every step is done and every child is ready.")

    def clean_up(self) -> Verdict | None:
        """Run the delete hooks, then remove the children. None once nothing is left."""
        for step in self._space.provider.steps:
            hooks = [leaf.delete for leaf in step.walk() if leaf.delete]
            if hooks and (
                verdict := self._attempt(step.name, partial(self._call, hooks), "ModuleDeleteError")
            ):
                return verdict
        return self._remove(
            "delete", self._space.inventory.items(), "its owner was deleted", "ModuleDeleteError"
        )

    def _attempt(self, name: str, work: Callable[[], Verdict | None], failure_event: str) -> Verdict | None:
        started, journal = time.monotonic(), self._space.journal
        raised = False
        try:
            verdict = work()
        except Exception as error:
            verdict, raised = verdict_for(error, journal.redactor), True
            if isinstance(error, Wait) and error.seconds is not None:
                self._space.call_again(error.seconds)
        if verdict is None:
            journal.step(name, "Done", started)
            return None
        journal.step(name, verdict.outcome, started, verdict.message)
        verdict = replace(verdict, message=f"Step {name}: {verdict.message}")
        if raised and verdict.outcome in (Outcome.FAILED, Outcome.STALLED):
            journal.event(failure_event, verdict.message, warning=True)
        return verdict

    def _call(self, hooks: list[Callable[[Context[Any, Any]], None]]) -> None:
        for hook in hooks:
            hook(self._context)

    def _remove(self, name: str, items: list[InventoryItem], why: str, failure_event: str) -> Verdict | None:
        def remove() -> Verdict | None:
            remaining = remove_all(self._space, items, why)
            return Verdict(Outcome.BLOCKED, "RemovalBlocked", listing(remaining)) if remaining else None

        return self._attempt(name, remove, failure_event) if items else None

    def _run(self, step: AnyStep) -> Verdict | None:
        children = [(leaf, child) for leaf in step.walk() for child in self._apply(leaf)]
        unready = [
            child
            for leaf, child in children
            if not (leaf.ready(self._context, child) if leaf.ready else child.ready)
        ]
        if failed := [
            f"{child.ref} has failed: {child.message}" for child in unready if child.health == "Failed"
        ]:
            return Verdict(Outcome.STALLED, "ChildFailed", listing(failed))
        if unready:
            reasons = [f"{child.ref} is not ready: {child.message}".removesuffix(": ") for child in unready]
            return Verdict(Outcome.WAITING, "Progressing", listing(reasons))
        return None

    def _apply(self, leaf: AnyStep) -> list[Child]:
        """One failing object does not keep the leaf's other objects from being applied."""
        children: list[Child] = []
        failures: list[tuple[ObjectRef, Exception]] = []
        for wanted in self._render(leaf):
            try:
                item = converge(self._space, wanted)
                children.append(item.as_child() if item else Child.missing(wanted.ref))
            except (ApiError, Stall) as error:
                failures.append((wanted.ref, error))
        for child in children:
            if leaf.observe:
                leaf.observe(self._context, child)
        if failures:
            raise ObjectsFailed(failures)
        self._reached.add(leaf.name)
        return children

    def _render(self, leaf: AnyStep) -> list[manifests.Wanted]:
        space = self._space
        rendered = leaf.render(self._context) if leaf.render else None
        wanted = []
        for manifest in [rendered] if isinstance(rendered, dict) else rendered or []:
            manifests.learn_secrets(space.journal.redactor, space.provider, manifest)
            one = manifests.prepare(
                manifest, leaf.name, space.resource, space.provider, space.client().discovery
            )
            if one.ref.key in self._rendered:
                raise Stall(f"{one.ref} is rendered twice")
            self._rendered.add(one.ref.key)
            wanted.append(one)
        return wanted
