"""Where Kubernetes' own kinds need more than a plain apply."""

import base64
import re

from controlplane.clusters.references import ObjectRef, ObjectType
from controlplane.documents.values import Object, dig
from controlplane.kinds.signals import Stall

SECRET = ObjectType("v1", "Secret")
SERVICE = ObjectType("v1", "Service")
CLAIM = ObjectType("v1", "PersistentVolumeClaim")
NAMESPACE = ObjectType("v1", "Namespace")
DEFINITION = ObjectType("apiextensions.k8s.io/v1", "CustomResourceDefinition")
AUTOSCALER = ObjectType("autoscaling/v1", "HorizontalPodAutoscaler")
_RBAC = "rbac.authorization.k8s.io"

# Deleting one of these destroys data or other people's objects.
KEPT_KINDS = {
    NAMESPACE.group_kind,
    DEFINITION.group_kind,
    ("", "PersistentVolume"),
    ("", "PersistentVolumeClaim"),
}
# They run to an end, and only a new one runs again.
RUN_ONCE = {("batch", "Job"), ("", "Pod"), ("argoproj.io", "Workflow")}
# Charts print these as "", for a controller to fill in.
_LEFT_BLANK = {
    ("", "PersistentVolumeClaim"): "spec.volumeName",
    DEFINITION.group_kind: "spec.conversion.webhook.clientConfig.caBundle",
    ("apiregistration.k8s.io", "APIService"): "spec.caBundle",
    ("admissionregistration.k8s.io", "MutatingWebhookConfiguration"): "webhooks[*].clientConfig.caBundle",
    ("admissionregistration.k8s.io", "ValidatingWebhookConfiguration"): "webhooks[*].clientConfig.caBundle",
}
POD_SPECS: dict[tuple[str, str], tuple[str, ...]] = {
    **{
        ("apps/v1", kind): ("spec", "template", "spec")
        for kind in ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet")
    },
    ("v1", "ReplicationController"): ("spec", "template", "spec"),
    ("v1", "PodTemplate"): ("template", "spec"),
    ("batch/v1", "Job"): ("spec", "template", "spec"),
    ("batch/v1", "CronJob"): ("spec", "jobTemplate", "spec", "template", "spec"),
}
# Several parties add to these, though an apply replaces them whole.
_SHARED: dict[tuple[str, str], tuple[str, ...]] = {
    ("v1", "ServiceAccount"): ("imagePullSecrets",),
    ("v1", "Service"): ("spec", "selector"),
    **{kind: (*path, "nodeSelector") for kind, path in POD_SPECS.items()},
}
_BUILT_IN_GROUPS = {"", "apps", "autoscaling", "batch", "policy"} | {
    f"{group}.k8s.io"
    for group in (
        *("admissionregistration", "apiextensions", "apiregistration", "certificates", "coordination", "discovery"),
        *("flowcontrol.apiserver", "networking", "node", "rbac.authorization", "resource", "scheduling", "storage"),
    )
}


def is_custom(object_type: ObjectType) -> bool:
    return object_type.group not in _BUILT_IN_GROUPS


def served_by(definition: Object) -> list[ObjectType]:
    spec = definition["spec"]
    versions = (version["name"] for version in spec["versions"] if version.get("served"))
    return [ObjectType(f"{spec['group']}/{version}", spec["names"]["kind"]) for version in versions]


def normalised(object_type: ObjectType, manifest: Object) -> Object:
    """The server keeps a key that is dropped from a Secret's `stringData`, but not one dropped from `data`."""
    if object_type != SECRET:
        return manifest
    manifest = dict(manifest)
    for key, value in (manifest.pop("stringData", None) or {}).items():
        if not isinstance(value, str | None):
            raise Stall(f"stringData.{key} must be text")
        manifest["data"] = (manifest.get("data") or {}) | {key: base64.b64encode((value or "").encode()).decode()}
    return manifest


def as_normalised(object_type: ObjectType, path: str) -> str:
    return re.sub(r"^\.?stringData\b", "data", path) if object_type == SECRET else path


def filled_in_by_the_cluster(object_type: ObjectType, manifest: Object) -> list[str]:
    if object_type.group_kind == (_RBAC, "ClusterRole"):
        return ["rules"] if manifest.get("aggregationRule") else []
    if (path := _LEFT_BLANK.get(object_type.group_kind)) is None:
        return []
    listed, _, inner = path.rpartition("[*].")
    holders = manifest.get(listed) if listed else [manifest]
    is_set = not isinstance(holders, list) or any(dig(holder, *inner.split(".")) for holder in holders)
    return [] if is_set else [path]


def shared_path(content: Object) -> tuple[str, ...]:
    return _SHARED.get((content.get("apiVersion", ""), content.get("kind", "")), ())


def binds_another_role(ref: ObjectRef, manifest: Object, live: Object) -> bool:
    if ref.type.group != _RBAC or "roleRef" not in live:
        return False
    return any(dig(manifest, "roleRef", key) != live["roleRef"][key] for key in ("kind", "name"))


def removes_itself(ref: ObjectRef, manifest: Object) -> bool:
    is_job = ref.type.group_kind == ("batch", "Job")
    return is_job and dig(manifest, "spec", "ttlSecondsAfterFinished") is not None


def says_immutable(words: str) -> bool:
    phrases = ("immutable", "may not change", "cannot change", "updates to ", "may not be changed")
    return any(phrase in words for phrase in phrases)
