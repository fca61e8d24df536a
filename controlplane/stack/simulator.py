"""Stands in for the nodes that the sandbox lacks. No container ever runs."""

import threading
from datetime import UTC, datetime

import structlog

from controlplane.clusters.client import ClusterClient
from controlplane.clusters.errors import ApiError
from controlplane.clusters.following import Follower, Name
from controlplane.clusters.references import ObjectRef, ObjectType
from controlplane.documents.values import Object, dig, timestamp

log = structlog.get_logger(__name__)

POD = ObjectType("v1", "Pod")
WATCH_SECONDS = 25


def _is_broken(container: Object) -> bool:
    return str(container.get("image", "")).partition("@")[0].endswith(":broken")


def pod_status(pod: Object) -> Object | None:
    """Ready; complete if a Job owns it; stuck if an image's tag is `broken`. None if so already."""
    spec, now = pod["spec"], timestamp(datetime.now(UTC))
    is_broken = any(map(_is_broken, spec["containers"] + spec.get("initContainers", [])))
    is_job = any(owner["kind"] == "Job" for owner in pod["metadata"].get("ownerReferences", []))
    state: Object
    if is_broken:
        phase, state = "Pending", {"waiting": {"reason": "ImagePullBackOff", "message": "simulated"}}
    elif is_job:
        phase, state = "Succeeded", {"terminated": {"exitCode": 0, "reason": "Completed", "finishedAt": now}}
    else:
        phase, state = "Running", {"running": {"startedAt": now}}
    if dig(pod, "status", "phase") in (phase, "Succeeded", "Failed") and dig(
        pod, "status", "containerStatuses"
    ):
        return None
    ready = phase == "Running"
    return {
        "phase": phase,
        "startTime": now,
        "conditions": [{"type": "Ready", "status": str(ready), "lastTransitionTime": now}],
        "containerStatuses": [
            {
                "name": c["name"],
                "image": c["image"],
                "imageID": "",
                "restartCount": 0,
                "ready": ready,
                "state": state,
            }
            for c in spec["containers"]
        ],
    }


class PodSimulator:
    def __init__(self, client: ClusterClient) -> None:
        self._client = client

    def run(self, stop: threading.Event) -> None:
        Follower(self._client, POD, self, WATCH_SECONDS).run(stop)

    def changed(self, objects: dict[Name, Object | None]) -> None:
        for pod in filter(None, objects.values()):
            if status := pod_status(pod):
                self._report(pod, status)

    def _report(self, pod: Object, status: Object) -> None:
        try:
            patch = {"metadata": {"uid": pod["metadata"]["uid"]}, "status": status}
            self._client.patch(ObjectRef.of(pod), patch, "status")
        except ApiError as error:
            if error.code not in (404, 409, 422):
                raise
            log.info("the pod has moved on", pod=str(ObjectRef.of(pod)), answer=str(error))

    def listed(self, names: set[Name]) -> None:
        log.info("simulating pods", count=len(names))

    def heard(self) -> None:
        pass

    def failed(self, problem: str) -> None:
        log.warning("cannot follow pods", problem=problem)
