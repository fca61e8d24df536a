"""An object's labels, annotations and finalizers, and what they tell of who would undo a change to it."""

from collections.abc import Iterator
from typing import Any

from controlplane.documents.values import Object, dig
from controlplane.documents.wording import listing
from controlplane.importing.originals import Key, Original, is_of_a_tool
from controlplane.kinds.embedded import LAST_APPLIED

_SERVERS_OWN = ("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink")
_TRACKING = "argocd.argoproj.io/tracking-id"
_INSTANCE = "app.kubernetes.io/instance"
_BOOKKEEPING = (
    LAST_APPLIED,
    _TRACKING,
    "argocd.argoproj.io/refresh",
    "argocd.argoproj.io/skip-reconcile",
    "reconcile.fluxcd.io/requestedAt",
    "reconcile.fluxcd.io/forceAt",
    "reconcile.fluxcd.io/resetAt",
)
_FLUX_PARENTS = {"Kustomization": "kustomize.toolkit.fluxcd.io", "HelmRelease": "helm.toolkit.fluxcd.io"}


def read_source_metadata(original: Original) -> None:
    original.metadata.skip(*_SERVERS_OWN, "labels", "finalizers", "ownerReferences")
    original.metadata.child("annotations").skip(*_BOOKKEEPING)


def carried_labels(original: Original) -> dict[str, str]:
    """Without those by which the old tool knows its own."""
    metadata = original.metadata
    read_source_metadata(original)
    metadata.refuse_if_set("deletionTimestamp", "it is being deleted, perhaps with all that it deployed")
    if any("finalizer.argocd.argoproj.io" in name for name in metadata.texts("finalizers")):
        metadata.note(
            "finalizers", "remove them before you delete the Application, or Argo CD deletes what it deployed"
        )
    labels = metadata.texts_by_name("labels")
    for parent in _parents(original, labels):
        metadata.note("", f"{parent} manages this object; stop that first, or it undoes your changes")
    if children := list(_children(original.content)):
        original.spec.note("", f"deploys {listing(children)}; take those out of its source before you resume it")
    return {key: value for key, value in labels.items() if not _is_a_mark(key)}


def _is_a_mark(label: str) -> bool:
    return label == _INSTANCE or label.partition("/")[0].endswith((".fluxcd.io", "argocd.argoproj.io"))


def _parents(original: Original, labels: dict[str, str]) -> Iterator[str]:
    for kind, group in _FLUX_PARENTS.items():
        parent = Key(kind, labels.get(f"{group}/namespace", ""), labels.get(f"{group}/name", ""))
        if parent.name and parent != original.key:
            yield str(parent)
    tracked = original.metadata.child("annotations").text(_TRACKING).partition(":")[0]
    if name := tracked or (original.key.kind == "Application" and labels.get(_INSTANCE)):
        yield f"Application {name}"
    yield from owners_of(original)


def owners_of(original: Original) -> list[str]:
    return [f"{one.get('kind')} {one.get('name')}" for one in _objects(original.metadata.any("ownerReferences"))]


def _children(content: Object) -> Iterator[str]:
    """The old tool's own objects among those that it applied: a bundle would bring them back to life."""
    applied = [
        (str(one.get("namespace")), str(one.get("name")), str(one.get("group")), str(one.get("kind")))
        for one in _objects(dig(content, "status", "resources"))
    ]
    entries = (str(one.get("id")).split("_") for one in _objects(dig(content, "status", "inventory", "entries")))
    for namespace, name, group, kind in [*applied, *(entry for entry in entries if len(entry) == 4)]:
        if is_of_a_tool(group, kind):
            yield str(Key(kind, namespace, name))


def _objects(value: Any) -> list[Object]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
