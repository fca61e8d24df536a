"""A GitSync's documents: where each goes, and what of it is saved."""

from controlplane.apply.labels import PRUNE
from controlplane.clusters.references import ObjectRef, ObjectType
from controlplane.documents.objects import group_of
from controlplane.documents.values import Object, merge_patch
from controlplane.gitsync.schema import GROUP, KIND, GitSyncSpec, GitSyncStatus
from controlplane.kinds.context import Context, Parent
from controlplane.kinds.embedded import LAST_APPLIED
from controlplane.kinds.intents import Apply
from controlplane.kinds.registry import installed

GitSync = Context[GitSyncSpec, GitSyncStatus]

# What a document that was read from a server brings along, and the mark that pruning reads from our own history.
_NOT_SAVED = {"uid": None, "resourceVersion": None, "annotations": {LAST_APPLIED: None, PRUNE: None}}


def ref_of(sync: Parent[GitSyncSpec], document: Object) -> ObjectRef:
    provider, metadata = installed().get(group_of(document), document["kind"]), document["metadata"]
    # The resources of a plug-in that has gone keep their places.
    kind = provider.parent if provider else None
    namespace = "" if kind and not kind.namespaced else metadata.get("namespace") or "default"
    cluster = "" if kind and kind.clusterless else sync.spec.cluster or ""
    return ObjectRef(ObjectType(document["apiVersion"], document["kind"]), namespace, metadata["name"], cluster)


def declared(sync: Parent[GitSyncSpec]) -> list[ObjectRef]:
    return [ref_of(sync, document) for document in sync.spec.objects]


def manifest_of(document: Object, ref: ObjectRef) -> Object:
    return document | {"metadata": merge_patch(document["metadata"], _NOT_SAVED | {"namespace": ref.namespace or None})}


def resources(sync: GitSync) -> list[Apply]:
    intents, sync.status.left_out = [], None
    for document, ref in zip(sync.spec.objects, declared(sync), strict=True):
        if (ref.type.group_kind, ref.name) == ((GROUP, KIND), sync.name):
            sync.status.left_out = "Its own document is not applied, so that no commit can lock you out. Edit it here."
            sync.note(sync.status.left_out)
        else:
            intents.append(Apply(manifest_of(document, ref), cluster=ref.cluster))
    sync.status.resources = len(intents)
    return intents


def max_prune(sync: Parent[GitSyncSpec]) -> int | str:
    if sync.spec.allow_empty and not sync.spec.objects:
        return "100%"
    return "50%" if sync.spec.max_prune is None else sync.spec.max_prune


def reason_to_keep(sync: GitSync, live: Object) -> str | None:
    return "onDelete is Keep" if sync.deleting and sync.spec.on_delete == "Keep" else None
