"""Writes what a watch sees of our children into the inventory, and marks their owners due."""

from django.db.models import F

from controlplane.clusters.following import Name
from controlplane.documents.values import Object
from controlplane.engine.models import InventoryItem
from controlplane.engine.sighting import matters, sighting_of
from controlplane.engine.watching.recorder import Recorder
from controlplane.kinds.registry import installed
from controlplane.store import queue
from controlplane.store.queue import Trigger


class ChildRecorder(Recorder):
    def _expected(self) -> set[Name]:
        return set(InventoryItem.objects.filter(**self._kind).values_list("namespace", "name"))

    def _record(self, objects: dict[Name, Object | None]) -> None:
        named = InventoryItem.objects.filter(
            **self._kind,
            name__in={name for _, name in objects},
            namespace__in={space for space, _ in objects},
        )
        rows = named.values_list("pk", "owner", "namespace", "name")
        owners = {pk: owner for pk, owner, namespace, name in rows if (namespace, name) in objects}
        if not owners:
            return
        sightings = {name: sighting_of(live) if live else None for name, live in objects.items()}
        items = InventoryItem.objects.filter(pk__in=owners).defer("applied_fields")
        with self._locking(set(owners.values())):
            due = set()
            for item in items.annotate(owner_group=F("owner__group"), owner_kind=F("owner__kind")):
                seen = sightings[item.namespace, item.name]
                if seen and seen == item.seen:
                    continue
                provider = installed().get(item.owner_group, item.owner_kind)
                owns = provider.owned(item.type) if provider else None
                if matters(item.seen, seen, owns.when if owns else None):
                    due.add(item.owner_id)
                if seen and seen["health"] != "Terminating":
                    item.last_failure = seen["message"] if seen["health"] == "Failed" else ""
                # Counted even for an object that is still absent: a running pass may have made it meanwhile.
                item.seen, item.sightings = seen, item.sightings + 1
                item.save(update_fields=["seen", "sightings", "last_failure"])
            queue.mark_due(due, Trigger.CHILD)
