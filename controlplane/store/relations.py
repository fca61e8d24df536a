"""Resources that need or own other resources: who must hear of a change, and cycles."""

from collections.abc import Iterator, Mapping, Sequence
from uuid import UUID

from django.db.models import Q, QuerySet

from controlplane.accounts.access import Access
from controlplane.db import query
from controlplane.kinds.declarations import Needs
from controlplane.kinds.signals import FieldError
from controlplane.store.authorisation import may_see
from controlplane.store.errors import Invalid
from controlplane.store.models import Dependency, Resource, describe

Key = tuple[str, str, str]
_GRAPH_LOCK = 0x6E656564


def record(resource: Resource, needs: Sequence[Needs]) -> None:
    resource.dependencies.all().delete()
    rows = [Dependency(resource=resource, cluster_id=resource.cluster_id, **vars(need)) for need in needs]
    Dependency.objects.bulk_create(rows)


def dependents(resource: Resource) -> QuerySet[Dependency]:
    return Dependency.objects.filter(
        cluster=resource.cluster_id, kind=resource.kind, namespace=resource.namespace, name=resource.name
    )


def needed(dependencies: Sequence[Dependency]) -> dict[Key, Resource]:
    """Those that exist."""
    if not dependencies:
        return {}
    named = [Q(cluster=d.cluster_id, kind=d.kind, namespace=d.namespace, name=d.name) for d in dependencies]
    found = Resource.objects.filter(Q(*named, _connector=Q.OR)).defer("spec", "memory")
    return {(row.kind, row.namespace, row.name): row for row in found}


def followers(resource: Resource) -> set[UUID]:
    """Its owner, whatever needs it and, once it is being deleted, what was provided for it."""
    found = set(dependents(resource).values_list("resource_id", flat=True))
    if resource.deleted_at:
        found |= provided_for(resource)
    return found | ({resource.owner_id} if resource.owner_id else set())


def provided_for(resource: Resource) -> set[UUID]:
    return {row.pk for row in needed(list(resource.dependencies.filter(provided=True))).values()}


def refuse_cycles(resources: Sequence[Resource], access: Access) -> None:
    """Run last in a transaction and under one lock, so that two saves cannot each add half a cycle."""
    query("SELECT pg_advisory_xact_lock(%(key)s)", {"key": _GRAPH_LOCK})
    for cluster_id in {resource.cluster_id for resource in resources}:
        graph: dict[Key, dict[Key, str]] = {}
        columns = (
            "resource__kind",
            "resource__namespace",
            "resource__name",
            "kind",
            "namespace",
            "name",
            "field",
        )
        for row in Dependency.objects.filter(cluster=cluster_id, provided=False).values_list(*columns):
            graph.setdefault(row[:3], {})[row[3:6]] = row[6]
        for resource in (resource for resource in resources if resource.cluster_id == cluster_id):
            start = (resource.kind, resource.namespace, resource.name)
            if cycle := next(_cycles(graph, start), None):
                route = " → ".join(
                    describe(*key) if may_see(access, resource.cluster.name, key) else "…" for key in cycle
                )
                raise Invalid(str(resource), [FieldError(graph[start][cycle[1]], f"makes a cycle: {route}")])


def _cycles(graph: Mapping[Key, Mapping[Key, str]], start: Key) -> Iterator[list[Key]]:
    routes, seen = [[start]], {start}
    while routes:
        route = routes.pop()
        for following in graph.get(route[-1], {}):
            if following == start:
                yield [*route, start]
            elif following not in seen:
                seen.add(following)
                routes.append([*route, following])
