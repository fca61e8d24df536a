"""A pass's report, given how long its resource has waited: whether that is too long, and when to look again."""

import math
import random
import time
from dataclasses import replace

from controlplane import clock, db
from controlplane.apply.changes import Change
from controlplane.documents.durations import as_duration
from controlplane.engine.reconcile.change_sets import Entry, Timer, is_told
from controlplane.engine.reconcile.reports import Report
from controlplane.engine.reconcile.results import CHILD_FAILED, NO_PROGRESS, Outcome, Result
from controlplane.engine.reconcile.waits import KEY, WaitRecord
from controlplane.store.models import Resource

# So many states are remembered, for going back to one is no progress.
MOST_STATES = 100
# Between two reads of pods: at first, at most while no cause is known, and at most once one is.
FIRST_SECONDS, SEARCHING_SECONDS, KNOWN_SECONDS = 2, 5, 20
FAILED_SECONDS = 60
# A cluster's resources together get about so many passes a second for it, and each a twentieth of one thread.
PASSES_PER_SECOND = 20
IDLE_PER_BUSY = 20
LONGEST_SECONDS = 120
_COUNTED_SECONDS = 2
_WAITING = """
    SELECT count(*) FROM store_resource WHERE cluster_id = %(cluster)s
      AND (state = 'Reconciling' OR state = 'Stalled' AND memory -> %(key)s::text -> 'diagnoses' IS NOT NULL)
"""
_counts: dict[int, tuple[float, int]] = {}


def in_view_of_time(resource: Resource, earlier: WaitRecord, report: Report, seconds: float) -> Report:
    """`seconds` is how long the pass took."""
    result, now = report.result, clock.now().timestamp()
    if result.outcome == Outcome.INTERRUPTED:
        return replace(report, memory=earlier.within(report.memory))
    record, timers = _progress(resource, earlier, report, now), list[Entry]()
    if record.since and result.is_timed:
        if (left := record.since + report.deadline - now) > 0:
            timers.append(Timer(left))
        else:
            words = f"No progress for {as_duration(report.deadline)}. {result.message}"
            result = Result(Outcome.STALLED, NO_PROGRESS, words)
    if diagnoses := report.diagnoses:
        due = now + _interval(resource, report, now - record.since if record.since else math.inf, seconds)
        record.diagnoses = diagnoses.model_copy(update={"due": min(diagnoses.due or due, due)})
        timers += [] if resource.is_held else [Timer(record.diagnoses.due - now)]
    change_set = replace(report.change_set, entries=[*report.change_set.entries, *timers])
    return replace(report, result=result, change_set=change_set, memory=record.within(report.memory))


def _progress(resource: Resource, earlier: WaitRecord, report: Report, now: float) -> WaitRecord:
    """A wait on purpose stops the clock, which then starts anew. A pass that fails in between does not."""
    result, generation = report.result, resource.generation
    since, states = (earlier.since, earlier.states) if earlier.generation == generation else (0.0, {})
    if resource.is_held or not report.deadline:
        return WaitRecord()
    if not (result.is_timed and result.headway):
        is_kept = since and result.outcome == Outcome.FAILED
        return WaitRecord(generation=generation, since=since, states=states) if is_kept else WaitRecord()
    state, pods = result.headway
    if pods > states.get(state, -1):
        since, states = now, (states if len(states) < MOST_STATES else {}) | {state: pods}
    return WaitRecord(generation=generation, since=since, states=states)


def _interval(resource: Resource, report: Report, idle: float, seconds: float) -> float:
    is_known = report.diagnoses and report.diagnoses.causes
    own = min(max(idle / 4, FIRST_SECONDS), KNOWN_SECONDS if is_known else SEARCHING_SECONDS)
    own = FAILED_SECONDS if report.result.reason == CHILD_FAILED else own
    shared = _waiting_in(resource.cluster_id) / PASSES_PER_SECOND * random.uniform(0.75, 1.25)
    # A pass that was long for its writes says nothing of what the next will cost.
    rest = 0 if any(map(is_told, report.change_set.of_type(Change))) else seconds * IDLE_PER_BUSY
    return min(max(own, shared, rest), LONGEST_SECONDS)


def _waiting_in(cluster_id: int) -> int:
    until, count = _counts.get(cluster_id, (0.0, 0))
    if time.monotonic() > until:
        [(count,)] = db.query(_WAITING, {"cluster": cluster_id, "key": KEY})
        _counts[cluster_id] = time.monotonic() + _COUNTED_SECONDS, count
    return count
