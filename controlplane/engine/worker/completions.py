"""Turns a pass's report into what is to be stored: a status, a run, events, and when the next pass is owed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import structlog

from controlplane.apply.changes import ChangeAction
from controlplane.documents.values import Object, canonical, dig
from controlplane.engine.models import InventoryItem
from controlplane.engine.reconcile import waits
from controlplane.engine.reconcile.change_sets import OwnCondition, Timer
from controlplane.engine.reconcile.conditions import KEPT, conditions_for
from controlplane.engine.reconcile.passes import INTERRUPTED
from controlplane.engine.reconcile.reports import Report
from controlplane.engine.reconcile.results import Outcome, Result
from controlplane.kinds.schema import Counted
from controlplane.queue.leases import Lease
from controlplane.store.installation import identity
from controlplane.store.models import Record, Resource
from controlplane.store.revisions import ENGINE

log = structlog.get_logger(__name__)

SHORTEST_TIMER_SECONDS = 1.0
LONGEST_TIMER_SECONDS = 86400
# Enough failures for the longest backoff.
_MANY = 20
# Times that backoff, which makes it about an hour.
_PATIENCE = 12


@dataclass(frozen=True)
class Completion:
    """`resource` is as the pass found it. What is None or empty did not change."""

    resource: Resource
    lease: Lease
    result: Result
    ending: Object
    status: Object | None
    finalizers: frozenset[str]
    # Of `memory` and `last_pass`, those that changed.
    private: Object
    one_shots: dict[str, str]
    items: Sequence[InventoryItem]
    events: list[Object]
    run: Object | None

    @property
    def has_new_causes(self) -> bool:
        memories = self.resource.memory, self.private.get("memory", self.resource.memory)
        before, after = (dig(memory, waits.KEY, "diagnoses", "causes") for memory in memories)
        return bool(before != after)

    @property
    def touches_resource(self) -> bool:
        return self.status is not None or bool(self.private or self.one_shots)


def complete(
    resource: Resource, lease: Lease, report: Report, items: Sequence[InventoryItem], log_id: str, milliseconds: float
) -> Completion:
    change_set, kept = report.change_set, _kept(resource, report)
    words = (
        f"{report.result.message} {kept}" if kept and report.result.outcome == Outcome.READY else report.result.message
    )
    result = replace(report.result, message=change_set.redactor.message(words))
    status = _status(resource, report, result, kept)
    changes_resource = (
        canonical(status) != canonical(resource.status)
        or report.finalizers != set(resource.finalizers)
        or result.outcome == Outcome.DELETED
    )
    private = {"memory": report.memory, "last_pass": report.last_pass}
    private = {name: value for name, value in private.items() if canonical(value) != canonical(getattr(resource, name))}
    about, source = Record.about(resource), resource.provider.agent if resource.provider else ENGINE.name
    events = [
        about
        | dict(zip(("type", "reason", "message"), event, strict=True))
        | {"source": source, "digest": identity().digest(event), "count": count}
        for event, count in change_set.events(resource.provider).items()
    ]
    run = None
    if (actions := change_set.actions()) or _is_news(resource, result):
        log.info(result.message, outcome=result.outcome.value, actions=len(actions))
        run = about | {
            "generation": resource.generation,
            "log_id": log_id,
            "found_drift": any("drift" in action for action in actions),
            "triggers": list(map(str, lease.triggers)),
            "outcome": result.outcome.value,
            "message": result.message,
            "duration_ms": milliseconds,
            "steps": change_set.steps(),
            "actions": actions,
        }
    ending = _ending(resource, lease, result, change_set.of_type(Timer))
    news = status if changes_resource else None
    return Completion(
        resource, lease, result, ending, news, report.finalizers, private, report.spent, items, events, run
    )


def put_off(resource: Resource, lease: Lease) -> Completion:
    """Nothing is stored, and the same pass is owed after a moment, unless something marks it sooner."""
    ending = lease.ending(failures=lease.failures, again_in=SHORTEST_TIMER_SECONDS, is_complete=False)
    ending["still_owed"] = list(lease.triggers)
    return Completion(resource, lease, INTERRUPTED, ending, None, frozenset(resource.finalizers), {}, {}, [], [], None)


def _kept(resource: Resource, report: Report) -> str:
    """It stands for as long as the edit that asked for the deletion does."""
    earlier = resource.condition(KEPT)
    sentences = [earlier["message"]] if earlier.get("observedGeneration") == resource.generation else []
    overruled = (change for change in report.change_set.changes(ChangeAction.KEPT) if change.is_overruled)
    sentences += (f"{change.ref} was not deleted, because {change.why}." for change in overruled)
    return report.change_set.redactor.message(" ".join(sentences))


def _status(resource: Resource, report: Report, result: Result, kept: str) -> Object:
    if result.outcome in (Outcome.INTERRUPTED, Outcome.DELETED):
        return dict(resource.status)
    hide = report.change_set.redactor.message
    own = {one.name: (one.holds, one.reason, hide(one.message)) for one in report.change_set.of_type(OwnCondition)}
    conditions = conditions_for(resource, result, own, kept)
    status = report.status | {"observedGeneration": resource.generation, "conditions": conditions}
    is_counted = resource.provider and issubclass(resource.provider.parent.status, Counted)
    # The last count says nothing of children that we cannot see.
    return status | {"healthy": 0} if is_counted and resource.cluster.is_down else status


def _is_news(resource: Resource, result: Result) -> bool:
    """Progress within one wait, or a repeated failure, does not belong in the history."""
    before = resource.condition("Ready")
    return before.get("reason") != result.reason or (before.get("message") != result.message and result.is_retried)


def _ending(resource: Resource, lease: Lease, result: Result, timers: Sequence[Timer]) -> Object:
    # A long backoff for one trouble must not delay the retry after another.
    earlier = lease.failures if resource.condition("Ready").get("reason") == result.reason else 0
    # A cluster's return marks all its resources, so until then early retries would only slow the others down.
    awaits_cluster = result.outcome == Outcome.UNKNOWN and resource.cluster.is_down
    retry = (
        [result.retry_delay(_MANY) * _PATIENCE if awaits_cluster else result.retry_delay(earlier)]
        if result.is_retried
        else []
    )
    delays = [min(max(timer.seconds, SHORTEST_TIMER_SECONDS), LONGEST_TIMER_SECONDS) for timer in timers]
    is_complete = result.outcome not in (Outcome.FAILED, Outcome.UNKNOWN, Outcome.INTERRUPTED)
    failures = earlier + 1 if retry else 0
    return lease.ending(failures=failures, again_in=min([*delays, *retry], default=None), is_complete=is_complete)
