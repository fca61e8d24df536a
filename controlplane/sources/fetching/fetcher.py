"""One look at the world."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import TypeVar

from controlplane.sources.access import AccessFor
from controlplane.sources.errors import Reason, SourceError
from controlplane.sources.fetching import checks, indexes, limits, refs, registries, versions, web
from controlplane.sources.fetching.answers import Answers
from controlplane.sources.fetching.charts import Chart
from controlplane.sources.fetching.clones import Clone
from controlplane.sources.fetching.git import Remote
from controlplane.sources.fetching.index_entries import Entry
from controlplane.sources.fetching.snapshots import Snapshot
from controlplane.sources.fetching.wording import shown, shown_url

T = TypeVar("T")


class Fetcher:
    """Asks each question once, and remembers failures too. Answers are shared only among equal credentials."""

    def __init__(self, access_for: AccessFor, answers: Answers | None = None) -> None:
        self.access_for = access_for
        self._answers = answers or Answers()

    def with_access(self, access_for: AccessFor) -> "Fetcher":
        """Another bundle's view of the same answers."""
        return Fetcher(access_for, self._answers)

    def commit(self, url: str, ref: str) -> str:
        self.access_for(url)
        return refs.commit_of(ref, url, partial(self._once, _refs, url))

    def snapshot(self, url: str, commit: str) -> Snapshot:
        if not refs.WHOLE_ID.fullmatch(commit):
            raise SourceError(Reason.NOT_FOUND, f"{shown(commit)} is not a whole commit id.")
        return self._once(_snapshot, url, commit.lower())

    def chart(self, repository: str, name: str, version: str) -> Chart:
        """Resolves a version or a range, without downloading the archive."""
        repository, version = repository.rstrip("/"), version.strip()
        if repository.startswith("oci://"):
            return self._in_registry(f"{repository}/{name}", version)
        if "sha256:" in version:
            raise SourceError(Reason.NOT_FOUND, "Only a chart in an OCI registry can be pinned to a digest.")
        entry = self._entry(repository, name, version)
        # An index may list charts that have moved to a registry.
        if entry.url.startswith("oci://"):
            path, _, last = entry.url.rpartition("/")
            base, _, tag = last.partition(":")
            return self._in_registry(f"{path}/{base}", tag or entry.version)
        return Chart(name, shown(entry.version), entry.digest, partial(self._once, indexes.archive, repository, entry))

    def download(self, url: str) -> bytes:
        return self._once(_download, url)

    def check(self, url: str) -> str:
        """A sentence about what answers at the URL."""
        return self._once(checks.check, url)

    def _entry(self, repository: str, name: str, version: str) -> Entry:
        entries = self._once(indexes.entries, self._once(indexes.refresh, repository), repository, name)
        if not entries:
            raise SourceError(Reason.NOT_FOUND, f"{shown_url(repository)} has no chart {shown(name)}.")
        chosen = versions.chosen((entry.version for entry in entries), version, name)
        return next(entry for entry in entries if entry.version == chosen)

    def _in_registry(self, url: str, constraint: str) -> Chart:
        version, digest = self._once(registries.resolve, url, constraint)
        return Chart(url.rpartition("/")[2], version, digest, partial(self._once, registries.archive, url, digest))

    def _once(self, ask: Callable[..., T], *arguments: Hashable) -> T:
        """`ask` takes an `AccessFor` after the arguments."""
        return self._answers.once((ask, arguments), self.access_for, partial(ask, *arguments))


def _refs(url: str, options: tuple[str, ...], patterns: tuple[str, ...], access_for: AccessFor) -> dict[str, str]:
    return Remote(url, access_for).refs(options, patterns)


def _snapshot(url: str, commit: str, access_for: AccessFor) -> Snapshot:
    return Snapshot(url, commit, Clone(Remote(url, access_for), commit))


def _download(url: str, access_for: AccessFor) -> bytes:
    return web.body_of(web.request(url, access_for, limits.MAX_FILE_BYTES))
