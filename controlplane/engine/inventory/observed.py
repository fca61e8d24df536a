"""What we keep of a live object: enough to judge it, and none of its content."""

from collections.abc import Sequence
from typing import NotRequired

from controlplane.apply import managed_fields, quirks
from controlplane.clusters.references import ObjectType
from controlplane.documents.redaction import Redactor
from controlplane.documents.values import Object, storable
from controlplane.engine.inventory.criteria import digest_of, judge
from controlplane.engine.models import HOOK, InventoryItem, Standing
from controlplane.kinds.context import HealthState
from controlplane.kinds.predicates import Facts, Predicate, any_change
from controlplane.kinds.registry import installed
from controlplane.store.installation import identity
from controlplane.store.models import Resource, State

UNSEEN_ENDING = "it went before we saw how it ended; change it to run it again"
_HEALTH_BY_STATE: dict[str, HealthState] = {State.STALLED: "Failed"}


class ObservedMetadata(Facts):
    """Of an object that is not ours."""

    uid: str
    resourceVersion: str
    terminating: bool


class Observed(ObservedMetadata):
    """Of a child."""

    fingerprint: str
    health: HealthState
    message: str
    status: Object
    judgedBy: NotRequired[str]
    isDiagnosed: NotRequired[bool]


def observe_metadata(live: Object) -> ObservedMetadata:
    metadata, digest = live["metadata"], identity().digest
    return {
        "uid": metadata["uid"],
        # A dry run's answer has none.
        "resourceVersion": metadata.get("resourceVersion", ""),
        "terminating": "deletionTimestamp" in metadata,
        "generation": metadata.get("generation", 0),
        "labels": {key: digest(value)[:12] for key, value in metadata.get("labels", {}).items()},
        "annotations": {key: digest(value)[:12] for key, value in metadata.get("annotations", {}).items()},
    }


def observe(live: Object, redactor: Redactor, criteria: Object) -> Observed:
    """A controller may quote a secret in the status."""
    health, message = judge(live, criteria)
    status = live.get("status")
    return {
        **observe_metadata(live),
        "fingerprint": identity().digest(managed_fields.our_fields(live)),
        "health": health,
        "judgedBy": digest_of(criteria),
        "isDiagnosed": False,
        "message": redactor.message(message),
        "status": storable(redactor.hide_within(status)) if isinstance(status, dict) else {},
    }


def _stand_in(uid: str, version: str, fingerprint: str, health: HealthState, message: str) -> Observed:
    return {
        "uid": uid,
        "resourceVersion": version,
        "terminating": health == "Terminating",
        "generation": 0,
        "labels": {},
        "annotations": {},
        "fingerprint": fingerprint,
        "health": health,
        "message": message,
        "status": {},
    }


def observe_resource(row: Resource) -> Observed:
    """Of a child that is one of our own resources."""
    health = "Current" if row.is_ready else _HEALTH_BY_STATE.get(row.state, "InProgress")
    # A pause does not hide that.
    health = "Terminating" if row.deleted_at else health
    message = "" if row.is_ready else row.condition("Ready").get("message", "")
    words = f"being deleted: {message}" if row.deleted_at else message
    return _stand_in(str(row.uid), str(row.revision), str(row.revision), health, words)


def finished(item: InventoryItem) -> Observed:
    """Of an object that ran to its end and removed itself, and must not run again."""
    health: HealthState = "Failed" if item.last_failure else "Current"
    ending = _stand_in(
        item.uid, "", item.applied_fingerprint, health, item.last_failure or "finished and removed itself"
    )
    return {**ending, "judgedBy": digest_of(item.criteria)}


def is_as_applied(observed: Observed | None, uid: str, fingerprint: str, criteria: Object) -> bool:
    expected = uid, fingerprint, digest_of(criteria)
    return observed is not None and (observed["uid"], observed["fingerprint"], observed.get("judgedBy")) == expected


def may_be_stuck(object_type: ObjectType, observed: Observed, criteria: Object) -> bool:
    """Whether it is unready in a way that only other objects can explain."""
    status = observed["status"]
    if observed["health"] != "InProgress" or "checks" in criteria:
        return False
    return object_type == quirks.CLAIM and status.get("phase") == "Pending"


def standing_of(
    object_type: ObjectType, observed: Observed | None, uid: str, fingerprint: str, criteria: Object
) -> Standing:
    """It is stored with the item, so that queries need not repeat any of this."""
    if HOOK in criteria:
        # Nothing is owed to a hook's object but to forget it once it has gone.
        return Standing.SETTLED if observed and observed["uid"] == uid else Standing.STALE
    if not (observed and is_as_applied(observed, uid, fingerprint, criteria)):
        return Standing.STALE
    if observed["health"] in ("Current", "Failed"):
        return Standing.SETTLED if observed["health"] == "Current" else Standing.FAILED
    is_unexplained = may_be_stuck(object_type, observed, criteria) and not observed.get("isDiagnosed")
    return Standing.STALE if is_unexplained else Standing.UNREADY


def failure_if_it_went_now(observed: Observed, earlier: str) -> str:
    """For an object that removes itself: an end that nobody saw is no success."""
    if observed["terminating"]:
        return earlier
    return {"Current": "", "Failed": observed["message"]}.get(observed["health"], UNSEEN_ENDING)


def _judged(observed: Observed) -> tuple[object, ...]:
    return observed["fingerprint"], observed["health"], observed["message"], observed["status"]


def changed_for(when: Predicate, before: ObservedMetadata | None, after: ObservedMetadata | None) -> bool:
    if before is None or after is None:
        return before is not after
    if (before["uid"], before["terminating"]) != (after["uid"], after["terminating"]):
        return True
    return before["resourceVersion"] != after["resourceVersion"] and when.holds(before, after)


def predicate_for(owners_kind: Sequence[str], object_type: ObjectType) -> Predicate | None:
    provider = installed().get(*owners_kind)
    owns = provider.owned(object_type) if provider else None
    return owns.when if owns else None


def matters(before: Observed | None, after: Observed | None, when: Predicate | None) -> bool:
    """Whether a child's change deserves a pass: by the kind's predicate, or if a pass would judge it otherwise."""
    if when is None and before and after:
        return before["uid"] != after["uid"] or _judged(before) != _judged(after)
    return changed_for(when or any_change, before, after)
