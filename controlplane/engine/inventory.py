"""One resource's inventory during a pass.

Claims and releases are stored at once, because other resources depend on them. Everything else is
stored when the pass ends.
"""

from collections.abc import Iterable

from django.db import transaction

from controlplane.clusters.references import ObjectRef
from controlplane.documents.values import Object
from controlplane.engine.leases import Lease
from controlplane.engine.models import InventoryItem, Watch
from controlplane.engine.sighting import Sighting, matters, sighting_of
from controlplane.kinds.signals import Stall
from controlplane.store import wakeups
from controlplane.store.models import Resource

_SAVED_FIELDS = (
    "api_version",
    "step",
    "uid",
    "applied_manifest",
    "applied_fingerprint",
    "applied_fields",
    "drift",
    "seen",
)


def _values(item: InventoryItem) -> Object:
    return {field: getattr(item, field) for field in _SAVED_FIELDS}


class Inventory:
    def __init__(
        self, owner: Resource, lease: Lease, items: Iterable[InventoryItem], watched: set[tuple[str, str]]
    ) -> None:
        self._owner = owner
        self._lease = lease
        self._watched = watched
        self._items = {item.ref.key: item for item in items}
        self._stored = {item.pk: _values(item) for item in self._items.values()}

    def items(self) -> list[InventoryItem]:
        """In the order in which they were claimed."""
        return list(self._items.values())

    def get(self, ref: ObjectRef) -> InventoryItem | None:
        return self._items.get(ref.key)

    def is_as_applied(self, item: InventoryItem) -> bool:
        """Whether stored state alone shows that the object is as we left it."""
        return (
            not self._lease.is_deep
            and item.type.group_kind in self._watched
            and item.seen is not None
            and (item.seen["uid"], item.seen["fingerprint"]) == (item.uid, item.applied_fingerprint)
        )

    def see(self, item: InventoryItem, live: Object) -> Sighting:
        sighting = item.seen = sighting_of(live)
        return sighting

    def rival_for(self, ref: ObjectRef) -> Resource | None:
        place = self._place(ref) | {"namespace": ref.namespace, "name": ref.name}
        item = (
            InventoryItem.objects.select_related("owner").filter(**place).exclude(owner=self._owner).first()
        )
        return item.owner if item else None

    def claim(self, ref: ObjectRef, step: str, uid: str = "") -> InventoryItem:
        """Reserve the object for this resource, under the fence for the write that follows."""
        kind = self._place(ref) | {"api_version": ref.type.api_version}
        unwatched = ref.type.group_kind not in self._watched
        with transaction.atomic():
            self._lease.permit_write()
            item, _ = InventoryItem.objects.get_or_create(
                **self._place(ref),
                namespace=ref.namespace,
                name=ref.name,
                defaults=kind | {"owner": self._owner, "step": step, "uid": uid},
            )
            if item.owner_id != self._owner.pk:
                raise owned_by_rival(ref, item.owner)
            if unwatched:
                Watch.objects.bulk_create([Watch(**kind)], ignore_conflicts=True)
                transaction.on_commit(wakeups.wake_watchers)
        self._items[ref.key] = item
        self._stored[item.pk] = _values(item)
        return item

    def expect(self, item: InventoryItem, uid: str) -> None:
        """Record which object the next write is for: one to adopt, or with no uid, one yet to be made."""
        with transaction.atomic():
            self._lease.permit_write()
            InventoryItem.objects.filter(pk=item.pk).update(uid=uid)
        item.uid = self._stored[item.pk]["uid"] = uid

    def release(self, item: InventoryItem) -> None:
        with transaction.atomic():
            self._lease.hold()
            InventoryItem.objects.filter(pk=item.pk).delete()
        del self._items[item.ref.key]

    def changed(self) -> list[InventoryItem]:
        return [item for item in self._items.values() if _values(item) != self._stored[item.pk]]

    def save(self) -> bool:
        """Store the changes, under the lease's lock. True if the watcher saw something that the pass did not.

        Versions cannot be ordered, so where the watcher wrote during the pass its sighting stands: it is
        either newer than ours, or the watcher has our write still to come.
        """
        changed = self.changed()
        rows = InventoryItem.objects.filter(pk__in=[item.pk for item in changed])
        watchers = {pk: (count, seen) for pk, count, seen in rows.values_list("pk", "sightings", "seen")}
        overtaken = False
        for item in changed:
            count, seen = watchers[item.pk]
            if count != item.sightings:
                overtaken |= matters(item.seen, seen)
                item.seen = seen
            item.save(update_fields=_SAVED_FIELDS)
        return overtaken

    def _place(self, ref: ObjectRef) -> Object:
        return {"cluster_id": self._owner.cluster_id, "group": ref.type.group, "kind": ref.type.kind}


def owned_by_rival(ref: ObjectRef, rival: Resource) -> Stall:
    return Stall(f"{ref} is owned by {rival}", "Conflict")
