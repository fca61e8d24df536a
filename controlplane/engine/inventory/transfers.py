"""An object that leaves one resource while another names it changes owner, and stays."""

from collections.abc import Sequence
from typing import Any

from django.db.models import Q

from controlplane.engine.models import InventoryItem
from controlplane.kinds.context import Parent
from controlplane.kinds.registry import AnyProvider, installed
from controlplane.queue.marking import Trigger
from controlplane.store.admission import parent_of
from controlplane.store.manifests import listing_any_of
from controlplane.store.models import Resource, State
from controlplane.store.writes import Changes

_Key = tuple[str, ...]


def move_between(batch: Changes, saved: Sequence[Resource]) -> None:
    """For resources that are saved together. Call it last: it locks the Work rows, which guard the inventory."""
    resources = [resource for resource in saved if resource.provider and resource.provider.declares]
    if len(resources) < 2 or not InventoryItem.objects.filter(owner__in=resources).exists():
        return
    declarers: dict[_Key, list[Resource]] = {}
    for resource in resources:
        for key in () if resource.deleted_at else _declared(resource):
            declarers.setdefault(key, []).append(resource)
    batch.finish(also_lock={resource.pk for resource in resources})
    for item in InventoryItem.objects.filter(owner__in=resources, remote="", is_stored=False).exclude(
        applied_manifest=""
    ):
        candidates = declarers.get(_key(item), [])
        if candidates and item.owner_id not in [candidate.pk for candidate in candidates]:
            InventoryItem.objects.filter(pk=item.pk).update(owner=candidates[0])
            batch.mark(item.owner_id, Trigger.TRANSFER)
            batch.mark(candidates[0].pk, Trigger.TRANSFER)


def possible_takers(giver: Resource, items: Sequence[InventoryItem]) -> list[Resource]:
    """One that names another's object cannot be Ready. It need not have had its first pass."""
    names_one = listing_any_of({item.name for item in items})
    kinds = Q(pk__in=[])
    for provider in (provider for provider in installed().all() if provider.declares):
        kind = Q(group=provider.parent.group, kind=provider.parent.name)
        kind &= Q(namespace__in={item.namespace for item in items}) if provider.is_confined else Q()
        kinds |= kind & names_one if provider.parent.takes_manifests else kind
    rows = giver.cluster.resources.filter(kinds, deleted_at=None).exclude(state=State.READY)
    return list(rows.exclude(pk=giver.pk).order_by("created_at"))


def may_name_unowned(resource: Resource) -> bool:
    """False if all that it names is known to be in an inventory, its own or another's."""
    if not (resource.provider and resource.provider.declares):
        return resource.provider is not None
    refs = list(resource.provider.declares(parent_of(resource, resource.provider)))
    items = InventoryItem.objects.filter(cluster=resource.cluster_id, name__in={ref.name for ref in refs})
    held = set(items.values_list("group", "kind", "namespace", "name"))
    return any(
        held.isdisjoint((*ref.type.group_kind, place, ref.name) for place in (ref.namespace, "")) for ref in refs
    )


def _key(item: InventoryItem) -> _Key:
    return item.group, item.kind, item.namespace, item.name


def _declared(resource: Resource) -> set[_Key]:
    assert resource.provider
    return declared_by(resource.provider, parent_of(resource, resource.provider))


def declared_by(provider: AnyProvider, parent: Parent[Any]) -> set[_Key]:
    """Only the cluster knows which kinds have namespaces, so each object counts with and without its own."""
    assert provider.declares
    return {
        (*ref.type.group_kind, namespace, ref.name)
        for ref in provider.declares(parent)
        for namespace in (ref.namespace, "")
        if namespace == parent.namespace or not provider.is_confined
    }
