"""Node ports and cluster IPs, which only one Service at a time can have."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from controlplane.apply import quirks
from controlplane.apply.manifests import Desired
from controlplane.clusters.client import ClusterClient
from controlplane.clusters.errors import ApiError
from controlplane.clusters.references import ObjectRef
from controlplane.documents.values import Object, clone, dig


def is_only_complaint(error: ApiError) -> bool:
    return bool(error.causes) and all("already allocated" in words for _, words in error.causes)


def are_asked_for(ref: ObjectRef, manifest: Object) -> bool:
    return ref.type == quirks.SERVICE and any(holder[name] for holder, name in _places(manifest))


def without(ref: ObjectRef, manifest: Object) -> Object:
    if ref.type != quirks.SERVICE:
        return manifest
    manifest = clone(manifest)
    for holder, name in list(_places(manifest)):
        del holder[name]
    return manifest


def find_holder(
    client: ClusterClient, desired: Desired, namespaces: Sequence[str]
) -> tuple[ObjectRef, str, Any] | None:
    """The Service that has a port or address that this one asks for, with the field and value. The server won't say."""
    asked = _allocated(desired.manifest)
    for service in _services(client, namespaces):
        other = ObjectRef.of(service, desired.ref.cluster)
        if other != desired.ref and (both := [value for value in _allocated(service) if value in asked]):
            return other, asked[both[0]], both[0]
    return None


def _services(client: ClusterClient, namespaces: Sequence[str]) -> Iterator[Object]:
    for namespace in namespaces:
        with suppress(ApiError):
            for page in client.pages(quirks.SERVICE, namespace):
                yield from page["items"]


def _places(service: Object) -> Iterator[tuple[Object, str]]:
    spec, ports = service.get("spec"), dig(service, "spec", "ports")
    places = [(spec, name) for name in ("clusterIP", "clusterIPs", "healthCheckNodePort")]
    places += [(port, "nodePort") for port in ports] if isinstance(ports, list) else []
    return ((holder, name) for holder, name in places if holder and dig(holder, name) not in (None, "None", ["None"]))


def _allocated(service: Object) -> dict[Any, str]:
    """Each port and address, with the name of its field."""
    listed = [(holder[name] if name == "clusterIPs" else [holder[name]], name) for holder, name in _places(service)]
    return {value: name for values, name in reversed(listed) for value in values if value}
