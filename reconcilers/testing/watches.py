"""Tells whether this process's watches have recorded all that the API server has."""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

from controlplane.clusters import following
from controlplane.clusters.client import ClusterClient
from controlplane.clusters.errors import ClusterError
from controlplane.clusters.following import Reflector
from controlplane.engine.models import InventoryItem, Watch, WatchedReference
from controlplane.engine.watching.upkeep import relying_on

_METADATA = "application/json;as=PartialObjectMetadataList;v=v1;g=meta.k8s.io"


def _followers() -> list[Reflector]:
    return list(following.running.copy())


def hurry() -> None:
    for reflector, loop in following.running.copy().items():
        if reflector.debounce:
            # Its loop may have just closed.
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(reflector.debounce.hurry)


def are_open() -> bool:
    """Apart from those that have a problem."""
    working = Watch.objects.filter(problem="")
    if working.exclude(pk__in=Watch.objects.live()).exists():
        return False
    for confined in working.exclude(namespaces=None):
        followed = {one.namespace for one in _followers() if one.type.group_kind == confined.type.group_kind}
        if relying_on(confined).exclude(namespace__in=followed).exists():
            return False
    return True


def have_caught_up(client: ClusterClient) -> bool:
    """`client` is not the engine's, so that a proxy in between neither sees nor disturbs the question."""
    if not are_open():
        return False
    seen = set(_versions_seen_by_passes())
    try:
        return all(one.is_failing or _has_caught_up(client, one, seen) for one in _followers())
    except ClusterError:
        # Its kind or version has gone, which the follower is about to find.
        return False


def _versions_seen_by_passes() -> Iterator[tuple[str, int]]:
    rows = list(InventoryItem.objects.values_list("kind", "observed"))
    for kind, by_name in WatchedReference.objects.values_list("kind", "observed"):
        rows += ((kind, observed) for observed in (by_name or {}).values())
    return ((kind, int(observed["resourceVersion"] or 0)) for kind, observed in rows if observed)


def _has_caught_up(client: ClusterClient, follower: Reflector, seen: set[tuple[str, int]]) -> bool:
    """Any write moves the server's version on, so the question is whether what the follower selects has changed."""
    if not (recorded := int(follower.version or 0)):
        return False
    selection = client.discovery.route_in_any_version(follower.type).path(follower.namespace), follower.selector
    latest, objects = _list(client, *selection)
    if any(version > recorded for version in objects):
        return False
    # An object that came and went since shows at neither end, and matters if a pass saw it.
    between = (version for kind, version in seen if kind == follower.type.kind and recorded < version < latest)
    return recorded == latest or all(_as_of(client, *selection, one) == objects for one in (recorded, *between))


@lru_cache
def _as_of(client: ClusterClient, path: str, selector: str, version: int) -> set[int]:
    return _list(client, path, selector, resourceVersion=str(version), resourceVersionMatch="Exact")[1]


def _list(client: ClusterClient, path: str, selector: str, **query: str) -> tuple[int, set[int]]:
    """The list's version, and those of its objects. In the sandbox they are etcd's revisions, so they have an order."""
    answer = client.transport.accepting(_METADATA).request("GET", path, {"labelSelector": selector, **query})
    objects = {int(item["metadata"]["resourceVersion"]) for item in answer["items"] or []}
    return int(answer["metadata"]["resourceVersion"]), objects
