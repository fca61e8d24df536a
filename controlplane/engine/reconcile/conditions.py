"""A result as the kstatus conditions Ready, Reconciling and Stalled."""

from collections.abc import Mapping

from django.utils import timezone

from controlplane.documents.values import Object, timestamp
from controlplane.engine.reconcile.results import Outcome, Result
from controlplane.store.models import Resource
from controlplane.store.origins import SOURCE_READY, Origin
from controlplane.store.rows import CLUSTER_PAUSED

KEPT = "Kept"
ADOPTABLE = "Adoptable"
_TYPES = ("Ready", "Reconciling", "Stalled")
_STATUSES = {
    Outcome.READY: ("True", "False", "False"),
    Outcome.WAITING: ("False", "True", "False"),
    Outcome.BLOCKED: ("False", "True", "False"),
    Outcome.FAILED: ("False", "True", "False"),
    Outcome.STALLED: ("False", "False", "True"),
    Outcome.PAUSED: ("False", "False", "False"),
    Outcome.UNKNOWN: ("Unknown", "Unknown", "Unknown"),
}


def conditions_for(
    resource: Resource, result: Result, own: Mapping[str, tuple[bool, str, str]], kept: str = ""
) -> list[Object]:
    """Equal results give equal conditions: a transition time moves only with the status."""
    conditions = []
    for name, status in zip(_TYPES, _STATUSES[result.outcome], strict=True):
        reason = "Retrying" if (name, result.outcome) == ("Reconciling", Outcome.FAILED) else result.reason
        message = result.message if name == "Ready" or status != "False" else ""
        conditions.append(_condition(resource, name, status, reason, message))
    for name in resource.provider.parent.conditions if resource.provider else []:
        if result.outcome == Outcome.UNKNOWN and name not in own:
            conditions.append(_own_condition(resource, name, "Unknown", result.reason, result.message))
        elif name in own:
            conditions.append(_own_condition(resource, name, str(own[name][0]), *own[name][1:]))
        elif resource.condition(name):
            conditions.append(resource.condition(name))
    if origin := Origin.of(resource):
        conditions.append(_condition(resource, SOURCE_READY, *origin.condition))
    if kept:
        conditions.append(_condition(resource, KEPT, "True", "DeletionOverruled", kept))
    if result.is_contested:
        why = "What it lacks belongs to another resource or installation, so adoption would not help."
        conditions.append(_condition(resource, ADOPTABLE, "False", "OwnedByAnother", why))
    return conditions + _paused(resource)


def _paused(resource: Resource) -> list[Object]:
    if pause := resource.pause:
        until = f" (until {timestamp(pause.until)})" if pause.until else ""
        return [_condition(resource, "Paused", "True", "Paused", pause.reason + until)]
    if resource.cluster.paused:
        why = f"The cluster is paused: {resource.cluster.paused}"
        return [_condition(resource, "Paused", "True", CLUSTER_PAUSED, why)]
    return []


def _own_condition(resource: Resource, name: str, status: str, reason: str, message: str) -> Object:
    before = resource.condition(name)
    is_same = (before.get("status"), before.get("reason"), before.get("message")) == (status, reason, message)
    updated = before.get("lastUpdateTime") if is_same else None
    return _condition(resource, name, status, reason, message) | {
        "lastUpdateTime": updated or timestamp(timezone.now())
    }


def _condition(resource: Resource, name: str, status: str, reason: str, message: str) -> Object:
    before = resource.condition(name)
    since = before["lastTransitionTime"] if before.get("status") == status else timestamp(timezone.now())
    return {
        "type": name,
        "status": status,
        "reason": reason,
        "message": message,
        "observedGeneration": resource.generation,
        "lastTransitionTime": since,
    }
