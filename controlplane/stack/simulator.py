"""Stands in for the nodes and controllers that the sandbox lacks. No container ever runs."""

import threading
from datetime import UTC, datetime

import structlog

from controlplane.clusters.client import ClusterClient
from controlplane.clusters.errors import ApiError
from controlplane.clusters.following import Follower, Listener, Name
from controlplane.clusters.references import ObjectRef, ObjectType
from controlplane.documents.values import Object, dig, timestamp
from controlplane.kinds.declarations import Simulator
from controlplane.kinds.registry import installed

log = structlog.get_logger(__name__)

POD = ObjectType("v1", "Pod")
CLAIM = ObjectType("v1", "PersistentVolumeClaim")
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
    if dig(pod, "status", "phase") in (phase, "Succeeded", "Failed") and dig(pod, "status", "containerStatuses"):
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


def claim_status(claim: Object) -> Object | None:
    return None if dig(claim, "status", "phase") == "Bound" else {"phase": "Bound"}


def simulators() -> list[Simulator]:
    of_kinds = [simulator for provider in installed().all() for simulator in provider.simulators]
    return [Simulator(POD, pod_status), Simulator(CLAIM, claim_status), *of_kinds]


class Simulation(Listener):
    """Reports the status that one simulator gives each object of its kind."""

    def __init__(self, client: ClusterClient, simulator: Simulator) -> None:
        self._client = client
        self._simulator = simulator
        self._problem = ""

    def run(self, stop: threading.Event) -> None:
        Follower(self._client, self._simulator.type, self, WATCH_SECONDS).run(stop)

    def changed(self, objects: dict[Name, Object | None]) -> None:
        for live in filter(None, objects.values()):
            if (status := self._simulator.status(live)) and status != live.get("status"):
                self._report(live, status)

    def _report(self, live: Object, status: Object) -> None:
        try:
            patch = {"metadata": {"uid": live["metadata"]["uid"]}, "status": status}
            self._client.patch(ObjectRef.of(live), patch, "status")
        except ApiError as error:
            if error.code not in (404, 409, 422):
                raise
            log.info("the object has moved on", object=str(ObjectRef.of(live)), answer=str(error))

    def listed(self, names: set[Name]) -> None:
        log.info("simulating", kind=self._simulator.type.kind, count=len(names))

    def heard(self) -> None:
        self._problem = ""

    def failed(self, problem: str) -> None:
        if problem != self._problem:
            log.info("not simulating for now", kind=self._simulator.type.kind, why=problem)
        self._problem = problem
