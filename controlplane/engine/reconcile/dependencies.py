"""Holds a resource's steps back until what it needs is Ready, and provides what the installation supplies."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any
from uuid import UUID

from controlplane import clock
from controlplane.documents.wording import listing
from controlplane.engine.reconcile.results import Outcome, Result
from controlplane.kinds.context import Parent
from controlplane.kinds.registry import installed
from controlplane.queue.marking import Trigger
from controlplane.store import relations
from controlplane.store.errors import AlreadyExists, NotFound
from controlplane.store.models import Dependency, Resource
from controlplane.store.revisions import ENGINE
from controlplane.store.targets import Target
from controlplane.store.writes import changes

Needed = Sequence[tuple[Dependency, Resource | None]]
# For so long, what the installation has provided may have had no pass yet.
_NEW = timedelta(seconds=5)


def needed_by(resources: Sequence[Resource]) -> Mapping[UUID, Needed]:
    """For resources of one cluster: what each needs, and that resource if it exists."""
    needy = [resource.pk for resource in resources if resource.provider and resource.provider.needs]
    needs = relations.needs_of(needy) if needy else []
    found = relations.needed(needs)
    needed: dict[UUID, list[tuple[Dependency, Resource | None]]] = {resource.pk: [] for resource in resources}
    for need in needs:
        needed[need.resource_id].append((need, found.get((need.kind, need.namespace, need.name))))
    return needed


def provide_ahead(resource: Resource, needed: Needed) -> bool:
    """Whether a first pass would find only that what the installation provides for it is about to have its own."""
    unready = [(dependency, other) for dependency, other in needed if not (other and other.is_ready)]
    has_more_to_say = resource.deleted_at or resource.is_held or resource.cluster.is_down
    if resource.status.get("observedGeneration") or has_more_to_say or not unready:
        return False
    if not all(dependency.provided and (other is None or _is_new(other)) for dependency, other in unready):
        return False
    return all(_provide(resource, dependency) for dependency, other in unready if other is None)


def _is_new(resource: Resource) -> bool:
    return not resource.status.get("observedGeneration") and clock.now() - resource.created_at < _NEW


def unmet(resource: Resource, needed: Needed) -> Result | None:
    """Providing is the installation's doing, so it goes on during the resource's pause."""
    reasons = []
    for dependency, other in needed:
        if other is None and dependency.provided:
            _provide(resource, dependency)
        if other is None:
            reasons.append(f"{dependency} does not exist{' yet' if dependency.provided else ''}")
        elif not other.is_ready:
            # Only the installation's own is quoted: another may be one that the reader cannot see.
            words = f": {other.condition('Ready').get('message')}" if dependency.provided else ""
            reasons.append(f"{dependency} is not Ready{words}")
    return Result(Outcome.WAITING, "DependencyNotReady", listing(reasons)) if reasons else None


def is_provided_for(resource: Resource, parent: Parent[Any]) -> bool:
    """From the spec, since in a plan the resource is not stored."""
    needs = resource.provider.needs(parent) if resource.provider and resource.provider.needs else []
    wanted = [Dependency(cluster_id=resource.cluster_id, **vars(need)) for need in needs if need.provided]
    return sum(row.is_ready for row in relations.needed(wanted).values()) == len(wanted)


def retire_if_unneeded(resource: Resource) -> None:
    if resource.is_provided and not resource.deleted_at and not relations.dependents(resource).exists():
        with suppress(NotFound), changes(ENGINE, message="Nothing needs it any more") as batch:
            batch.delete(Target.of(resource))


def _provide(resource: Resource, dependency: Dependency) -> bool:
    """False if its kind is not installed."""
    provider = installed().by_name(dependency.kind)
    if provider is None:
        return False
    kind = provider.parent
    document = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": dependency.name}}
    target = Target(resource.cluster, kind.group, kind.name, dependency.namespace, dependency.name)
    with suppress(AlreadyExists), changes(ENGINE, message=f"For {resource}") as batch:
        provided = batch.create(target, document).resource
        Resource.objects.filter(pk=provided.pk).update(is_provided=True)
        batch.mark(provided.pk, Trigger.NEEDED)
    return True
