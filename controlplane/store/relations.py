"""Resources that need or own other resources: who must hear of a change, and cycles."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from uuid import UUID

from django.db.models import QuerySet

from controlplane import db
from controlplane.accounts.access import Access
from controlplane.db import query
from controlplane.kinds.declarations import Needs
from controlplane.kinds.registry import installed
from controlplane.kinds.signals import FieldError
from controlplane.store.authorisation import may_see
from controlplane.store.errors import Invalid
from controlplane.store.models import Dependency, Resource, describe

Key = tuple[str, str, str]
_GRAPH_LOCK = 0x6E656564


_NAMED = """jsonb_to_recordset(%(names)s::jsonb)
            AS named(cluster_id bigint, "group" text, kind text, namespace text, name text)"""
_SAME_NAME = "name = named.name AND namespace = named.namespace AND kind = named.kind AND cluster_id = named.cluster_id"


def _names(rows: Iterable[Resource | Dependency]) -> dict[str, str]:
    def group(kind: str) -> str:
        provider = installed().by_name(kind)
        return provider.parent.group if provider else ""

    keys = {(row.cluster_id, row.kind, row.namespace, row.name) for row in rows}
    fields = ("group", "cluster_id", "kind", "namespace", "name")
    return {"names": db.as_json([dict(zip(fields, (group(key[1]), *key), strict=True)) for key in keys])}


def record(changes: Sequence[tuple[Resource, Sequence[Needs]]]) -> None:
    if earlier := [resource.pk for resource, _ in changes if resource.revision > 1]:
        query("DELETE FROM store_dependency WHERE resource_id = ANY(%(ids)s)", {"ids": earlier})
    whose = (
        {"resource_id": row.pk, "cluster_id": row.cluster_id} | vars(need) for row, needs in changes for need in needs
    )
    db.insert(Dependency, list(whose))


def follow(resource: Resource, cluster_id: int, kind: str, namespace: str, name: str) -> None:
    """Hear of another resource's changes without needing it. Such a row names no field."""
    Dependency.objects.get_or_create(
        resource=resource,
        cluster_id=cluster_id,
        kind=kind,
        namespace=namespace,
        name=name,
        field="",
        provided=False,
    )


def needs_of(resources: Collection[UUID]) -> list[Dependency]:
    return db.fetch(Dependency, "resource_id = ANY(%(ids)s) AND field <> '' ORDER BY id", {"ids": list(resources)})


def dependents(resource: Resource) -> QuerySet[Dependency]:
    return Dependency.objects.filter(
        cluster=resource.cluster_id, kind=resource.kind, namespace=resource.namespace, name=resource.name
    )


def needed(dependencies: Sequence[Dependency]) -> dict[Key, Resource]:
    """Those that exist."""
    if not dependencies:
        return {}
    matching = f'SELECT uid FROM store_resource WHERE {_SAME_NAME} AND "group" = named.group'
    found = db.fetch(
        Resource, f"uid = ANY(ARRAY(SELECT ({matching}) FROM {_NAMED}))", _names(dependencies), ("spec", "memory")
    )
    return {(row.kind, row.namespace, row.name): row for row in found}


def followers(resources: Sequence[Resource]) -> set[UUID]:
    return waiting_for(resources) | {resource.owner_id for resource in resources if resource.owner_id}


def waiting_for(resources: Sequence[Resource]) -> set[UUID]:
    """Whatever needs them and, for those being deleted, what was provided for them."""
    if not resources:
        return set()
    waiting = f"SELECT unnest(ARRAY(SELECT resource_id FROM store_dependency WHERE {_SAME_NAME})) FROM {_NAMED}"
    found = {uid for (uid,) in query(waiting, _names(resources))}
    return found | provided_for([resource for resource in resources if resource.deleted_at])


def provided_for(resources: Sequence[Resource]) -> set[UUID]:
    needs = needs_of([resource.pk for resource in resources]) if resources else []
    return {row.pk for row in needed([need for need in needs if need.provided]).values()}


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
        for row in (
            Dependency.objects.filter(cluster=cluster_id, provided=False).exclude(field="").values_list(*columns)
        ):
            graph.setdefault(row[:3], {})[row[3:6]] = row[6]
        for resource in (resource for resource in resources if resource.cluster_id == cluster_id):
            start = (resource.kind, resource.namespace, resource.name)
            if cycle := next(_cycles(graph, start), None):
                route = " → ".join(
                    describe(*key) if may_see(access, resource.cluster.name, key) else "…" for key in cycle
                )
                cause = FieldError(graph[start][cycle[1]], f"makes a cycle: {route}")
                raise Invalid(str(resource), [cause], dict(zip(("kind", "namespace", "name"), start, strict=True)))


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
