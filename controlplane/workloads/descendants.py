"""A workload's ReplicaSets or Jobs, its pods, and their warning events. Owners' uids decide, never labels alone."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice

from controlplane.clusters.client import ClusterClient
from controlplane.clusters.references import ObjectType
from controlplane.documents.values import Object, dig
from controlplane.health import kstatus
from controlplane.kinds.schema import LabelSelector

POD, EVENT = ObjectType("v1", "Pod"), ObjectType("v1", "Event")
JOB, REPLICA_SET = ObjectType("batch/v1", "Job"), ObjectType("apps/v1", "ReplicaSet")
# The kinds that make their pods through another.
THROUGH = {("apps", "Deployment"): REPLICA_SET, ("batch", "CronJob"): JOB}
WORKLOADS = {
    *THROUGH,
    *(one.group_kind for one in (POD, JOB, REPLICA_SET)),
    *(("apps", "StatefulSet"), ("apps", "DaemonSet"), ("", "ReplicationController")),
}
MOST_PAGES = 4
MOST_JOBS = 5


@dataclass(frozen=True)
class Branch:
    """Pods with the object that made them, which may be the workload itself."""

    owner: Object
    pods: list[Object]


def branches_of(client: ClusterClient, workload: Object) -> list[Branch]:
    """The current one first, and in each the newest pod first."""
    if workload["kind"] == POD.kind:
        return [Branch(workload, [workload])]
    through = THROUGH.get(ObjectType(workload["apiVersion"], workload["kind"]).group_kind)
    owners = _owned(client, through, workload, [workload]) if through else [workload]
    if through == JOB:
        return [Branch(job, _owned(client, POD, job, [job])) for job in owners[:MOST_JOBS]]
    pods = _owned(client, POD, workload, owners) if owners else []
    owners.sort(key=_revision, reverse=True)
    return [Branch(owner, [pod for pod in pods if _is_owned(pod, {owner["metadata"]["uid"]})]) for owner in owners]


def warnings_about(client: ClusterClient, live: Object) -> list[Object]:
    """The newest first."""
    metadata = live["metadata"]
    page = next(client.pages(EVENT, metadata["namespace"], fields=f"type=Warning,involvedObject.uid={metadata['uid']}"))
    return sorted(page["items"], key=last_seen, reverse=True)


def last_seen(event: Object) -> str:
    times = dig(event, "series", "lastObservedTime"), event.get("lastTimestamp"), event.get("eventTime")
    return str(next(filter(None, times), event["metadata"]["creationTimestamp"]))


def is_unready(pod: Object) -> bool:
    return "deletionTimestamp" not in pod["metadata"] and kstatus.RULES[POD.group_kind](pod)[0] != "Current"


def _owned(client: ClusterClient, object_type: ObjectType, workload: Object, owners: list[Object]) -> list[Object]:
    selector, uids = workload["spec"].get("selector") or {}, {owner["metadata"]["uid"] for owner in owners}
    selector = {"matchLabels": selector} if workload["kind"] == "ReplicationController" else selector
    pages = client.pages(
        object_type, workload["metadata"]["namespace"], LabelSelector.from_document(selector).as_query()
    )
    found = [live for page in islice(pages, MOST_PAGES) for live in page["items"] if _is_owned(live, uids)]
    return sorted(found, key=lambda live: live["metadata"]["creationTimestamp"], reverse=True)


def _is_owned(live: Object, uids: Collection[str]) -> bool:
    return any(one["uid"] in uids and one.get("controller") for one in live["metadata"].get("ownerReferences", []))


def _revision(live: Object) -> int:
    text = dig(live, "metadata", "annotations", "deployment.kubernetes.io/revision") or ""
    return int(text) if text.isdecimal() else 0
