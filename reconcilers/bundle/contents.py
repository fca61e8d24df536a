"""A bundle's objects: where each goes, and in which order."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from reconcilers import (
    Apply,
    Context,
    Needs,
    Object,
    ObjectRef,
    ObjectType,
    Parent,
    hook_of,
    idle_hook,
    scale_target,
    seconds_in,
    wave_of,
)
from reconcilers.bundle import marks
from reconcilers.bundle.schema import BundleSpec, BundleStatus, ClusterBundleSpec, IgnoredFields

Bundle = Context[Any, BundleStatus]

DEFINITIONS = {("", "Namespace"), ("apiextensions.k8s.io", "CustomResourceDefinition")}
# Once registered, these can refuse requests while the pods behind them do not exist yet.
_GATEKEEPER_GROUPS = {"admissionregistration.k8s.io", "apiregistration.k8s.io"}
_TOOLS = re.compile(r"helm\.sh/hook|argocd\.argoproj\.io/|kustomize\.toolkit\.fluxcd\.io/")
# What a pod is admitted against or starts with goes before the rest.
_EARLY_TIERS = {
    "policies": (
        *("ResourceQuota", "LimitRange", "NetworkPolicy"),
        *("PriorityClass", "RuntimeClass", "StorageClass", "IngressClass"),
    ),
    "accounts": ("ServiceAccount", "ClusterRole", "Role"),
    "bindings": ("ClusterRoleBinding", "RoleBinding"),
    "configuration": ("ConfigMap", "Secret", "PersistentVolume"),
    "claims and services": ("PersistentVolumeClaim", "Service"),
}
_EARLY = {kind: name for name, kinds in _EARLY_TIERS.items() for kind in kinds}
_PLACES = {kind: place for place, kind in enumerate(_EARLY)}


def ref_of(bundle: Parent[Any], manifest: Object) -> ObjectRef:
    """With a namespace whatever its kind; the engine drops it where the cluster has none."""
    default = bundle.spec.namespace if isinstance(bundle.spec, ClusterBundleSpec) else bundle.namespace
    metadata, object_type = manifest["metadata"], ObjectType(manifest["apiVersion"], manifest["kind"])
    # Only a hook can lack a name.
    name = metadata.get("name") or metadata["generateName"]
    return ObjectRef(object_type, metadata.get("namespace") or default, name)


def declared(bundle: Parent[Any]) -> list[ObjectRef]:
    return [ref_of(bundle, manifest) for manifest in bundle.spec.objects if not idle_hook(manifest)]


def max_prune(bundle: Parent[Any]) -> int | str:
    if bundle.spec.allow_empty and not bundle.spec.objects:
        return "100%"
    limit: int | str | None = bundle.spec.max_prune
    return "50%" if limit is None else limit


def progress_deadline(bundle: Parent[Any]) -> float | None:
    return seconds_in(bundle.spec.progress_deadline) if bundle.spec.progress_deadline else None


def needs(bundle: Parent[Any]) -> Iterator[Needs]:
    own_kind = "Bundle" if bundle.namespace else "ClusterBundle"
    for index, other in enumerate(bundle.spec.depends_on):
        namespace = other.namespace or bundle.namespace
        yield Needs(other.kind or own_kind, namespace, other.name, field=f"spec.dependsOn[{index}]")


def _stage(ref: ObjectRef) -> str:
    if ref.type.group_kind in DEFINITIONS:
        return "definitions"
    return "webhooks" if ref.type.group in _GATEKEEPER_GROUPS else "objects"


def tier(object_type: ObjectType) -> str | None:
    """Nothing is known of what other groups' kinds need, so each of those is a tier of its own."""
    group, kind = object_type.group_kind
    if group in _GATEKEEPER_GROUPS:
        return None
    if (group, kind) in DEFINITIONS:
        return kind
    is_built_in = "." not in group or group.endswith(".k8s.io")
    return (is_built_in and _EARLY.get(kind)) or (f"{kind}.{group}" if "." in group else "workloads")


def _in_order(objects: list[tuple[ObjectRef, Object]]) -> list[tuple[ObjectRef, Object]]:
    """The early kinds, and then the other tiers, each where it is first named."""
    places: dict[str | None, int] = {}

    def place(ref: ObjectRef) -> int:
        if ref.type.kind in _PLACES:
            return _PLACES[ref.type.kind]
        return places.setdefault(tier(ref.type), len(_PLACES) + len(places))

    return sorted(objects, key=lambda pair: place(pair[0]))


def _selects(rule: IgnoredFields, ref: ObjectRef) -> bool:
    return rule.kind in (None, ref.type.kind) and rule.name in (None, ref.name)


def _ignored(spec: BundleSpec, ref: ObjectRef) -> list[str]:
    return [path for rule in spec.ignore_fields if _selects(rule, ref) for path in rule.paths]


def _staged(bundle: Bundle) -> dict[str, list[Apply]]:
    objects = [(ref_of(bundle, manifest), manifest) for manifest in bundle.spec.objects]
    for index, rule in enumerate(bundle.spec.ignore_fields):
        if not any(_selects(rule, ref) for ref, _ in objects):
            bundle.note(f"ignoreFields[{index}] ({', '.join(rule.paths)}) matches no object of this bundle.")
    autoscaled = {(ref.namespace, scale_target(manifest)) for ref, manifest in objects}
    stages: dict[str, list[Apply]] = {}
    for ref, manifest in _in_order(objects):
        scaled = ["spec.replicas"] if (ref.namespace, (ref.type.kind, ref.name)) in autoscaled else []
        placed = manifest | {"metadata": manifest["metadata"] | {"namespace": ref.namespace}}
        ignore, checks = _ignored(bundle.spec, ref) + scaled, bundle.spec.health_check_exprs or ()
        name, intent = _stage(ref), Apply(placed, ignore=ignore, health_checks=checks)
        if _is_marked(manifest["metadata"]):
            name, intent = "hooks" if hook_of(manifest) else name, _as_marked(intent)
        stages.setdefault(name, []).append(intent)
    bundle.status.objects = len(objects) - len(stages.get("hooks", ()))
    return stages


def _is_marked(metadata: Object) -> bool:
    """Every pass asks this of every object, and most have no mark."""
    return _TOOLS.search(" ".join([*(metadata.get("annotations") or ()), *(metadata.get("labels") or ())])) is not None


def _as_marked(intent: Apply) -> Apply:
    manifest = intent.manifest
    ignore = [*intent.ignore, *marks.set_once(manifest)]
    return replace(intent, ignore=ignore, replace=marks.allow_replacing(manifest["metadata"]), wave=wave_of(manifest))


def stage(name: str) -> Callable[[Bundle], list[Apply]]:
    return lambda bundle: bundle.once(_staged).get(name, [])


hooks = stage("hooks")
