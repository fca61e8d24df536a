"""Stands in for the nodes and controllers that the sandbox lacks. No container ever runs."""

import threading
from contextlib import suppress

import structlog

from controlplane.clusters.client import ClusterClient
from controlplane.clusters.errors import ApiError, ClusterError
from controlplane.clusters.following import Follower, Listener, Name, name_of
from controlplane.clusters.references import ObjectRef, ObjectType
from controlplane.documents.values import Object, dig
from controlplane.kinds.declarations import Simulator
from controlplane.kinds.registry import installed
from controlplane.stack.kubelet import Kubelet
from controlplane.workloads.descendants import POD

log = structlog.get_logger(__name__)

CLAIM = ObjectType("v1", "PersistentVolumeClaim")
WATCH_SECONDS = 25
RETRY_SECONDS = 3


def claim_status(claim: Object) -> Object | None:
    return None if dig(claim, "status", "phase") == "Bound" else {"phase": "Bound"}


def simulators(client: ClusterClient) -> list[Simulator]:
    of_kinds = [simulator for provider in installed().all() for simulator in provider.simulators]
    return [Simulator(POD, Kubelet(client).status), Simulator(CLAIM, claim_status), *of_kinds]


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


def retry_pending_pods(client: ClusterClient, stop: threading.Event) -> None:
    """A pod does not change when the Secret that it lacks appears."""
    simulation = Simulation(client, Simulator(POD, Kubelet(client).status))
    while not stop.wait(RETRY_SECONDS):
        with suppress(ClusterError):
            for page in client.pages(POD, fields="status.phase=Pending"):
                simulation.changed({name_of(pod): pod for pod in page["items"] if "startTime" in pod["status"]})
