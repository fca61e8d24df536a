"""The sandbox as someone else sees it: for arranging, tampering and checking."""

from urllib.parse import urlencode

from controlplane.clusters.client import ClusterClient
from controlplane.clusters.endpoint import Endpoint
from controlplane.clusters.references import ObjectRef, ObjectType
from controlplane.documents.values import Object
from controlplane.stack.simulator import POD, PodSimulator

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
        chosen = self.find(POD) if pods is None else pods
        PodSimulator(self.client).changed({("", pod["metadata"]["name"]): pod for pod in chosen})

    def _path(self, object_type: ObjectType, namespace: str, name: str = "", subresource: str = "") -> str:
        path = self.client.discovery.route(object_type).path(namespace or self._namespace, name)
        return f"{path}/{subresource}".rstrip("/") + f"?{urlencode({'fieldManager': MANAGER})}"
