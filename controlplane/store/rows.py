"""Every change to a Resource row passes here, whether a person or the engine made it.

At the commit, a trigger gives the row its resourceVersion and adds it to the change feed.
"""

from controlplane.store.models import Resource, State, Work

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
    return {"True": State.READY, "False": State.RECONCILING}.get(ready.get("status", ""), State.UNKNOWN)


def insert(resource: Resource) -> bool:
    """False if the name is taken. Waits for a concurrent insert of that name to commit or not."""
    resource.state = state_of(resource)
    Resource.objects.bulk_create([resource], ignore_conflicts=True)
    created_at = Resource.objects.filter(pk=resource.pk).values_list("created_at", flat=True).first()
    if created_at is None:
        return False
    resource.created_at = created_at
    Work.objects.create(resource=resource, cluster_id=resource.cluster_id)
    return True


def update(resource: Resource, *fields: str) -> None:
    """The caller holds the row's lock."""
    resource.state = state_of(resource)
    resource.save(update_fields=[*fields, "state"])


def remove(resource: Resource) -> None:
    """Takes its work and inventory with it. The caller holds its lock and its Work row's."""
    Resource.objects.filter(pk=resource.pk).only("pk").delete()
