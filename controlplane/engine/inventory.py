"""One resource's inventory during a pass.

Claims and releases are stored at once, because other resources depend on them. Everything else is
stored when the pass ends. Without a lease, as in a plan, nothing is stored at all.
"""

from collections.abc import Iterable

from django.db import transaction

from controlplane.clusters.models import Cluster
from controlplane.clusters.references import ObjectRef
from controlplane.documents.values import Object
from controlplane.engine.leases import Lease
from controlplane.engine.models import InventoryItem
from controlplane.engine.sighting import Sighting, matters, sighting_of
from controlplane.engine.watching.coverage import Coverage
from controlplane.kinds.signals import Stall
from controlplane.store.models import Resource

_SAVED_FIELDS = (
    *("api_version", "step", "scope", "uid", "drift", "seen", "heals", "healed_at", "autoscaled"),
    *("applied_manifest", "applied_fingerprint", "applied_fields", "applied_entries"),
)


def _values(item: InventoryItem) -> Object:
    return {field: getattr(item, field) for field in _SAVED_FIELDS}


class Conflict(Stall):
    """The object is someone else's."""

    def __init__(self, ref: ObjectRef, why: str) -> None:
        super().__init__(f"{ref} {why}", "Conflict")
        self.why = why


class Inventory:
    def __init__(
        self, owner: Resource, lease: Lease | None, items: Iterable[InventoryItem], coverage: Coverage
    ) -> None:
        self._owner = owner
        self._lease = lease
        self._coverage = coverage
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
            self._lease is not None
            and not self._lease.is_deep
            and self._coverage.is_live(item.cluster_id, item.type)
            and item.seen is not None
            and (item.seen["uid"], item.seen["fingerprint"]) == (item.uid, item.applied_fingerprint)
        )

    def see(self, item: InventoryItem, live: Object) -> Sighting:
        sighting = item.seen = sighting_of(live)
        return sighting

    def refuse_if_rivals(self, cluster: Cluster, ref: ObjectRef) -> None:
        rivals = InventoryItem.objects.filter(**_place(cluster, ref)).exclude(owner=self._owner)
        if owner := rivals.values_list("owner", flat=True).first():
            rival = Resource.objects.only("kind", "namespace", "name").filter(pk=owner).first()
            raise Conflict(ref, f"is owned by {rival}")

    def claim(self, cluster: Cluster, ref: ObjectRef, uid: str = "") -> InventoryItem:
        """Reserve the object for this resource, under the fence for the write that follows."""
        fields = {
            "api_version": ref.type.api_version,
            "owner": self._owner,
            "remote": ref.cluster,
            "uid": uid,
        }
        if self._lease is None:
            self.refuse_if_rivals(cluster, ref)
            item = InventoryItem(**_place(cluster, ref), **fields)
        else:
            with transaction.atomic():
                self._lease.permit_write()
                item, _ = InventoryItem.objects.get_or_create(**_place(cluster, ref), defaults=fields)
                if item.owner_id != self._owner.pk:
                    raise Conflict(ref, f"is owned by {item.owner}")
                self._coverage.ensure(cluster.pk, ref.type)
        self._items[ref.key] = item
        self._stored[item.pk] = _values(item)
        return item

    def expect_creation(self, item: InventoryItem) -> None:
        """Forget the old uid, so that after a crash the new object is known by its labels."""
        if self._lease:
            with transaction.atomic():
                self._lease.permit_write()
                InventoryItem.objects.filter(pk=item.pk).update(uid="", last_failure="")
        item.uid = self._stored[item.pk]["uid"] = ""

    def withdraw_creation(self, item: InventoryItem, former_uid: str | None) -> None:
        """The server refused, so a namesake that carries our labels is not of our making."""
        if former_uid is None:
            self.release(item)
        else:
            item.uid = former_uid

    def release(self, item: InventoryItem) -> None:
        if self._lease:
            with transaction.atomic():
                self._lease.hold()
                InventoryItem.objects.filter(pk=item.pk, owner=self._owner).delete()
        del self._items[item.ref.key]

    def changed(self) -> list[InventoryItem]:
        return [item for item in self._items.values() if _values(item) != self._stored[item.pk]]

    def save(self) -> bool:
        """Store the changes, under the lease's lock. True if the watcher saw something that the pass did not.

        Versions cannot be ordered, so where the watcher wrote during the pass its sighting stands: it is
        either newer than ours, or the watcher has our write still to come.
        """
        changed = {item.pk: item for item in self.changed()}
        rows = InventoryItem.objects.filter(pk__in=changed, owner=self._owner)
        overtaken = False
        for pk, count, seen in rows.values_list("pk", "sightings", "seen"):
            item = changed[pk]
            if count != item.sightings:
                overtaken |= matters(item.seen, seen)
                item.seen = seen
            item.save(update_fields=_SAVED_FIELDS)
        return overtaken


def _place(cluster: Cluster, ref: ObjectRef) -> Object:
    kind = {"cluster_id": cluster.pk, "group": ref.type.group, "kind": ref.type.kind}
    return kind | {"namespace": ref.namespace, "name": ref.name}
