"""What goes into one namespace: Knative's set or the user's objects, and copies."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from reconcilers import Object, ObjectType, Stall
from reconcilers.injection.schema import Injection
from reconcilers.propagation.schema import API_VERSION

RBAC = "rbac.authorization.k8s.io"
_INJECTED = {"eventing.knative.dev/namespaceInjected": "true"}
_TOKEN = "kubernetes.io/service-account-token"
Key = tuple[str, str]
Render = Callable[[Injection], list[Object]]


def _placed(injection: Injection, manifest: Object) -> Object:
    placed = manifest | {"metadata": manifest["metadata"] | {"namespace": injection.item}}
    if (name := injection.spec.pull_secret_name) and placed["kind"] == "ServiceAccount":
        listed = placed.get("imagePullSecrets") or []
        placed["imagePullSecrets"] = listed if {"name": name} in listed else [*listed, {"name": name}]
    return placed


def _of_knatives_set(api_version: str, kind: str, name: str, build: Callable[[Injection], Object]) -> Render:
    def render(injection: Injection) -> list[Object]:
        manifest = {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "labels": _INJECTED}}
        return [_placed(injection, manifest | build(injection))] if injection.spec.objects is None else []

    return render


def _propagation(injection: Injection) -> Object:
    selector = {"matchLabels": {"knative.dev/config-category": "eventing"}}
    return {"spec": {"originalNamespace": injection.spec.system_namespace, "selector": selector}}


propagation = _of_knatives_set(API_VERSION, "ConfigMapPropagation", "eventing", _propagation)
broker = _of_knatives_set("eventing.knative.dev/v1", "Broker", "default", lambda injection: {})


def account(name: str) -> Render:
    return _of_knatives_set("v1", "ServiceAccount", name, lambda injection: {})


def binding(name: str) -> Render:
    def build(injection: Injection) -> Object:
        subject = {"kind": "ServiceAccount", "name": name, "namespace": injection.item}
        return {"roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": name}, "subjects": [subject]}

    return _of_knatives_set(f"{RBAC}/v1", "RoleBinding", name, build)


def own_objects(injection: Injection) -> list[Object]:
    return [_placed(injection, _filled_in(manifest, injection.item)) for manifest in injection.spec.objects or []]


def _filled_in(value: Any, namespace: str) -> Any:
    """`$${namespace}` gives the placeholder itself."""
    if isinstance(value, dict):
        return {key: _filled_in(item, namespace) for key, item in value.items()}
    if isinstance(value, list):
        return [_filled_in(item, namespace) for item in value]
    if isinstance(value, str):
        return re.sub(r"(\$?)\$\{namespace}", lambda match: match[0][1:] if match[1] else namespace, value)
    return value


def pull_secret(injection: Injection) -> list[Object]:
    keys = [("Secret", name)] if (name := injection.spec.pull_secret_name) else []
    _require(injection, keys)
    return _copies(injection, keys)


def copies(injection: Injection) -> list[Object]:
    """Of the sources that can be copied. `require_sources` names the others."""
    return _copies(injection, _listed(injection))


def require_sources(injection: Injection) -> list[Object]:
    _require(injection, _listed(injection))
    return []


def _listed(injection: Injection) -> list[Key]:
    wanted = dict.fromkeys((copied.kind, copied.name) for copied in injection.spec.copied)
    return [key for key in wanted if key != ("Secret", injection.spec.pull_secret_name)]


def _read_so_far(injection: Injection) -> dict[Key, Object | None]:
    return {}


def _originals(injection: Injection, keys: list[Key]) -> Iterator[tuple[Key, Object | None]]:
    """Each is read once, however many namespaces there are."""
    source, known = injection.spec.system_namespace, injection.once(_read_so_far)
    for kind, name in keys if injection.item != source else []:
        if (kind, name) not in known:
            known[kind, name] = injection.read(ObjectType("v1", kind), name, source)
        yield (kind, name), known[kind, name]


def _require(injection: Injection, keys: list[Key]) -> None:
    source = injection.spec.system_namespace
    for (kind, name), original in _originals(injection, keys):
        if original is None:
            raise Stall(f"there is no {kind} {source}/{name} to copy", "SourceMissing")
        if original.get("type") == _TOKEN:
            raise Stall(f"{kind} {source}/{name} is a ServiceAccount's token, which cannot live in another namespace")


def _copies(injection: Injection, keys: list[Key]) -> list[Object]:
    manifests = []
    for (kind, name), original in _originals(injection, keys):
        if original is None or original.get("type") == _TOKEN:
            continue
        # A Secret's type cannot change in place.
        metadata = {
            "name": name,
            "namespace": injection.item,
            "annotations": {"controlplane.internal/replace": "true"},
        }
        content = {part: original[part] for part in ("type", "data", "binaryData") if original.get(part)}
        manifests.append({"apiVersion": "v1", "kind": kind, "metadata": metadata, **content})
    return manifests
