"""Passes whose cost follows the change: over a few keys of `each` steps, or over children's health alone.

Both build on `last_pass`, which a pass over a resource with many children leaves when it has applied everything,
or everything up to the stage of a release that it waits in.
"""

import time
from collections.abc import Sequence
from dataclasses import replace

from django.conf import settings

from controlplane import db
from controlplane.apply.changes import ChangeAction
from controlplane.clusters.references import ObjectType
from controlplane.documents.values import Object, dig
from controlplane.documents.wording import MOST_NAMED
from controlplane.engine.inventory.coverage import Coverage
from controlplane.engine.models import InventoryItem, Standing
from controlplane.engine.reconcile.change_sets import ChangeSet, StepRun, Timer
from controlplane.engine.reconcile.diagnosis import has_pods
from controlplane.engine.reconcile.reports import Report
from controlplane.engine.reconcile.results import DONE, Headway, Outcome, Result, combined, headway_of, unready_result
from controlplane.engine.reconcile.session import Session
from controlplane.engine.reconcile.steps import KeyResults, Progress
from controlplane.engine.reconcile.subjects import Subject
from controlplane.engine.reconcile.waits import Diagnoses, WaitRecord
from controlplane.kinds.registry import AnyProvider
from controlplane.kinds.schema import Counted
from controlplane.queue.leases import Lease, code_in_force
from controlplane.queue.marking import Trigger
from controlplane.store.models import Resource

# Below this, a whole pass is as cheap as knowing that it is not needed.
MANY_CHILDREN = 20
# A key that failed is tried again at least this often, however many passes over other keys come between.
RETRY_SECONDS = 60

_WITHOUT_NEW_OBJECTS = ({Trigger.CHILD}, {Trigger.SOURCE}, {Trigger.CHILD, Trigger.SOURCE})
_UNSETTLED = "owner_id = %(owner)s AND standing <> 'settled' AND id <> ALL(%(leftovers)s::bigint[])"
_COUNTS = f"SELECT step, standing, count(*) FROM engine_inventoryitem WHERE {_UNSETTLED} GROUP BY step, standing"
_AMONG = f"{_UNSETTLED} AND standing = %(standing)s AND step = ANY(%(steps)s)"
_FIRST = f"{_AMONG} ORDER BY id LIMIT {MOST_NAMED}"
_DIAGNOSED = f"{_AMONG} AND id = ANY(%(ids)s::bigint[]) ORDER BY id"


def may_apply(lease: Lease) -> bool:
    """By its causes alone."""
    return lease.keys is not None or set(lease.triggers) in _WITHOUT_NEW_OBJECTS


def last_pass(session: Session, progress: Progress, change_set: ChangeSet) -> Object | None:
    subject, provider = session.subject, session.provider
    if subject.only is None and len(progress.children) < MANY_CHILDREN:
        return None
    is_held = change_set.of_type(Timer) or change_set.changes(ChangeAction.WITHHELD)
    pruning = progress.pruning
    if is_held or not (progress.is_complete or progress.open_stage) or (pruning and pruning.outcome != Outcome.WAITING):
        return None
    common = {"generation": subject.resource.generation, "code": code_in_force()}
    if _has_keys(provider):
        return None if pruning else common | _about_keys(subject, progress, change_set)
    is_held_by_all = all(child.ready or session.inventory.get(child.ref) for child in progress.children)
    if not (_is_counted(provider) and is_held_by_all) or change_set.changes(ChangeAction.FAILED):
        return None
    items = session.inventory.items()
    places = {(item.cluster_id, item.api_version, item.kind, item.namespace * provider.is_confined) for item in items}
    stage = {"stage": progress.open_stage, "awaited": progress.awaited} if progress.open_stage else {}
    return (
        common
        | stage
        | {
            "children": len(progress.children),
            "deadline": subject.deadline,
            "leftovers": progress.leftovers,
            "pruning": change_set.redactor.message(pruning.message) if pruning else "",
            "watched": sorted(map(list, places)),
        }
    )


def _has_keys(provider: AnyProvider) -> bool:
    return any(watch.key for watch in provider.watches) and all(step.each for step in provider.steps)


def _is_counted(provider: AnyProvider) -> bool:
    judges = (step.each or step.ready or step.observe or step.finish or step.failure for step in provider.walk())
    return provider.renders_from_spec and issubclass(provider.parent.status, Counted) and not any(judges)


def _stored(result: Result, change_set: ChangeSet) -> list[object]:
    return [result.outcome, result.reason, change_set.redactor.message(result.message), *(result.headway or ())]


def _about_keys(subject: Subject, progress: Progress, change_set: ChangeSet) -> Object:
    results = {
        step: {key: _stored(one, change_set) for key, one in by_key.items()}
        for step, by_key in progress.key_results.items()
    }
    earlier = subject.resource.last_pass
    return {"results": results, "whole_at": earlier["whole_at"] if subject.only and earlier else time.time()}


def _valid_last_pass(resource: Resource) -> Object | None:
    last: Object | None = resource.last_pass
    is_usual = not (resource.deleted_at or resource.is_held or resource.cluster.is_down)
    return (
        last
        if last and is_usual and (last["generation"], last["code"]) == (resource.generation, code_in_force())
        else None
    )


def keys_for(resource: Resource, lease: Lease) -> frozenset[str] | None:
    """The keys that the pass may be confined to."""
    if not ((last := _valid_last_pass(resource)) and "results" in last):
        return None
    is_retried = any(
        Result(Outcome(one[0]), "", "").is_retried for step in last["results"].values() for one in step.values()
    )
    # Such passes put resyncs and retries off, so a whole one has to come between.
    return (
        lease.keys
        if time.time() - last["whole_at"] < (RETRY_SECONDS if is_retried else 2 * settings.RESYNC_SECONDS)
        else None
    )


def key_results(subject: Subject) -> KeyResults:
    stored = dig(subject.resource.last_pass, "results") if subject.only else {}
    return {
        step: {
            key: Result(Outcome(outcome), reason, message, headway=Headway(*rest) if rest else None)
            for key, (outcome, reason, message, *rest) in by_key.items()
        }
        for step, by_key in stored.items()
    }


def reassess(resource: Resource, coverage: Coverage) -> Report | None:
    """The report of a pass that would only count healthy children again. None if it might do more."""
    last, provider = _valid_last_pass(resource), resource.provider
    if not (provider and last and "children" in last and "deadline" in last):
        return None
    if (diagnoses := WaitRecord.of(resource).diagnoses).is_due:
        return None
    if not all(coverage.is_live(cluster, ObjectType(*kind), space) for cluster, *kind, space in last["watched"]):
        return None
    chosen = {"owner": resource.pk, "leftovers": last["leftovers"]}
    counts = {(step, standing): count for step, standing, count in db.query(_COUNTS, chosen)}
    if any(standing == Standing.STALE for _, standing in counts) or (last["pruning"] and not counts):
        return None
    if (steps := _steps_to_judge(provider, last, chosen, counts)) is None:
        return None
    results, runs, has_workloads = list[Result](), list[StepRun](), False
    for name, leaves, gates in steps:
        result, items = _unready_in(chosen, counts, leaves, diagnoses)
        has_workloads |= any(map(has_pods, items)) or bool(result and diagnoses.due)
        failed = (item for item in items if has_pods(item) and item.standing == Standing.FAILED)
        if any(item.pk not in diagnoses.failed and not diagnoses.cause_of(item) for item in failed):
            return None
        if result and gates:
            return None
        runs.append(StepRun(name, result.outcome, 0, result.message) if result else StepRun(name, "Done"))
        results += [result.within(f"Step {name}")] if result else []
    results += [Result(Outcome.WAITING, "Progressing", last["pruning"])] if last["pruning"] else []
    report = Report.bare(resource, combined(results) if results else DONE)
    status = report.status | {"healthy": last["children"] - sum(counts.values())}
    report = replace(report, diagnoses=diagnoses if has_workloads else None, deadline=last["deadline"])
    return replace(report, change_set=replace(report.change_set, entries=runs), status=status, last_pass=last)


def _steps_to_judge(
    provider: AnyProvider, last: Object, chosen: Object, counts: dict[tuple[str, str], int]
) -> list[tuple[str, list[str], bool]] | None:
    """Each one's name, its leaves and whether it gates another. None if a release may move on, or has new trouble."""
    if "stage" not in last:
        return [
            (step.name, [leaf.name for leaf in step.walk()], step.gates and step is not provider.steps[-1])
            for step in provider.steps
        ]
    is_waiting = {standing for _, standing in counts} == {Standing.UNREADY}
    if not is_waiting or db.query(_COUNTS, chosen | {"leftovers": last["leftovers"] + last["awaited"]}):
        return None
    return [(last["stage"], [step for step, _ in counts], False)]


def _unready_in(
    chosen: Object, counts: dict[tuple[str, str], int], steps: Sequence[str], diagnoses: Diagnoses
) -> tuple[Result | None, list[InventoryItem]]:
    """With the children that it names."""
    for standing in (Standing.FAILED, Standing.UNREADY):
        if total := sum(counts.get((step, standing), 0) for step in steps):
            among = chosen | {"standing": standing.value, "steps": list(steps), "ids": list(map(int, diagnoses.causes))}
            first = db.fetch(InventoryItem, _FIRST, among)
            known = list(filter(diagnoses.cause_of, db.fetch(InventoryItem, _DIAGNOSED, among))) if among["ids"] else []
            named = known + [item for item in first if item not in known]
            children = [diagnoses.explained(item, item.as_child()) for item in named]
            headway = headway_of([item.as_child() for item in first], total)
            return unready_result(children, headway, total) if first else None, named
    return None, []
