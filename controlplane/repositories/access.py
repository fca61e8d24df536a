"""Which registered repository a bundle gets for a URL."""

from collections.abc import Callable, Iterable
from functools import cache

from controlplane.repositories.models import Repository
from controlplane.sources.access import Access, AccessFor
from controlplane.sources.errors import Reason, SourceError
from controlplane.sources.fetching.wording import shown_url
from controlplane.sources.urls import locate_source

# A registry is reached over HTTPS.
_OPEN_SCHEMES = ("https", "oci")


def access_for(cluster: str, namespace: str) -> AccessFor:
    """Loads the repositories now, so the result needs no database. A ClusterBundle's namespace is ""."""
    return access_among(Repository.objects.all(), lambda repository: repository.admits(cluster, namespace))


def access_among(repositories: Iterable[Repository], admits: Callable[[Repository], bool]) -> AccessFor:
    ranked = sorted(repositories, key=_rank)
    opened = cache(_access_of)

    def find(url: str) -> Access:
        location = locate_source(url)
        covering = [repository for repository in ranked if repository.prefix.covers(location)]
        chosen = next(filter(admits, covering), None)
        passed_over = ""
        if covering and chosen is not covering[0]:
            passed_over = (
                f"The repository {covering[0]} covers this URL, but does not admit this cluster and namespace."
            )
        if chosen:
            return opened(chosen, passed_over)
        if location.scheme in _OPEN_SCHEMES:
            return Access(passed_over=passed_over)
        why = passed_over or "A superuser can register it as a repository."
        raise SourceError(Reason.NOT_ALLOWED, f"{shown_url(url)} is not HTTPS. {why}")

    return find


def _rank(repository: Repository) -> tuple[int, bool, bool, bool, str]:
    """The longest prefix first, and of equal ones the narrowest."""
    prefix = repository.prefix
    return -len(prefix.segments), not prefix.user, not repository.namespaces, not repository.clusters, repository.name


def _access_of(repository: Repository, passed_over: str) -> Access:
    secrets = repository.secrets
    return Access(
        repository=repository.name,
        username=repository.username,
        password=secrets.password,
        ssh_key=secrets.ssh_key,
        known_hosts=repository.known_hosts,
        certificate_authority=repository.certificate_authority,
        age_key=secrets.age_key,
        passed_over=passed_over,
    )
