"""The sandbox as someone else sees it: for arranging, tampering and checking."""

from collections.abc import Collection
from contextlib import suppress
from urllib.parse import urlencode

from controlplane.clusters.client import ClusterClient
from controlplane.clusters.endpoint import Endpoint
from controlplane.clusters.errors import ClusterError
from controlplane.clusters.following import name_of
from controlplane.clusters.references import ObjectRef, ObjectType
from controlplane.documents.values import Object
from controlplane.kinds.declarations import Simulator
from controlplane.stack.simulator import Simulation, simulators
from controlplane.workloads.descendants import POD
from reconcilers.testing.waiting import eventually

MANAGER = "someone-else"


class Outsider:
    """Writes under the field manager `someone-else`. Namespaces default to the test's own."""

    def __init__(self, endpoint: Endpoint, namespace: str) -> None:
        self.client = ClusterClient(endpoint)
        self._namespace = namespace

    def get(self, object_type: ObjectType, name: str, namespace: str = "") -> Object | None:
        return self.client.get(ObjectRef(object_type, namespace or self._namespace, name))

    def find(self, object_type: ObjectType, selector: str = "", namespace: str = "") -> list[Object]:
        pages = self.client.pages(object_type, namespace or self._namespace, selector)
        return [item for page in pages for item in page["items"]]

    def create(self, manifest: Object) -> Object:
        ref = ObjectRef.of(manifest)
        return self.client.transport.request("POST", self._path(ref.type, ref.namespace), body=manifest)

    def patch(
        self, object_type: ObjectType, name: str, patch: Object, namespace: str = "", subresource: str = ""
    ) -> Object:
        """A JSON merge patch."""
        path = self._path(object_type, namespace, name, subresource)
        return self.client.transport.request("PATCH", path, None, patch, "application/merge-patch+json")

    def delete(self, object_type: ObjectType, name: str, namespace: str = "") -> None:
        self.client.transport.request("DELETE", self._path(object_type, namespace, name))

    def start_pods(self, pods: list[Object] | None = None) -> None:
        """Report these pods, or all in the test's namespace, as the sandbox's simulator would."""
        self._report(simulators(self.client)[0], self.find(POD) if pods is None else pods)

    def simulate(self, object_types: Collection[ObjectType], namespace: str = "") -> None:
        """Report the namespace's objects of these kinds as the sandbox's simulator would."""
        for simulator in simulators(self.client):
            if simulator.type in object_types:
                self._report(simulator, self.find(simulator.type, namespace=namespace))

    def install_definition(self, definition: Object) -> None:
        """Apply a CRD and wait until its kind is served. It outlasts the test."""
        self.client.apply(definition)
        spec = definition["spec"]
        served = ObjectType(f"{spec['group']}/{spec['versions'][0]['name']}", spec["names"]["kind"])

        def is_served() -> bool:
            with suppress(ClusterError):
                self.find(served)
                return True
            return False

        eventually(is_served)

    def _report(self, simulator: Simulator, objects: list[Object]) -> None:
        Simulation(self.client, simulator).changed({name_of(live): live for live in objects})

    def _path(self, object_type: ObjectType, namespace: str, name: str = "", subresource: str = "") -> str:
        path = self.client.discovery.route(object_type).path(namespace or self._namespace, name)
        return f"{path}/{subresource}".rstrip("/") + f"?{urlencode({'fieldManager': MANAGER})}"
