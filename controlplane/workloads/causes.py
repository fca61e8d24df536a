"""Why a workload is not healthy, in a bounded number of requests."""

from collections.abc import Iterator
from functools import cache, partial

from controlplane.clusters.client import ClusterClient
from controlplane.documents.values import Object, dig
from controlplane.health.causes import Cause, cause_in, cause_of
from controlplane.workloads.descendants import branches_of, is_unready, warnings_about

# For the rest, the status has to do.
PODS_WITH_EVENTS = 2


def causes_of(client: ClusterClient, workload: Object) -> Iterator[Cause]:
    """The likeliest first. Events are read only as far as the caller goes."""
    # What ails the pods of an earlier template is no news while those of the latest are starting.
    unready = (list(filter(is_unready, branch.pods)) for branch in branches_of(client, workload))
    pods = next(filter(None, unready), [])
    for pod in (pod for pod in pods if _is_stuck(pod, workload)):
        why = f" ({cause.text})" if (cause := cause_of(pod)) else ""
        advice = f"Kubernetes does not replace a pod of an earlier revision that is not ready{why}"
        yield Cause(f"{advice}; delete the pod {pod['metadata']['name']}", pod["metadata"]["uid"])
    for index, pod in enumerate(pods):
        if cause := cause_of(pod, cache(partial(warnings_about, client, pod)) if index < PODS_WITH_EVENTS else tuple):
            yield cause
    if _lacks_pods(workload, pods):
        refusals = (event for event in warnings_about(client, workload) if event.get("reason") == "FailedCreate")
        yield from filter(None, map(cause_in, refusals))


def _lacks_pods(workload: Object, unready: list[Object]) -> bool:
    """Events outlast their cause. Deployments and ReplicaSets report a refusal in their own status."""
    status = workload.get("status") or {}
    match workload["kind"]:
        case "StatefulSet":
            is_turn = not unready or workload["spec"].get("podManagementPolicy") == "Parallel"
            return bool(is_turn and status.get("replicas", 0) < workload["spec"].get("replicas", 1))
        case "DaemonSet":
            return bool(status.get("currentNumberScheduled", 0) < status.get("desiredNumberScheduled", 0))
    return workload["kind"] == "Job" and not status.get("active")


def _is_stuck(pod: Object, owner: Object) -> bool:
    """In order, a StatefulSet replaces no pod until all are ready, not even the one that its last revision broke."""
    spec, metadata = owner["spec"], pod["metadata"]
    if owner["kind"] != "StatefulSet" or spec.get("podManagementPolicy") == "Parallel":
        return False
    if dig(owner, "status", "observedGeneration") != owner["metadata"]["generation"]:
        return False
    partition = dig(spec, "updateStrategy", "rollingUpdate", "partition") or 0
    number = metadata["name"].rpartition("-")[2]
    is_outdated = dig(metadata, "labels", "controller-revision-hash") != owner["status"].get("updateRevision")
    return is_outdated and number.isdecimal() and int(number) - (dig(spec, "ordinals", "start") or 0) >= partition
