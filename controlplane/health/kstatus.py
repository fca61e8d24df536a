"""The kstatus rules for built-in kinds, but a Job is current once complete, and a held rollout once its pods are."""

from collections.abc import Callable
from typing import Any

from controlplane.documents.values import Object, dig
from controlplane.health.causes import cause_of, failed_run, refusal
from controlplane.health.states import CURRENT, Judgement

_POD_FAILURES = {"CrashLoopBackOff"}


def _condition(live: Object, condition_type: str) -> Object:
    conditions = dig(live, "status", "conditions")
    candidates = conditions if isinstance(conditions, list) else []
    return next((c for c in candidates if dig(c, "type") == condition_type), {})


def _is(live: Object, condition_type: str, status: str) -> bool:
    return _condition(live, condition_type).get("status") == status


def _words(live: Object, condition_type: str) -> str:
    condition = _condition(live, condition_type)
    return str(condition.get("message") or condition.get("reason") or f"waiting for {condition_type}")


def _count(live: Object, field: str) -> Any:
    return dig(live, "status", field) or 0


def _short_of(live: Object, wanted: int, **fields: str) -> Judgement | None:
    for word, field in fields.items():
        if _count(live, field) < wanted:
            return "InProgress", f"{_count(live, field)} of {wanted} replicas {word}"
    if (extra := _count(live, "replicas") - wanted) > 0:
        return "InProgress", f"{extra} old replicas still to go"
    return None


def _replica_set(live: Object) -> Judgement:
    if _is(live, "ReplicaFailure", "True"):
        return "InProgress", refusal(_words(live, "ReplicaFailure")).text
    wanted = live["spec"].get("replicas", 1)
    return _short_of(live, wanted, ready="readyReplicas", available="availableReplicas") or CURRENT


def _paused_deployment(live: Object) -> Judgement:
    """Its Progressing condition stays as it is until it is resumed."""
    if not (outdated := _short_of(live, live["spec"].get("replicas", 1), updated="updatedReplicas")):
        return _replica_set(live)
    return "InProgress", f"its rollout is paused, with {outdated[1]}"


def _deployment(live: Object) -> Judgement:
    if live["spec"].get("paused"):
        return _paused_deployment(live)
    progress = _condition(live, "Progressing").get("reason")
    if progress == "ProgressDeadlineExceeded":
        is_refused = _is(live, "ReplicaFailure", "True")
        return "Failed", _replica_set(live)[1] if is_refused else _words(live, "Progressing")
    updated, unavailable = _count(live, "updatedReplicas"), _count(live, "unavailableReplicas")
    if unavailable and updated < _count(live, "replicas") and not _is(live, "ReplicaFailure", "True"):
        wanted = live["spec"].get("replicas", 1)
        return "InProgress", f"rolling out, with {updated} of {wanted} replicas updated and {unavailable} not available"
    if (pods := _replica_set(live)) != CURRENT:
        return pods
    if outdated := _short_of(live, live["spec"].get("replicas", 1), updated="updatedReplicas"):
        return outdated
    has_deadline = live["spec"].get("progressDeadlineSeconds", 2**31 - 1) < 2**31 - 1
    if has_deadline and progress != "NewReplicaSetAvailable":
        return "InProgress", _words(live, "Progressing")
    return CURRENT if _is(live, "Available", "True") else ("InProgress", _words(live, "Available"))


def _updates_on_delete(live: Object) -> bool:
    return bool(dig(live, "spec", "updateStrategy", "type") == "OnDelete")


def _stateful_set(live: Object) -> Judgement:
    wanted = live["spec"].get("replicas", 1)
    if unready := _short_of(live, wanted, ready="readyReplicas"):
        return unready
    if _updates_on_delete(live):
        return CURRENT
    to_update = wanted - (dig(live, "spec", "updateStrategy", "rollingUpdate", "partition") or 0)
    if _count(live, "updatedReplicas") < to_update:
        return "InProgress", f"{_count(live, 'updatedReplicas')} of {to_update} replicas updated"
    return CURRENT


def _daemon_set(live: Object) -> Judgement:
    if not _count(live, "observedGeneration"):
        return "InProgress", "its controller has not seen it yet"
    fields = {"updated": "updatedNumberScheduled", "ready": "numberReady", "available": "numberAvailable"}
    if _updates_on_delete(live):
        del fields["updated"]
    return _short_of(live, _count(live, "desiredNumberScheduled"), **fields) or CURRENT


def _job(live: Object) -> Judgement:
    if _is(live, "Failed", "True"):
        return "Failed", _words(live, "Failed")
    if _is(live, "Complete", "True") or live["spec"].get("suspend"):
        return CURRENT
    return "InProgress", "not complete yet"


def _pod(live: Object) -> Judgement:
    phase = dig(live, "status", "phase")
    if phase == "Succeeded" or _is(live, "Ready", "True"):
        return CURRENT
    containers = [
        *(dig(live, "status", "initContainerStatuses") or []),
        *(dig(live, "status", "containerStatuses") or []),
    ]
    waiting = [dig(container, "state", "waiting", "reason") for container in containers]
    # Also while it runs between two crashes.
    is_looping = any(one.get("restartCount", 0) > 1 and failed_run(live, one) for one in containers)
    failed = phase == "Failed" or is_looping or bool(_POD_FAILURES.intersection(waiting))
    cause = cause_of(live)
    return "Failed" if failed else "InProgress", cause.text if cause else f"the pod is {phase}"


def _claim(live: Object) -> Judgement:
    if (phase := dig(live, "status", "phase")) == "Lost":
        return "Failed", "its volume is gone"
    return CURRENT if phase == "Bound" else ("InProgress", "not bound yet")


def _definition(live: Object) -> Judgement:
    if _is(live, "NamesAccepted", "False"):
        return "Failed", _words(live, "NamesAccepted")
    return CURRENT if _is(live, "Established", "True") else ("InProgress", "not established yet")


RULES: dict[tuple[str, str], Callable[[Object], Judgement]] = {
    ("apps", "Deployment"): _deployment,
    ("apps", "ReplicaSet"): _replica_set,
    ("apps", "StatefulSet"): _stateful_set,
    ("apps", "DaemonSet"): _daemon_set,
    ("batch", "Job"): _job,
    ("", "ReplicationController"): _replica_set,
    ("", "Pod"): _pod,
    ("", "PersistentVolumeClaim"): _claim,
    ("apiextensions.k8s.io", "CustomResourceDefinition"): _definition,
}
