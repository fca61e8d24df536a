"""An object that leaves one resource and joins another in the same transaction changes owner, and stays."""

from collections.abc import Sequence

from controlplane.engine.models import InventoryItem
from controlplane.store.admission import parent_of
from controlplane.store.models import Resource
from controlplane.store.queue import Trigger
from controlplane.store.writes import Changes

_Key = tuple[str, str, str, str]


def move_between(batch: Changes, saved: Sequence[Resource]) -> None:
    """Call it last: it locks the Work rows, which guard the inventory."""
    resources = [resource for resource in saved if resource.provider and resource.provider.declares]
    if len(resources) < 2 or not InventoryItem.objects.filter(owner__in=resources).exists():
        return
    declarers: dict[_Key, list[Resource]] = {}
    for resource in resources:
        for key in _declared(resource):
            declarers.setdefault(key, []).append(resource)
    batch.finish(also_lock={resource.pk for resource in resources})
    for item in InventoryItem.objects.filter(owner__in=resources, remote="").exclude(applied_manifest=""):
        candidates = declarers.get((item.group, item.kind, item.namespace, item.name), [])
        if candidates and item.owner_id not in [candidate.pk for candidate in candidates]:
            InventoryItem.objects.filter(pk=item.pk).update(owner=candidates[0])
            batch.mark(item.owner_id, Trigger.TRANSFER)
            batch.mark(candidates[0].pk, Trigger.TRANSFER)


def _declared(resource: Resource) -> set[_Key]:
    """Only the cluster knows which kinds have namespaces, so each object counts with and without its own."""
    provider = resource.provider
    assert provider
    assert provider.declares
    return {
        (*ref.type.group_kind, namespace, ref.name)
        for ref in provider.declares(parent_of(resource, provider))
        for namespace in (ref.namespace, "")
        if namespace == resource.namespace or not provider.is_confined
    }
