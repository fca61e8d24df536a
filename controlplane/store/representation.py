"""Resources as Kubernetes-shaped documents."""

from controlplane.documents.values import Object, timestamp
from controlplane.store.models import Resource, State
from controlplane.store.origins import is_sourced
from controlplane.store.rows import CLUSTER_PAUSED


def manifest(resource: Resource, with_spec: bool = True) -> Object:
    """What a person decides."""
    whole, provider = content(resource, with_spec), resource.provider
    if provider and is_sourced(provider.parent, whole["spec"]):
        whole["spec"] = {key: value for key, value in whole["spec"].items() if key != "objects"}
    return whole


def content(resource: Resource, with_spec: bool = True) -> Object:
    """What a revision keeps: the manifest, with the objects that its source gave."""
    metadata = {
        "name": resource.name,
        "namespace": resource.namespace,
        "labels": resource.labels,
        "annotations": resource.annotations,
        "finalizers": resource.finalizers,
    }
    return {
        "apiVersion": resource.api_version,
        "kind": resource.kind,
        "metadata": {key: value for key, value in metadata.items() if value},
        "spec": resource.spec if with_spec else {},
    }


def document(resource: Resource, with_spec: bool = True) -> Object:
    """The manifest with everything that the server adds."""
    whole = manifest(resource, with_spec)
    whole["metadata"] |= {
        "uid": str(resource.uid),
        "resourceVersion": str(resource.resource_version),
        "generation": resource.generation,
        "creationTimestamp": timestamp(resource.created_at),
    }
    if not resource.resource_version:
        # A dry run's creation has none.
        del whole["metadata"]["resourceVersion"]
    if resource.deleted_at:
        whole["metadata"]["deletionTimestamp"] = timestamp(resource.deleted_at)
    return whole | {"status": resource.status}


def summary(resource: Resource) -> str:
    """Its state in one sentence."""
    ready = resource.condition("Ready")
    if pause := resource.pause:
        end = f"at {timestamp(pause.until)}" if pause.until else "when it is resumed"
        return (
            f"Paused: {pause.reason}"
            if not resource.deleted_at
            else f"It was deleted, and goes {end}. Paused: {pause.reason}"
        )
    if resource.deleted_at and (held := resource.condition("Paused")).get("reason") == CLUSTER_PAUSED:
        return f"It was deleted, and goes when its cluster is resumed. {held['message']}"
    if resource.state == State.PAUSED:
        return str(resource.condition("Paused")["message"])
    if resource.state == State.TERMINATING and ready.get("observedGeneration") != resource.generation:
        return "Deletion is starting."
    if ready.get("observedGeneration") != resource.generation or resource.condition("Paused"):
        return "The latest change is yet to be applied."
    return str(ready.get("message", ""))
