"""Which look a resource gets, and with whose access."""

from collections.abc import Callable, Sequence
from functools import cache

from controlplane.documents import withholding
from controlplane.engine.sources.looks import Look
from controlplane.engine.sources.pins import PinLook
from controlplane.engine.sources.withheld import WithholdingLook
from controlplane.repositories.access import access_among
from controlplane.repositories.models import Repository
from controlplane.sources.fetching.fetcher import Fetcher
from controlplane.store.models import Resource

AnyLook = Look | PinLook
# From a cluster and a namespace.
FetcherFor = Callable[[str, str], Fetcher]


def fetchers_among(repositories: Sequence[Repository]) -> FetcherFor:
    """They share their answers."""
    fetcher = Fetcher(access_among([], bool))

    @cache
    def fetcher_for(cluster: str, namespace: str) -> Fetcher:
        return fetcher.with_access(access_among(repositories, lambda one: one.admits(cluster, namespace)))

    return fetcher_for


def look_at(resource: Resource, fetcher_for: FetcherFor) -> AnyLook:
    if resource.provider and resource.provider.pins:
        return PinLook(resource, fetcher_for)
    look = WithholdingLook if withholding.is_on() else Look
    return look(resource, fetcher_for(resource.cluster.name, resource.namespace))
