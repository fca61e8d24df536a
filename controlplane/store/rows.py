"""Every change to a Resource row passes here, whether a person or the engine made it.

At the commit, a trigger gives the row its resourceVersion and adds it to the change feed.
"""

from collections import defaultdict
from collections.abc import Sequence

from django.utils import timezone

from controlplane import db
from controlplane.clusters.references import ObjectRef
from controlplane.documents.values import Object
from controlplane.store.models import Resource, State
from controlplane.store.origins import SOURCE_READY
from controlplane.store.targets import Target

_COLUMNS = [field.attname for field in Resource._meta.concrete_fields]
CLUSTER_PAUSED = "ClusterPaused"
_LOCK_MANY = """
    SELECT 1 FROM jsonb_to_recordset(%(names)s::jsonb)
        AS named(cluster text, "group" text, kind text, namespace text, name text)
    JOIN clusters_cluster AS cluster ON cluster.name = named.cluster
    JOIN store_resource AS one ON (one.cluster_id, one."group", one.kind, one.namespace, one.name)
        = (cluster.id, named."group", named.kind, named.namespace, named.name)
    ORDER BY cluster.name COLLATE "C", one."group" COLLATE "C", one.kind COLLATE "C", one.namespace, one.name
    FOR NO KEY UPDATE OF one
"""


def state_of(resource: Resource) -> State:
    ready = resource.condition("Ready")
    if resource.deleted_at:
        return State.TERMINATING
    if resource.pause or resource.condition("Paused").get("reason") == CLUSTER_PAUSED:
        return State.PAUSED
    if resource.status.get("observedGeneration") != resource.generation or resource.condition("Paused"):
        return State.RECONCILING
    if trouble := trouble_in(resource.status):
        return trouble[0]
    return {"True": State.READY, "False": State.RECONCILING}.get(ready.get("status", ""), State.UNKNOWN)


def trouble_in(status: Object) -> tuple[State, Object] | None:
    """Whether it is stalled or failing, with the condition that says why."""
    found = defaultdict[str, Object](dict, {one["type"]: one for one in status.get("conditions", [])})
    if found["Stalled"].get("status") == "True":
        return State.STALLED, found["Ready"]
    if found["Reconciling"].get("reason") == "Retrying":
        return State.FAILING, found["Ready"]
    return (State.FAILING, found[SOURCE_READY]) if found[SOURCE_READY].get("status") == "False" else None


def lock_named(target: Target) -> Resource | None:
    place = dict(zip(("group", "kind", "namespace", "name"), target.key, strict=True), cluster=target.cluster.pk)
    named = 'cluster_id = %(cluster)s AND "group" = %(group)s AND kind = %(kind)s AND namespace = %(namespace)s'
    for resource in db.fetch(Resource, f"{named} AND name = %(name)s FOR NO KEY UPDATE", place):
        resource.cluster = target.cluster
        return resource
    return None


def lock_with(owner: Resource, children: Sequence[ObjectRef]) -> None:
    """Those that exist, in the order in which any transaction takes many."""
    names = {(ref.cluster or owner.cluster.name, *ref.key[1:]) for ref in children}
    names.add((owner.cluster.name, *Target.of(owner).key))
    fields = ("cluster", "group", "kind", "namespace", "name")
    db.query(_LOCK_MANY, {"names": db.as_json([dict(zip(fields, name, strict=True)) for name in names])})


def insert(resource: Resource) -> bool:
    """False if the name is taken. Waits for a concurrent insert of that name to commit or not."""
    resource.state, resource.created_at = state_of(resource), timezone.now()
    return bool(db.insert(Resource, [db.values_of(resource, _COLUMNS)], "ON CONFLICT DO NOTHING RETURNING 1"))


def update(resources: Sequence[Resource], *fields: str) -> None:
    """The caller holds their locks."""
    update_each([(resource, fields) for resource in resources])


def update_each(changed: Sequence[tuple[Resource, Sequence[str]]]) -> None:
    """As `update`, with each one's own fields."""
    for resource, _ in changed:
        resource.state = state_of(resource)
    db.update(Resource, [db.values_of(resource, ("uid", "state", *fields)) for resource, fields in changed])


def remove(resource: Resource) -> None:
    """Takes its work and inventory with it. The caller holds its lock and its Work row's."""
    Resource.objects.filter(pk=resource.pk).only("pk").delete()
