"""Makes what a step rendered into exactly what is applied."""

import base64
from dataclasses import dataclass

from controlplane.clusters.discovery import Discovery
from controlplane.clusters.references import ObjectRef, ObjectType
from controlplane.documents.values import Object, clone, dig
from controlplane.engine import ownership
from controlplane.engine.redaction import Redactor
from controlplane.kinds.registry import AnyProvider
from controlplane.kinds.signals import Stall
from controlplane.store.installation import identity
from controlplane.store.models import Resource

SECRET = ObjectType("v1", "Secret")
_METADATA_WE_SEND = ("name", "labels", "annotations", "finalizers", "ownerReferences")


@dataclass(frozen=True)
class Wanted:
    ref: ObjectRef
    manifest: Object
    digest: str
    step: str


def sensitive_paths(provider: AnyProvider, object_type: ObjectType) -> list[str]:
    return [
        path
        for owned in provider.owns
        if owned.group_kind == object_type.group_kind
        for path in owned.sensitive
    ]


def learn_secrets(redactor: Redactor, provider: AnyProvider, manifest: Object) -> None:
    object_type = ObjectType(str(manifest.get("apiVersion")), str(manifest.get("kind")))
    paths = sensitive_paths(provider, object_type) + (["data", "stringData"] if object_type == SECRET else [])
    for path in paths:
        redactor.learn(dig(manifest, *path.split(".")))


def prepare(
    rendered: Object, step: str, owner: Resource, provider: AnyProvider, discovery: Discovery
) -> Wanted:
    manifest = clone(rendered)
    name = dig(manifest, "metadata", "name")
    if not all(
        isinstance(part, str) and part for part in (manifest.get("apiVersion"), manifest.get("kind"), name)
    ):
        raise Stall("it rendered an object without apiVersion, kind or metadata.name")
    object_type = ObjectType(manifest["apiVersion"], manifest["kind"])
    if object_type.group_kind not in {owned.group_kind for owned in provider.owns}:
        raise Stall(f"it rendered {object_type}, which the provider does not list in `owns`")

    sent = manifest["metadata"]
    metadata = {key: sent[key] for key in _METADATA_WE_SEND if sent.get(key)}
    metadata["labels"] = metadata.get("labels", {}) | ownership.labels_for(owner)
    if discovery.route(object_type).namespaced:
        metadata["namespace"] = sent.get("namespace") or owner.namespace
        if not metadata["namespace"]:
            raise Stall(f"{object_type.kind} {name} needs a namespace")
    manifest["metadata"] = metadata
    manifest.pop("status", None)
    if object_type == SECRET:
        _fold_string_data(manifest)
    return Wanted(ObjectRef.of(manifest), manifest, identity().digest(manifest), step)


def _fold_string_data(secret: Object) -> None:
    """The server keeps a key that is dropped from `stringData`, but not one dropped from `data`."""
    for key, value in (secret.pop("stringData", None) or {}).items():
        if not isinstance(value, str):
            raise Stall(f"Secret {secret['metadata']['name']}: stringData.{key} must be text")
        secret["data"] = (secret.get("data") or {}) | {key: base64.b64encode(value.encode()).decode()}
