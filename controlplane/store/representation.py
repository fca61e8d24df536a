"""Resources as Kubernetes-shaped documents."""

from controlplane.documents.values import Object, timestamp
from controlplane.store.models import Resource


def manifest(resource: Resource) -> Object:
    """What a person decides: the part that a revision keeps."""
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
        "spec": resource.spec,
    }


def document(resource: Resource) -> Object:
    """The manifest with everything that the server adds."""
    whole = manifest(resource)
    whole["metadata"] |= {
        "uid": str(resource.uid),
        "resourceVersion": str(resource.resource_version),
        "generation": resource.generation,
        "creationTimestamp": timestamp(resource.created_at),
    }
    if resource.deleted_at:
        whole["metadata"]["deletionTimestamp"] = timestamp(resource.deleted_at)
    return whole | {"status": resource.status}
