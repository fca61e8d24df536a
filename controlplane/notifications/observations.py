"""What a stored result or a probe shows that may be worth telling."""

from collections.abc import Iterator
from contextlib import suppress
from enum import StrEnum
from typing import NamedTuple
from uuid import NAMESPACE_URL, uuid5

from controlplane import clock
from controlplane.clusters.models import Cluster
from controlplane.documents.values import Object, dig, timestamp
from controlplane.documents.wording import listing
from controlplane.notifications.messages import Event, Message, Stored, Subject
from controlplane.sources.errors import Reason
from controlplane.sources.urls import locate
from controlplane.store.models import Resource, State
from controlplane.store.origins import SOURCE_READY, Origin
from controlplane.store.rows import trouble_in

_ROLLOUTS = {"RolloutHalted": Event.ROLLOUT_HALTED, "RolloutUndone": Event.ROLLOUT_UNDONE}


class Topic(StrEnum):
    """Each is folded on its own."""

    HEALTH = "health"
    DRIFT = "drift"
    APPROVAL = "approval"


class Observation(Stored):
    topic: Topic = Topic.HEALTH
    message: Message
    # Paused, or out of reach: neither well nor failed. Its event means nothing.
    is_neutral: bool = False
    # How it stood before, for a subject that has not been told of yet.
    earlier: Event | None = None
    earlier_generation: int | None = None


class _Health(NamedTuple):
    event: Event | None
    generation: int | None
    source_failure: str = ""


def _conditions(status: Object) -> dict[str, Object]:
    return {one["type"]: one for one in status.get("conditions", [])}


def _cause(status: Object) -> tuple[Event | None, Object]:
    """How a status stands, and the condition that says why."""
    found = _conditions(status)
    ready = found.get("Ready", {})
    if "Paused" in found or ready.get("status", "Unknown") == "Unknown":
        return None, ready
    if trouble := trouble_in(status):
        state, cause = trouble
        return _ROLLOUTS.get(cause["reason"], Event.STALLED) if state == State.STALLED else Event.FAILING, cause
    return Event.DEPLOYED if ready["status"] == "True" else Event.PROGRESSING, ready


def _health(status: Object) -> _Health:
    source = _conditions(status).get(SOURCE_READY, {})
    failure = source["message"] if source.get("status") == "False" else ""
    return _Health(_cause(status)[0], status.get("observedGeneration"), failure)


def _approvals(status: Object) -> set[tuple[str, int]]:
    waves = status.get("waves", [])
    return {(wave["name"], wave["generation"]) for wave in waves if wave["phase"] == "AwaitingApproval"}


def of_result(resource: Resource, status: Object | None, run: Object | None) -> Iterator[Observation]:
    """`resource` is as the pass found it, and `status` is None if that stays."""
    if resource.provider and resource.provider.parent.internal:
        return
    before, status = _health(resource.status), status or resource.status
    earlier = {"earlier": before.event, "earlier_generation": before.generation}
    if resource.deleted_at and resource.origin:
        # A commit that is under way will never be Ready now.
        ending = _message(resource, Event.SUPERSEDED, "").model_copy(update={"generation": None, "commit": None})
        yield Observation(message=ending, **earlier)
    if (health := _health(status)) != before:
        event, condition = _cause(status)
        message = _message(resource, event or Event.PROGRESSING, condition.get("message", ""), condition.get("reason"))
        if event == Event.DEPLOYED:
            message.why = ""
        elif event == Event.STALLED and health.source_failure:
            # The commit that was to mend it may be the one that fails.
            message.why = f"{health.source_failure.rstrip('.')}. {message.why}"
        elif event == Event.FAILING and (condition["type"], message.reason) == (SOURCE_READY, Reason.FETCH_FAILED):
            message.outage = _host_of(resource.spec.get("source"))
        is_neutral = event is None or (event == Event.PROGRESSING and bool(resource.deleted_at))
        yield Observation(message=message, is_neutral=is_neutral, **earlier)
    if run and run["found_drift"]:
        drift = [action["message"] for action in run["actions"] if "drift" in action]
        yield Observation(topic=Topic.DRIFT, message=_message(resource, Event.DRIFT, listing(drift)))
    if resource.kind == "Fleet" and resource.cluster.is_fleet:
        for wave, generation in sorted(_approvals(status) - _approvals(resource.status)):
            why = f"Wave {wave} waits for approval of generation {generation}."
            message = _message(resource, Event.APPROVAL_WANTED, why).model_copy(update={"generation": generation})
            yield Observation(topic=Topic.APPROVAL, message=message)


def _host_of(source: Object | None) -> str | None:
    """None for a source with two, of which either may be the one that fails."""
    with suppress(ValueError):
        [host] = {locate(url).host for url in (dig(source, "git", "url"), dig(source, "chart", "repository")) if url}
        return host
    return None


def _message(resource: Resource, event: Event, why: str, reason: str | None = None) -> Message:
    subject = Subject(
        uid=str(resource.pk),
        cluster=resource.cluster.name,
        labels=resource.labels,
        owner=resource.owner_id and str(resource.owner_id),
        **{field: getattr(resource, field) for field in ("group", "kind", "namespace", "name")},
    )
    message = Message(event=event, time=_now(), subject=subject, generation=resource.generation, why=why)
    message.reason = reason or ""
    if origin := Origin.of(resource):
        in_force = origin.commit if origin.is_current and not origin.obstacle else ""
        message.commit = (origin.obstacle and origin.obstacle.commit) or in_force or None
        message.has_revision = not (origin.is_current and origin.obstacle and origin.obstacle.commit)
        message.version = origin.shown.revision or None
    return message


def of_cluster(cluster: Cluster, is_down: bool, reason: str, why: str) -> Observation:
    """`cluster` is as it stood before."""
    uid = uuid5(NAMESPACE_URL, f"Cluster/{cluster.pk}")
    subject = Subject(uid=str(uid), cluster=cluster.name, kind="Cluster", name=cluster.name, labels=cluster.labels)
    event = Event.CLUSTER_DOWN if is_down else Event.CLUSTER_UP
    message = Message(event=event, time=_now(), subject=subject, reason=reason, why=why[:1].upper() + why[1:])
    return Observation(message=message, earlier=Event.CLUSTER_DOWN if cluster.is_down else Event.CLUSTER_UP)


def _now() -> str:
    return timestamp(clock.now())
