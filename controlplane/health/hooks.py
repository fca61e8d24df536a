"""A hook's health: whether it has run to its end."""

from controlplane.documents.objects import group_of
from controlplane.documents.values import Object, dig
from controlplane.health import kstatus
from controlplane.health.causes import cause_of
from controlplane.health.states import CURRENT, Judgement

JOB, POD = ("batch", "Job"), ("", "Pod")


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
    cause = cause_of(live)
    if phase == "Failed":
        return "Failed", cause.text if cause else "the pod is Failed"
    return "InProgress", cause.text if cause else "not complete yet"
