"""The connection check."""

from controlplane.clusters.models import Reachability
from controlplane.db import release_connection
from controlplane.documents.values import Object
from controlplane.repositories.access import access_among
from controlplane.repositories.models import Repository
from controlplane.sources.errors import Reason, SourceError
from controlplane.sources.fetching.fetcher import Fetcher
from controlplane.store.errors import BadRequest

# A prefix that is no repository itself proves nothing about the credentials.
_HEALTH = {Reason.UNAUTHORIZED: Reachability.UNAUTHORIZED, Reason.NOT_FOUND: Reachability.UNKNOWN}


def check(repository: Repository, url: str = "") -> Object:
    """Connect now, to its own URL or to one below it."""
    url = url.strip() or repository.url
    if not repository.covers(url):
        raise BadRequest(f"The URL to check must lie under {repository.url}.")
    # None within its prefix may answer in its place, but a redirect or a registry's token service may need another.
    others = [other for other in Repository.objects.all() if not repository.covers(other.url)]
    fetcher = Fetcher(access_among([repository, *others], lambda _: True))
    release_connection()
    try:
        return {"url": url, "health": Reachability.REACHABLE.value, "reason": "", "message": fetcher.check(url)}
    except SourceError as error:
        health = _HEALTH.get(error.reason, Reachability.UNREACHABLE)
        return {"url": url, "health": health.value, "reason": error.reason.value, "message": str(error)}
