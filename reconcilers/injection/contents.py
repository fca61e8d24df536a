"""What goes into one namespace: Knative's set or the user's objects, and copies."""

import re
from collections.abc import Callable
from typing import Any

from reconcilers import Object, ObjectType, Stall
from reconcilers.injection.schema import Injection
from reconcilers.propagation.schema import API_VERSION

RBAC = "rbac.authorization.k8s.io"
_INJECTED = {"eventing.knative.dev/namespaceInjected": "true"}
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
    name = injection.spec.pull_secret_name
    return _copies(injection, [("Secret", name)] if name else [])


def copies(injection: Injection) -> list[Object]:
    wanted = dict.fromkeys((copied.kind, copied.name) for copied in injection.spec.copied)
    return _copies(injection, [key for key in wanted if key != ("Secret", injection.spec.pull_secret_name)])


def _originals(injection: Injection) -> dict[tuple[str, str], Object | None]:
    """Filled as they are asked for, so that each is read once however many namespaces there are."""
    return {}


def _copies(injection: Injection, keys: list[tuple[str, str]]) -> list[Object]:
    source, originals, manifests = injection.spec.system_namespace, injection.once(_originals), []
    for kind, name in keys if injection.item != source else []:
        if (kind, name) not in originals:
            originals[kind, name] = injection.read(ObjectType("v1", kind), name, source)
        if (original := originals[kind, name]) is None:
            raise Stall(f"there is no {kind} {source}/{name} to copy", "SourceMissing")
        if original.get("type") == "kubernetes.io/service-account-token":
            raise Stall(f"{kind} {source}/{name} is a ServiceAccount's token, which cannot live in another namespace")
        # A Secret's type cannot change in place.
        metadata = {
            "name": name,
            "namespace": injection.item,
            "annotations": {"controlplane.internal/replace": "true"},
        }
        content = {part: original[part] for part in ("type", "data", "binaryData") if original.get(part)}
        manifests.append({"apiVersion": "v1", "kind": kind, "metadata": metadata, **content})
    return manifests
