"""One resource's inventory during a pass. Only this module changes an item.

Claims and releases are stored at once, because other resources depend on them. Everything else is
stored when the pass ends.
"""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal
from uuid import UUID

import orjson
from django.db import transaction

from controlplane import db
from controlplane.apply.changes import Applied
from controlplane.clusters.errors import ClusterError
from controlplane.clusters.models import Cluster
from controlplane.clusters.references import ObjectRef
from controlplane.documents.values import Object
from controlplane.engine.inventory import contention, ownership
from controlplane.engine.inventory.coverage import Coverage
from controlplane.engine.inventory.observed import (
    Observed,
    failure_if_it_went_now,
    is_as_applied,
    matters,
    predicate_for,
    standing_of,
)
from controlplane.engine.models import InventoryItem
from controlplane.engine.writers import Writer
from controlplane.kinds.signals import Stall
from controlplane.queue import marking
from controlplane.queue.leases import Lease
from controlplane.store.models import Resource

_SAVED_FIELDS = (
    *("api_version", "step", "scope", "uid", "drift", "observed", "last_failure", "heals", "healed_at", "autoscaled"),
    *("applied_manifest", "applied_fingerprint", "applied_fields", "applied_entries", "criteria", "standing"),
)
_NEW_COLUMNS = [one.attname for one in InventoryItem._meta.concrete_fields if not one.primary_key]
_LISTED = ", ".join(f'"{column}"' for column in _NEW_COLUMNS)
# Ids keep the order given, for deletion to reverse. Rows go in by name, so that two claimants cannot deadlock.
_RESERVE = f"""
    INSERT INTO engine_inventoryitem (id, {_LISTED})
    SELECT * FROM (
        SELECT nextval('engine_inventoryitem_id_seq'), {_LISTED}
        FROM permit, jsonb_populate_recordset(NULL::engine_inventoryitem, %(rows)s::jsonb)
    ) AS numbered ORDER BY "group", kind, name, namespace
    ON CONFLICT DO NOTHING RETURNING id, "group", kind, namespace, name
"""
_TAKEN = """
    SELECT item.* FROM jsonb_array_elements(%(names)s::jsonb) AS asked, LATERAL (
        SELECT "group", kind, namespace, name FROM engine_inventoryitem
        WHERE cluster_id = %(cluster)s AND "group" = asked ->> 0 AND kind = asked ->> 1 AND namespace = asked ->> 2
          AND name = asked ->> 3 AND owner_id <> %(owner)s LIMIT 1) AS item
"""
_FORGET_UID = "UPDATE engine_inventoryitem SET uid = '', standing = 'stale' FROM permit WHERE id = %(id)s RETURNING id"
_STORED = """
    SELECT item.id, item.owner_id, item.observations, item.observed, item.last_failure, owner.group, owner.kind
    FROM engine_inventoryitem AS item JOIN store_resource AS owner ON owner.uid = item.owner_id
    WHERE item.id = ANY(%(ids)s)
"""
# How long one look at the fence covers the creations that were claimed with it.
FENCE_SECONDS = 0.25

Key = tuple[str, ...]
Fate = Literal["deleted", "left"]


def _values(item: InventoryItem) -> Object:
    return {name: getattr(item, name) for name in _SAVED_FIELDS}


@dataclass(frozen=True)
class Claim:
    """What a new row says from the start, since the pass may not live to say more."""

    step: str
    scope: str
    # Of an object that is being adopted.
    uid: str = ""
    is_stored: bool = False
    criteria: Object = field(default_factory=dict)


class NotOurs(Stall):
    """The object is someone else's."""

    def __init__(self, ref: ObjectRef, why: str, place: str = "") -> None:
        super().__init__(f"{ref} {why} ({place})" if place else f"{ref} {why}", "Conflict")
        self.why = why

    @property
    def is_adoptable(self) -> bool:
        return self.why == ownership.NOT_OURS


class Inventory:
    def __init__(self, owner: Resource, writer: Writer, items: Iterable[InventoryItem], coverage: Coverage) -> None:
        self._owner = owner
        self._writer = writer
        self._coverage = coverage
        self._items = {item.key: item for item in items}
        self._reserved: dict[Key, InventoryItem] = {}
        self._fates: dict[Key, Fate] = {}
        self._fenced_at = 0.0
        self._stored = {key: vars(item).copy() for key, item in self._items.items()}
        self._found = [(item, self._stored[key]) for key, item in self._items.items()]

    def items(self) -> list[InventoryItem]:
        """In the order in which they were claimed."""
        return list(self._items.values())

    def get(self, ref: ObjectRef) -> InventoryItem | None:
        return self._items.get(ref.key)

    def by_key(self, key: Key) -> InventoryItem | None:
        return self._items.get(key)

    def fate_of(self, ref: ObjectRef) -> Fate | None:
        """Of an object that this pass has removed. After a plan's dry run, it is still in the cluster."""
        return self._fates.get(ref.key)

    def is_as_applied(self, item: InventoryItem) -> bool:
        """Whether stored state alone shows that the object is as we left it."""
        return (
            self._writer.trusts_observed
            and self._coverage.is_live(item.cluster_id, item.type, item.namespace)
            and is_as_applied(item.observed, item.uid, item.applied_fingerprint, item.criteria)
        )

    def refuse_if_rivals(self, cluster: Cluster, ref: ObjectRef) -> None:
        rivals = InventoryItem.objects.filter(**_place(cluster, ref)).exclude(owner=self._owner)
        if owner := rivals.values_list("owner", flat=True).first():
            raise NotOurs(ref, ownership.owned_by(self._owner, owner))

    def reserve(self, cluster: Cluster, refs: Sequence[ObjectRef], claim: Claim) -> None:
        """Store claims ahead of their use, all in one statement with the fence. Those of rivals are passed over."""
        if not refs:
            return
        fields = {"owner_id": self._owner.pk, "remote": refs[0].cluster, **vars(claim)}
        items = [InventoryItem(**_place(cluster, ref), api_version=ref.type.api_version, **fields) for ref in refs]
        stored = self._writer.for_real(lambda lease: self._insert(lease, items), otherwise=None)
        if stored is None:
            asked = {"cluster": cluster.pk, "owner": self._owner.pk, "names": db.as_json([ref.key[1:] for ref in refs])}
            taken = set(db.query(_TAKEN, asked))
            stored = [item for item in items if item.key[1:] not in taken]
        self._reserved |= {item.key: item for item in stored}
        self._fenced_at = time.monotonic()

    def _insert(self, lease: Lease, items: Sequence[InventoryItem]) -> list[InventoryItem]:
        by_name = {item.key[1:]: item for item in items}
        rows = [db.values_of(item, _NEW_COLUMNS) for item in by_name.values()]
        inserted = []
        for key, *name in lease.run_if_permitted(_RESERVE, {"rows": db.as_json(rows)}):
            inserted.append(item := by_name[tuple(name)])
            item.pk = key
            if not item.is_stored:
                self._coverage.ensure(item.cluster_id, item.type)
        return inserted

    def claim(self, cluster: Cluster, ref: ObjectRef, claim: Claim) -> InventoryItem:
        """Make the object this resource's, under the fence for the write that follows."""
        if ref.key in self._reserved and time.monotonic() - self._fenced_at > FENCE_SECONDS:
            self._writer.fence()
            self._fenced_at = time.monotonic()
        for _ in range(3):
            if item := self._reserved.pop(ref.key, None):
                self._items[ref.key], self._stored[ref.key] = item, vars(item).copy()
                return item
            self.reserve(cluster, [ref], claim)
            if ref.key not in self._reserved:
                self.refuse_if_rivals(cluster, ref)
        raise ClusterError("its claim keeps changing hands")

    def expect_creation(self, item: InventoryItem) -> None:
        """Forget the old uid, so that after a crash the new object is known by its labels."""
        self._writer.for_real(lambda lease: lease.run_if_permitted(_FORGET_UID, {"id": item.pk}), otherwise=None)
        item.uid, item.observed = "", None
        self._stored[item.key] = self._stored[item.key] | {"uid": "", "standing": "stale"}

    def withdraw_creation(self, item: InventoryItem, former_uid: str | None) -> None:
        """The server refused, so a namesake that carries our labels is not of our making."""
        if former_uid is None:
            self.release(item)
        else:
            item.uid = former_uid

    def release(self, item: InventoryItem, fate: Fate | None = None) -> None:
        def delete(lease: Lease) -> None:
            with transaction.atomic():
                lease.hold()
                InventoryItem.objects.filter(pk=item.pk, owner=self._owner).delete()

        self._writer.for_real(delete, otherwise=None)
        del self._items[item.key]
        if fate:
            self._fates[item.key] = fate

    def transfer(self, item: InventoryItem, taker: Resource) -> bool:
        """False if the taker has gone meanwhile."""

        def update(lease: Lease) -> bool:
            with transaction.atomic():
                marking.lock([self._owner.pk, taker.pk])
                lease.permit_removal()
                if is_there := Resource.objects.filter(pk=taker.pk).exists():
                    InventoryItem.objects.filter(pk=item.pk, owner=self._owner).update(owner=taker)
                    marking.mark_due([taker.pk], marking.Trigger.TRANSFER)
            return is_there

        if is_done := self._writer.for_real(update, otherwise=True):
            del self._items[item.key]
            self._fates[item.key] = "left"
        return is_done

    def assign(self, item: InventoryItem, step: str, scope: str, criteria: Object) -> None:
        item.step, item.scope, item.criteria = step, scope, criteria

    def record_observed(self, item: InventoryItem, observed: Observed | None) -> None:
        """The caller has found the object, if there is one, to be ours."""
        item.observed = observed
        if observed:
            item.uid, item.last_failure = observed["uid"], failure_if_it_went_now(observed, item.last_failure)

    def record_applied(self, item: InventoryItem, ref: ObjectRef, applied: Applied) -> None:
        item.api_version, item.drift, item.autoscaled = ref.type.api_version, None, applied.autoscaled
        item.applied_manifest, item.applied_fingerprint = applied.manifest, applied.fingerprint
        item.applied_fields, item.applied_entries = applied.fields, list(applied.entries)

    def record_entries(self, item: InventoryItem, entries: Sequence[str]) -> None:
        item.applied_entries = list(entries)

    def record_drift(self, item: InventoryItem, drift: Object | None) -> None:
        item.drift = drift

    def record_heal(self, item: InventoryItem, drift: Object) -> None:
        item.heals, item.healed_at = contention.heals_after_one_more(item, drift)

    def forget_changes(self) -> None:
        """For a pass whose claims and releases were never stored."""
        for item, values in self._found:
            vars(item).update(values)
        self._items = {item.key: item for item, _ in self._found}
        self._stored = {item.key: values for item, values in self._found}
        self._reserved, self._fates = {}, {}

    def changed(self) -> list[InventoryItem]:
        for item in self._items.values():
            _update_standing(item)
        return [item for key, item in self._items.items() if vars(item) != self._stored[key]]


def _update_standing(item: InventoryItem) -> None:
    item.standing = standing_of(item.type, item.observed, item.uid, item.applied_fingerprint, item.criteria)


def save(items: Sequence[InventoryItem]) -> dict[UUID, set[str]]:
    """Store changes, under their owners' Work locks. Returns the scopes in which the watcher saw more than the pass.

    Versions cannot be ordered, so where the watcher wrote during the pass what it observed stands: that is
    either newer than ours, or the watcher has our write still to come.
    """
    changed, overtaken, rows = {item.pk: item for item in items}, dict[UUID, set[str]](), []
    for key, owner, count, text, failure, *owners_kind in db.query(_STORED, {"ids": list(changed)}) if items else []:
        item = changed[key]
        if owner != item.owner_id:
            continue
        if count != item.observations:
            observed = text and orjson.loads(text)
            if matters(item.observed, observed, predicate_for(owners_kind, item.type)):
                overtaken.setdefault(owner, set()).add(item.scope)
            item.observed, item.last_failure = observed, failure
            _update_standing(item)
        rows.append({"id": key, **_values(item)})
    db.update(InventoryItem, rows)
    return overtaken


def _place(cluster: Cluster, ref: ObjectRef) -> Object:
    kind = {"cluster_id": cluster.pk, "group": ref.type.group, "kind": ref.type.kind}
    return kind | {"namespace": ref.namespace, "name": ref.name}
