"""Which object an intent names, and whether its resource may reach that far."""

from dataclasses import replace

from controlplane.clusters.references import ObjectRef, ObjectType
from controlplane.kinds.embedded import LONGEST_NAME
from controlplane.kinds.hooks import name_of
from controlplane.kinds.intents import Apply
from controlplane.kinds.registry import AnyProvider
from controlplane.kinds.signals import Stall
from controlplane.store.models import Resource


def named_by(intent: Apply, owner: Resource) -> ObjectRef:
    """Before the cluster has said whether the kind has namespaces."""
    manifest = intent.manifest
    api_version, kind, name = manifest.get("apiVersion"), manifest.get("kind"), name_of(manifest)
    if not (isinstance(api_version, str) and isinstance(kind, str) and isinstance(name, str)) or "" in (
        api_version,
        kind,
        name,
    ):
        raise Stall("it rendered an object without apiVersion, kind or metadata.name")
    namespace = manifest["metadata"].get("namespace") or owner.namespace
    parts = api_version, kind, name, namespace
    if not (isinstance(namespace, str) and max(map(len, parts)) <= LONGEST_NAME and "".join(parts).isprintable()):
        raise Stall(
            f"it rendered an object whose kind, namespace or name is not text of up to {LONGEST_NAME} characters"
        )
    cluster = "" if intent.cluster == owner.cluster.name else intent.cluster
    return ObjectRef(ObjectType(api_version, kind), namespace, name, cluster)


def place(ref: ObjectRef, namespaced: bool, owner: Resource, provider: AnyProvider) -> ObjectRef:
    """The reference with its true namespace, if the resource may reach that far."""
    if not namespaced:
        ref = replace(ref, namespace="")
    elif not ref.namespace:
        raise Stall(f"{ref} needs a namespace")
    if provider.is_confined and (ref.cluster or ref.namespace != owner.namespace):
        outside = f"{ref} lies outside the namespace {owner.namespace}, and a {owner.kind} stays inside its own."
        raise Stall(f"{outside} {provider.when_forbidden}".strip(), "OutsideNamespace")
    return ref
