"""Loads what a batch of passes needs, in a few queries."""

from collections import defaultdict
from collections.abc import Mapping
from uuid import UUID

from controlplane import db
from controlplane.clusters.models import Cluster
from controlplane.engine.inventory import references
from controlplane.engine.inventory.coverage import Coverage
from controlplane.engine.models import InventoryItem
from controlplane.engine.reconcile import dependencies, shortcuts
from controlplane.engine.worker.passes import Pass
from controlplane.queue.leases import Lease
from controlplane.store.models import Resource

_IN_SCOPES = "owner_id = %(owner)s AND scope = ANY(%(scopes)s) ORDER BY id"


def load(cluster_id: int, batch: list[Lease]) -> dict[UUID, tuple[Pass, str]]:
    """Each pass, with a label for the log."""
    leases = {lease.resource: lease for lease in batch}
    [cluster], coverage = db.fetch(Cluster, "id = %(id)s", {"id": cluster_id}), Coverage(cluster_id)
    passes, confined = dict[UUID, Pass](), dict[UUID, frozenset[str]]()
    if candidates := [uid for uid, lease in leases.items() if shortcuts.may_apply(lease)]:
        for resource in db.fetch(
            Resource, "uid = ANY(%(ids)s) AND last_pass IS NOT NULL", {"ids": candidates}, ("spec",)
        ):
            resource.cluster, lease = cluster, leases[resource.pk]
            if keys := shortcuts.keys_for(resource, lease):
                confined[resource.pk] = keys
            elif report := shortcuts.reassess(resource, coverage):
                passes[resource.pk] = Pass(resource, lease, coverage, reassessment=report)
    if rest := {uid: lease for uid, lease in leases.items() if uid not in passes}:
        passes |= _with_inventories(cluster, rest, coverage, confined)
    return {uid: (one, f"{cluster}: {one.resource}") for uid, one in passes.items()}


def _with_inventories(
    cluster: Cluster, leases: Mapping[UUID, Lease], coverage: Coverage, confined: Mapping[UUID, frozenset[str]]
) -> dict[UUID, Pass]:
    """The inventory comes before the resources, so that a transferred object never meets its new owner's old spec."""
    items = defaultdict(list)
    whole = [uid for uid in leases if uid not in confined]
    for item in db.fetch(InventoryItem, "owner_id = ANY(%(ids)s) ORDER BY id", {"ids": whole}) if whole else []:
        items[item.owner_id].append(item)
    for uid, keys in confined.items():
        items[uid] = db.fetch(InventoryItem, _IN_SCOPES, {"owner": uid, "scopes": list(keys)})
    resources = db.fetch(Resource, "uid = ANY(%(ids)s)", {"ids": list(leases)})
    read, needed, passes = references.load(resources), dependencies.needed_by(resources), dict[UUID, Pass]()
    for resource in resources:
        resource.cluster, uid = cluster, resource.pk
        if uid in confined and not shortcuts.keys_for(resource, leases[uid]):
            # It has changed since its keys were chosen.
            passes |= _with_inventories(cluster, {uid: leases[uid]}, coverage, {})
        else:
            passes[uid] = Pass(resource, leases[uid], coverage, items[uid], read[uid], needed[uid], confined.get(uid))
    return passes
