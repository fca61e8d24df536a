"""A hook's health: whether it has run to its end."""

from controlplane.documents.objects import group_of
from controlplane.documents.values import Object, dig
from controlplane.health import kstatus
from controlplane.health.states import CURRENT, Judgement

JOB, POD = ("batch", "Job"), ("", "Pod")
_UNSCHEDULED = ("PodScheduled", "False")


def of_hook(live: Object, awaits_health: bool) -> Judgement | None:
    """None if the usual rules apply. An ending counts even while the object is being deleted."""
    kind = group_of(live), live["kind"]
    if kind == JOB:
        # One that is suspended has not run.
        return kstatus.RULES[JOB](live | {"spec": {}})
    if kind == POD:
        return _pod(live)
    return None if awaits_health or live["kind"] == "CustomResourceDefinition" else CURRENT


def _pod(live: Object) -> Judgement:
    phase = dig(live, "status", "phase")
    if phase == "Succeeded":
        return CURRENT
    return "Failed" if phase == "Failed" else "InProgress", trouble_of(live) or "not complete yet"


def trouble_of(pod: Object) -> str:
    """Why it failed or cannot start, if it says."""
    status = pod.get("status") or {}
    for container in [*status.get("initContainerStatuses", []), *status.get("containerStatuses", [])]:
        if code := dig(container, "state", "terminated", "exitCode"):
            return f"the container {container['name']} exited with {code}"
        reason = dig(container, "state", "waiting", "reason")
        if reason not in (None, "ContainerCreating", "PodInitializing"):
            return f"the container {container['name']} is in {reason}"
    unscheduled = (one for one in status.get("conditions", []) if (one["type"], one["status"]) == _UNSCHEDULED)
    return str(next(unscheduled, status).get("message", ""))
