"""What a Kubernetes client asks before anything else."""

import platform
from importlib.metadata import version

from rest_framework.request import Request
from rest_framework.response import Response

from api.base import View
from controlplane.documents.values import Object
from controlplane.kinds.registry import AnyProvider, installed
from controlplane.store.errors import NotFound

# The release of Kubernetes whose protocol the tests hold us to.
MAJOR, MINOR = "1", "34"
CATEGORIES = ["all", "controlplane"]
VERBS = ["create", "delete", "get", "list", "patch", "update", "watch"]
EVENTS_API = "events.k8s.io/v1"


def _built_in(kind: str, short_name: str, namespaced: bool, *verbs: str) -> Object:
    names = {"name": f"{kind.lower()}s", "singularName": kind.lower(), "shortNames": [short_name]}
    return names | {"kind": kind, "namespaced": namespaced, "verbs": list(verbs)}


_EVENT = _built_in("Event", "ev", True, "get", "list", "watch")
# Kubernetes' own kinds that we serve, by group version.
BUILT_IN = {"v1": [_EVENT, _built_in("Namespace", "ns", False, "get", "list", "watch")], EVENTS_API: [_EVENT]}


def providers_by_version(view: View) -> dict[str, list[AnyProvider]]:
    served: dict[str, list[AnyProvider]] = {}
    for provider in (one for one in installed().all() if one.parent.clusterless != ("cluster" in view.kwargs)):
        served.setdefault(provider.parent.api_version, []).append(provider)
    return dict(sorted(served.items()))


def _groups(view: View) -> dict[str, Object]:
    groups: dict[str, Object] = {}
    for api_version in [*providers_by_version(view), EVENTS_API]:
        name, _, short = api_version.partition("/")
        entry = {"groupVersion": api_version, "version": short}
        groups.setdefault(name, {"name": name, "preferredVersion": entry, "versions": []})["versions"].append(entry)
    return groups


def _resource_list(api_version: str, resources: list[Object]) -> Response:
    return Response(
        {"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": api_version, "resources": resources}
    )


class Discovery(View):
    def initial(self, request: Request, *args: object, **kwargs: object) -> None:
        super().initial(request, *args, **kwargs)
        self.clusters()


class Version(Discovery):
    def get(self, request: Request, **route: str) -> Response:
        ours = f"v{MAJOR}.{MINOR}.0+controlplane.{version('controlplane')}"
        unknown = dict.fromkeys(["gitCommit", "gitTreeState", "buildDate", "goVersion", "compiler"], "")
        return Response(
            {"major": MAJOR, "minor": MINOR, "gitVersion": ours, "platform": platform.system().lower(), **unknown}
        )


class CoreVersions(Discovery):
    def get(self, request: Request, **route: str) -> Response:
        return Response({"kind": "APIVersions", "versions": ["v1"], "serverAddressByClientCIDRs": []})


class CoreResources(Discovery):
    def get(self, request: Request, **route: str) -> Response:
        return _resource_list("v1", BUILT_IN["v1"])


class Groups(Discovery):
    def get(self, request: Request, **route: str) -> Response:
        return Response({"apiVersion": "v1", "kind": "APIGroupList", "groups": list(_groups(self).values())})


class Group(Discovery):
    def get(self, request: Request, **route: str) -> Response:
        if route["group"] not in _groups(self):
            raise NotFound(f"The group {route['group']} is not served.")
        return Response({"apiVersion": "v1", "kind": "APIGroup", **_groups(self)[route["group"]]})


class Resources(Discovery):
    def get(self, request: Request, **route: str) -> Response:
        api_version = f"{route['group']}/{route['version']}"
        if api_version in BUILT_IN:
            return _resource_list(api_version, BUILT_IN[api_version])
        if api_version not in providers_by_version(self):
            raise NotFound(f"{api_version} is not served.")
        resources = [
            {
                "name": kind.plural,
                "singularName": kind.name.lower(),
                "namespaced": kind.namespaced,
                "kind": kind.name,
                "verbs": VERBS,
                "categories": [] if kind.internal else CATEGORIES,
            }
            for kind in (provider.parent for provider in providers_by_version(self)[api_version])
        ]
        return _resource_list(api_version, resources)
