"""Discovery for the kinds in a chart's `crds/`. `helm install` creates them first, so templates see them served."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from controlplane.documents.values import Object, dig

AGGREGATED = "APIGroupDiscoveryList"


@dataclass(frozen=True, order=True)
class Defined:
    group: str
    version: str
    kind: str
    plural: str
    scope: str


def defined_by(manifests: Iterable[Object]) -> Iterator[Defined]:
    """A malformed definition is for the cluster to refuse."""
    for manifest in manifests:
        spec = manifest.get("spec") if manifest.get("kind") == "CustomResourceDefinition" else None
        versions = dig(spec, "versions")
        for version in versions if isinstance(versions, list) else []:
            names = dig(spec, "names", "kind"), dig(spec, "names", "plural")
            fields = dig(spec, "group"), dig(version, "name"), *names, dig(spec, "scope")
            if dig(version, "served") and all(isinstance(field, str) for field in fields):
                yield Defined(*fields)


def groups_in(discovery: Object) -> set[str]:
    """For either form of the answer to /apis."""
    if discovery.get("kind") == AGGREGATED:
        return {dig(group, "metadata", "name") for group in discovery.get("items") or []}
    return {dig(group, "name") for group in discovery.get("groups") or []}


def with_groups(discovery: Object, kinds: Iterable[Defined]) -> Object:
    groups: dict[str, dict[str, list[Defined]]] = {}
    for one in sorted(kinds):
        groups.setdefault(one.group, {}).setdefault(one.version, []).append(one)
    key, describe = ("items", _aggregated) if discovery.get("kind") == AGGREGATED else ("groups", _listed)
    return discovery | {key: [*(discovery.get(key) or []), *(describe(*group) for group in groups.items())]}


def resource_list(api_version: str, kinds: Iterable[Defined]) -> Object:
    resources = [{"name": one.plural, "kind": one.kind, "namespaced": one.scope == "Namespaced"} for one in kinds]
    return {"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": api_version, "resources": resources}


def _aggregated(group: str, versions: dict[str, list[Defined]]) -> Object:
    def resource(one: Defined) -> Object:
        response = {"group": group, "version": one.version, "kind": one.kind}
        return {"resource": one.plural, "responseKind": response, "scope": one.scope}

    described = [{"version": name, "resources": list(map(resource, kinds))} for name, kinds in versions.items()]
    return {"metadata": {"name": group}, "versions": described}


def _listed(group: str, versions: dict[str, list[Defined]]) -> Object:
    return {"name": group, "versions": [{"groupVersion": f"{group}/{name}", "version": name} for name in versions]}
