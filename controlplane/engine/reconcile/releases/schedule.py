"""The stages of one release, and the hooks that run in each."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any

from controlplane.apply import quirks
from controlplane.apply.labels import HOOK_RUN
from controlplane.clusters.references import ObjectRef
from controlplane.documents.values import merge_patch
from controlplane.engine.reconcile.releases.contents import Contents, DeclaredHook, rendered_by
from controlplane.engine.reconcile.releases.record import Record
from controlplane.engine.reconcile.session import Session
from controlplane.kinds.context import Context
from controlplane.kinds.hooks import Hook
from controlplane.kinds.intents import Apply
from controlplane.kinds.registry import AnyStep

# A Job that removed itself at once could go before anyone has seen how it ended. It gets its own TTL back after that.
LEAST_TTL = 86400
TTL = "ttlSecondsAfterFinished"
_SUFFIX, _LONGEST_NAME = 8, 63


@dataclass(frozen=True)
class HookRun:
    """One hook at one event of one release."""

    key: str
    # Its object carries this, so that a pass after a crash knows it from that of an earlier run.
    stamp: str
    ref: ObjectRef
    intent: Apply
    hook: Hook
    is_generated: bool
    own_ttl: int | None

    @property
    def runs_once(self) -> bool:
        return self.ref.type.group_kind in quirks.RUN_ONCE


@dataclass(frozen=True)
class Stage:
    name: str
    step: AnyStep | None = None
    objects: int = 0
    runs: Sequence[HookRun] = ()
    wave: int | None = None

    @property
    def batches(self) -> list[list[HookRun]]:
        """Helm's hooks run one at a time, and those of Argo CD a wave at a time."""
        turns = groupby(self.runs, lambda run: run.hook.weight if run.hook.is_argo else run.key)
        return [list(batch) for _, batch in turns]


class Schedule:
    def __init__(self, session: Session, contents: Contents, record: Record) -> None:
        self._session, self._contents, self._record = session, contents, record
        operation, is_deletion = record.operation, record.operation == "delete"
        argos = ("PreDelete", "PostDelete") if is_deletion else ("PreSync", "PostSync")
        owed = ["post-install"] if record.owes_post_install else []
        self.before = self._hooks_at(f"pre-{operation}", argos[0])
        self.after = self._hooks_at(*owed, f"post-{operation}", argos[1])
        self.on_failure = [] if is_deletion else self._hooks_at("SyncFail")
        self.stages = self.before + self.after
        if not is_deletion:
            *first, last = session.provider.steps
            leading = [Stage(step.name, step, len(self._intents_of(step))) for step in first]
            self.stages = [*(one for one in leading if one.objects), *self.before, *self._waves(last), *self.after]
        self.runs = [run for stage in (*self.stages, *self.on_failure) for run in stage.runs]

    def _intents_of(self, step: AnyStep) -> list[Apply]:
        names = {leaf.name for leaf in step.walk()}
        return [intent for leaf, intent in self._contents.objects if leaf.name in names]

    def _waves(self, step: AnyStep) -> list[Stage]:
        counts = Counter(intent.wave for intent in self._intents_of(step))
        runs = [run for stage in self._hooks_at("Sync") for run in stage.runs]
        waves = sorted({*counts, *(run.hook.weight for run in runs)}) or [0]
        return [
            Stage(
                step.name if waves == [0] else f"wave {wave}",
                _within(step, wave),
                counts[wave],
                [run for run in runs if run.hook.weight == wave],
                wave,
            )
            for wave in waves
        ]

    def _hooks_at(self, *events: str) -> list[Stage]:
        """One stage, or none if it would be empty."""
        declared = [] if self._record.operation == "adopt" else self._contents.hooks
        chosen = [one for one in declared if not one.why_idle and not one.hook.events.isdisjoint(events)]
        if "post-delete" not in events:
            # Running it would replace an object that is in service.
            chosen = [one for one in chosen if one.is_generated or one.ref.key not in self._contents.by_key]
        name = " and ".join(event for event in events if any(event in one.hook.events for one in chosen))
        runs, seen = [], Counter[ObjectRef]()
        for one in sorted(chosen, key=lambda one: (one.hook.weight, "" if one.hook.is_argo else one.ref.name)):
            seen[one.ref] += 1
            runs.append(self._run_of(one, "/".join([name, *one.ref.key[1:], str(seen[one.ref])])))
        return [Stage(name, runs=runs)] if runs else []

    def _run_of(self, declared: DeclaredHook, key: str) -> HookRun:
        context, record = self._session.context, self._record
        ref, manifest = declared.ref, declared.intent.manifest
        stamp = context.digest([context.uid, record.since, record.digest, key, record.retries.get(key, 0)])[:16]
        if declared.is_generated:
            ref = replace(ref, name=ref.name[: _LONGEST_NAME - _SUFFIX] + stamp[:_SUFFIX])
        manifest = merge_patch(manifest, {"metadata": {"name": ref.name, "labels": {HOOK_RUN: stamp}}})
        ttl = manifest["spec"][TTL] if quirks.removes_itself(ref, manifest) else None
        if own_ttl := isinstance(ttl, int) and 0 <= ttl < LEAST_TTL:
            manifest = merge_patch(manifest, {"spec": {TTL: LEAST_TTL}})
        intent = replace(declared.intent, manifest=manifest)
        return HookRun(key, stamp, ref, intent, declared.hook, declared.is_generated, ttl if own_ttl else None)


def _within(step: AnyStep, wave: int) -> AnyStep:
    return replace(step, render=partial(_of_wave, step, wave), steps=[_within(inner, wave) for inner in step.steps])


def _of_wave(step: AnyStep, wave: int, context: Context[Any, Any]) -> list[Apply]:
    return [intent for intent in rendered_by(step, context) if intent.wave == wave]
