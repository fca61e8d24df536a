"""Which URL serves a kind. Asked per group version, so one broken group affects no other."""

from dataclasses import dataclass
from urllib.parse import quote

from controlplane.clusters.errors import ApiError, UnknownKind
from controlplane.clusters.references import ObjectType
from controlplane.clusters.transport import Transport


@dataclass(frozen=True)
class Route:
    api_version: str
    plural: str
    namespaced: bool

    def path(self, namespace: str = "", name: str = "") -> str:
        scope = ["namespaces", namespace] if self.namespaced and namespace else []
        parts = [*scope, self.plural, *([name] if name else [])]
        if {".", ".."} & set(parts):
            raise ValueError("an object cannot be named '.' or '..'")
        return "/".join([_root(self.api_version), *(quote(part, safe=":") for part in parts)])


def _root(api_version: str) -> str:
    return "/api/v1" if api_version == "v1" else f"/apis/{quote(api_version)}"


class Discovery:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._routes: dict[str, dict[str, Route]] = {}

    def route(self, object_type: ObjectType) -> Route:
        if route := self._find(object_type.api_version, object_type.kind):
            return route
        raise UnknownKind(f"the cluster does not serve {object_type}; is its CRD installed?")

    def route_in_any_version(self, object_type: ObjectType) -> Route:
        """An object outlives the version that it was written in."""
        if route := self._find(object_type.api_version, object_type.kind):
            return route
        for group in self._transport.request("GET", "/apis")["groups"]:
            for version in group["versions"] if group["name"] == object_type.group else []:
                if route := self._find(version["groupVersion"], object_type.kind):
                    return route
        return self.route(object_type)

    def forget(self) -> None:
        self._routes = {}

    def _find(self, api_version: str, kind: str) -> Route | None:
        routes = self._routes.get(api_version, {})
        if kind not in routes:
            routes = self._routes[api_version] = self._fetch(api_version)
        return routes.get(kind)

    def _fetch(self, api_version: str) -> dict[str, Route]:
        try:
            resources = self._transport.request("GET", _root(api_version))["resources"]
        except ApiError as error:
            if error.code != 404 or api_version == "v1":
                raise
            return {}
        return {
            resource["kind"]: Route(api_version, resource["name"], resource["namespaced"])
            for resource in resources
            if "/" not in resource["name"]
        }
