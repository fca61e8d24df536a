"""Every change to a Resource row passes here, whether a person or the engine made it.

At the commit, a trigger gives the row its resourceVersion and adds it to the change feed.
"""

from collections.abc import Sequence

from django.utils import timezone

from controlplane import db
from controlplane.store.models import Resource, State
from controlplane.store.origins import SOURCE_READY
from controlplane.store.targets import Target

_COLUMNS = [field.attname for field in Resource._meta.concrete_fields]
CLUSTER_PAUSED = "ClusterPaused"


def state_of(resource: Resource) -> State:
    ready = resource.condition("Ready")
    if resource.pause or resource.condition("Paused").get("reason") == CLUSTER_PAUSED:
        return State.PAUSED
    if resource.deleted_at:
        return State.TERMINATING
    if resource.status.get("observedGeneration") != resource.generation or resource.condition("Paused"):
        return State.RECONCILING
    if resource.condition("Stalled").get("status") == "True":
        return State.STALLED
    if resource.condition("Reconciling").get("reason") == "Retrying":
        return State.FAILING
    if resource.condition(SOURCE_READY).get("status") == "False":
        return State.FAILING
    return {"True": State.READY, "False": State.RECONCILING}.get(ready.get("status", ""), State.UNKNOWN)


def lock_named(target: Target) -> Resource | None:
    place = dict(zip(("group", "kind", "namespace", "name"), target.key, strict=True), cluster=target.cluster.pk)
    named = 'cluster_id = %(cluster)s AND "group" = %(group)s AND kind = %(kind)s AND namespace = %(namespace)s'
    for resource in db.fetch(Resource, f"{named} AND name = %(name)s FOR NO KEY UPDATE", place):
        resource.cluster = target.cluster
        return resource
    return None


def insert(resource: Resource) -> bool:
    """False if the name is taken. Waits for a concurrent insert of that name to commit or not."""
    resource.state, resource.created_at = state_of(resource), timezone.now()
    return bool(db.insert(Resource, [db.values_of(resource, _COLUMNS)], "ON CONFLICT DO NOTHING RETURNING 1"))


def update(resources: Sequence[Resource], *fields: str) -> None:
    """The caller holds their locks."""
    for resource in resources:
        resource.state = state_of(resource)
    db.update(Resource, [db.values_of(resource, ("uid", "state", *fields)) for resource in resources])


def remove(resource: Resource) -> None:
    """Takes its work and inventory with it. The caller holds its lock and its Work row's."""
    Resource.objects.filter(pk=resource.pk).only("pk").delete()
