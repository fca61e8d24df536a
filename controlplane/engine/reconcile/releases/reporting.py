"""A release as its resource's status shows it."""

from collections.abc import Mapping

from controlplane.engine.reconcile.releases.record import Record
from controlplane.engine.reconcile.releases.schedule import HookRun, Schedule, Stage
from controlplane.engine.reconcile.results import Result
from controlplane.kinds.context import Child
from controlplane.kinds.releases import HookStatus, ReleaseStatus, StageState, StageStatus


def status_of(
    record: Record, schedule: Schedule, results: Mapping[str, Result | None], holding: Mapping[str, Child]
) -> ReleaseStatus:
    """`results` are those of the stages that the pass came to, by name."""

    def stage_status(stage: Stage) -> StageStatus:
        hooks = [_hook_status(record, run, holding.get(run.key)) for run in stage.runs]
        state = "Done" if record.is_done else _state(stage, results)
        return StageStatus(name=stage.name, state=state, objects=stage.objects, hooks=hooks)

    stages = [*schedule.stages, *(schedule.on_failure if record.is_failing and not record.is_done else [])]
    return ReleaseStatus(operation=record.operation, generation=record.since, stages=list(map(stage_status, stages)))


def _state(stage: Stage, results: Mapping[str, Result | None]) -> StageState:
    if stage.name not in results:
        return "Pending"
    result = results[stage.name]
    return "Done" if result is None else "Failed" if result.is_failure else "Waiting"


def _hook_status(record: Record, run: HookRun, child: Child | None) -> HookStatus:
    kind, name = run.ref.type.kind, run.ref.name
    if ending := record.endings.get(run.key):
        return HookStatus(kind=kind, name=name, state=ending.state, message=ending.message or None)
    if child is None:
        return HookStatus(kind=kind, name=name, state="Pending")
    return HookStatus(
        kind=kind, name=name, state="Failed" if child.error else "Running", message=child.error or child.message
    )
