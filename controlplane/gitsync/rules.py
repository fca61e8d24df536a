"""What is refused when a GitSync is saved or rendered. Each document's own kind checks it when it is written."""

from collections.abc import Iterator

from controlplane.documents.objects import group_of
from controlplane.documents.values import Object
from controlplane.gitsync import contents
from controlplane.gitsync.schema import KIND, GitSyncSpec
from controlplane.kinds.context import Parent
from controlplane.kinds.embedded import check_objects
from controlplane.kinds.registry import installed
from controlplane.kinds.signals import FieldError
from controlplane.store.models import Resource

_NEEDS_CLUSTER = {
    "chart": "a chart gives Kubernetes objects; make it a bundle's source, and keep that bundle in the folder",
    "helm": "is for a chart, and a GitSync takes none",
    "substituteFrom": "reads from a cluster, and a GitSync belongs to none; use substitute",
}


def validate(sync: Parent[GitSyncSpec]) -> Iterator[FieldError]:
    if sync.spec.source is None:
        yield FieldError("spec.source", "is required", "FieldValueRequired")
    else:
        given = sync.spec.source.to_document()
        yield from (FieldError(f"spec.source.{key}", why) for key, why in _NEEDS_CLUSTER.items() if key in given)
    yield from list(check_objects(sync.spec.objects, "spec.objects")) or _check_documents(sync)


def _check_documents(sync: Parent[GitSyncSpec]) -> Iterator[FieldError]:
    seen = set()
    for index, document in enumerate(sync.spec.objects):
        ref = contents.ref_of(sync, document)
        if problem := _misplacement(sync.spec, document):
            yield FieldError(f"spec.objects[{index}].{problem[0]}", problem[1])
        elif ref.key in seen:
            yield FieldError(f"spec.objects[{index}].metadata.name", f"{ref} is there twice", "FieldValueDuplicate")
        seen.add(ref.key)


def _misplacement(spec: GitSyncSpec, document: Object) -> tuple[str, str] | None:
    name, named = document["kind"], document["metadata"].get("clusterName")
    if (provider := installed().get(group_of(document), name)) is None:
        kinds = ", ".join(one.parent.name for one in installed().all() if not one.parent.internal)
        advice = "Kubernetes objects go into a bundle, whose source can be a folder of their own"
        return "kind", f"{name} ({document['apiVersion']}) is none of our kinds, which are {kinds}. {advice}"
    if document["apiVersion"] != provider.parent.api_version:
        return "apiVersion", f"must be {provider.parent.api_version}"
    if provider.parent.internal:
        return "kind", f"a {name} belongs to the installation"
    if provider.parent.clusterless:
        return None
    if not spec.cluster:
        return "kind", f"a {name} belongs to a cluster. Set the GitSync's spec.cluster, or make it a Fleet's template"
    if named not in (None, "", spec.cluster):
        return "metadata.clusterName", f"this GitSync writes to the cluster {spec.cluster} alone"
    return None


def validate_update(old: Parent[GitSyncSpec], new: Parent[GitSyncSpec]) -> Iterator[FieldError]:
    former = old.spec.cluster
    held = Resource.objects.filter(owner__kind=KIND, owner__name=old.name, cluster__name=former)
    if former not in (None, new.spec.cluster) and held.exists():
        problem = f"cannot change while it has resources in {former}, which that would delete; make another GitSync"
        yield FieldError("spec.cluster", problem)
