"""Watches exist for the kinds that the inventory holds, and for no others."""

from django.db.models import Exists, OuterRef

from controlplane.engine.models import InventoryItem, Watch


def match_watches_to_inventory() -> None:
    same_kind = {field: OuterRef(field) for field in ("cluster", "group", "kind")}
    Watch.objects.exclude(Exists(InventoryItem.objects.filter(**same_kind))).delete()
    # A pass may have claimed an object of that kind at the same moment.
    unwatched = InventoryItem.objects.exclude(Exists(Watch.objects.filter(**same_kind)))
    kinds = unwatched.values("cluster_id", "group", "kind", "api_version").distinct()
    Watch.objects.bulk_create([Watch(**kind) for kind in kinds], ignore_conflicts=True)
