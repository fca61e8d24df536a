"""Whether an object may be deleted, by our annotation and by those of Helm, Argo CD and Flux."""

from collections.abc import Iterator
from dataclasses import dataclass

from controlplane.apply import quirks
from controlplane.apply.labels import PRUNE
from controlplane.clusters.references import ObjectRef, ObjectType
from controlplane.documents.values import Object, dig, field_path
from controlplane.engine.inventory.criteria import GENERATED
from controlplane.engine.models import InventoryItem
from controlplane.kinds.hooks import hook_of, idle_hook, wave_of
from controlplane.store.manifests import heads_in
from controlplane.store.models import Operation, Resource, Revision

_ARGO = "argocd.argoproj.io/sync-options"
_FLUX = "kustomize.toolkit.fluxcd.io/"
_KEEPING = [
    ("annotations", "helm.sh/resource-policy", "keep"),
    *(
        (section, f"{_FLUX}{key}", value)
        for section in ("annotations", "labels")
        for key, value in (("prune", "disabled"), ("reconcile", "disabled"), ("ssa", "ignore"))
    ),
]

_Name = tuple[str, ...]
# Before a hook's name, which a child may have too.
_HOOK = "hook"


@dataclass(frozen=True)
class Stated:
    """An object's last mention in the resource's manifests, whether or not that reached the cluster."""

    metadata: Object
    # The names of all objects in that revision.
    among: frozenset[_Name]


class PrunePolicy:
    """For one resource. It reads revisions, newest first, only as far back as it is asked."""

    def __init__(self, resource: Resource) -> None:
        self._resource = resource
        # Argo CD has one option for an object that left the source, and another for deleting the application.
        self._argo_option = "Delete" if resource.deleted_at else "Prune"
        self._unread = _revisions_of(resource)
        self._stated: dict[tuple[str, ...], Stated] = {}
        self._runs_hooks = bool(resource.provider and resource.provider.hooks)

    def any_mark(self, metadata: Object) -> str | None:
        """Against a deletion that is no pruning, such as a replacement or that of its namespace, each mark counts."""
        marks = (
            _argo_mark(metadata, option, value) for option in ("Prune", "Delete") for value in ("false", "confirm")
        )
        return self.mark_to_keep(metadata) or next(filter(None, marks), None)

    def mark_to_keep(self, metadata: Object) -> str | None:
        # Any value but "true" keeps, so that "False" or "no" cannot cost someone their data.
        if (choice := dig(metadata, "annotations", PRUNE)) not in (None, "true"):
            return f'it is annotated {PRUNE}: "{choice}"'
        for section, key, value in _KEEPING:
            if str(dig(metadata, section, key)).strip().lower() == value:
                return f"it is marked {key}: {value}"
        return _argo_mark(metadata, self._argo_option, "false")

    def reason_to_keep(self, item: InventoryItem, live: Object | None) -> str | None:
        """A change that has yet to reach the cluster counts where it saves the object. Without `live`, a forecast."""
        if item.is_hook and item.type.group_kind == quirks.DEFINITION.group_kind:
            return "a hook's CRD is never deleted"
        stated = self.stated(item)
        intended = stated.metadata if stated else {}
        actual = live["metadata"] if live else intended
        if mark := self.mark_to_keep(actual) or self.mark_to_keep(intended):
            return mark
        is_withdrawn = stated and field_path(["metadata", "annotations", PRUNE]) in item.applied_fields
        return reason_by_kind(item.type, intended if is_withdrawn else actual)

    def reason_to_confirm(self, item: InventoryItem, live: Object) -> str | None:
        stated = self.stated(item)
        versions = [live["metadata"], stated.metadata if stated else {}]
        return next(filter(None, (_argo_mark(one, self._argo_option, "confirm") for one in versions)), None)

    def wave_of(self, item: InventoryItem) -> int:
        stated = self.stated(item) if self._runs_hooks else None
        return wave_of({"metadata": stated.metadata}) if stated else 0

    def stated(self, item: InventoryItem) -> Stated | None:
        if GENERATED in item.criteria:
            return None
        name = (_HOOK, *name_of(item.ref)) if item.is_hook else name_of(item.ref)
        while name not in self._stated:
            if (revision := next(self._unread, None)) is None:
                return None
            found: dict[_Name, Object] = {}
            for api_version, kind, metadata, default in heads_in(revision):
                # Only the cluster knows whether a kind has namespaces, so each object counts with and without its own.
                namespaces = metadata.get("namespace") or default or self._resource.namespace or "default", ""
                for prefix in _prefixes_for({"metadata": metadata}):
                    for namespace in namespaces:
                        ref = ObjectRef(ObjectType(api_version, kind), namespace, metadata["name"])
                        found[*prefix, *name_of(ref)] = metadata
            among = frozenset(found)
            self._stated = {one: Stated(metadata, among) for one, metadata in found.items()} | self._stated
        return self._stated[name]

    def is_confirmed(self) -> bool:
        about = {"resource_uid": self._resource.pk, "generation": self._resource.generation}
        return Revision.objects.filter(**about, operation=Operation.CONFIRM).exists()


def name_of(ref: ObjectRef) -> _Name:
    return ref.key[1:]


def _prefixes_for(manifest: Object) -> list[_Name]:
    if not manifest["metadata"].get("name"):
        return []
    return [*([(_HOOK,)] if hook_of(manifest) else []), *([] if idle_hook(manifest) else [()])]


def _argo_mark(metadata: Object, option: str, value: str) -> str | None:
    mark, given = f"{option}={value}", str(dig(metadata, "annotations", _ARGO)).lower()
    return f"it is marked {_ARGO}: {mark}" if mark.lower() in map(str.strip, given.split(",")) else None


def reason_by_kind(object_type: ObjectType, metadata: Object) -> str | None:
    if object_type.group_kind in quirks.KEPT_KINDS and dig(metadata, "annotations", PRUNE) != "true":
        return f'a {object_type.kind} is deleted only if annotated {PRUNE}: "true"'
    return None


def _revisions_of(resource: Resource) -> Iterator[int]:
    if resource.provider and resource.provider.parent.takes_manifests:
        yield from Revision.objects.filter(resource_uid=resource.pk).order_by("-number").values_list("pk", flat=True)
