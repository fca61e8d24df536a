"""One look at the world."""

from controlplane.sources.access import AccessFor
from controlplane.sources.errors import Reason, SourceError
from controlplane.sources.fetching import refs
from controlplane.sources.fetching.answers import Answers
from controlplane.sources.fetching.clones import Clone
from controlplane.sources.fetching.git import Remote
from controlplane.sources.fetching.snapshots import Snapshot
from controlplane.sources.fetching.wording import shown


class Fetcher:
    """Asks each question once, and remembers failures too. Answers are shared only among equal credentials."""

    def __init__(self, access_for: AccessFor, answers: Answers | None = None) -> None:
        self.access_for = access_for
        self._answers = answers or Answers()

    def with_access(self, access_for: AccessFor) -> "Fetcher":
        """Another bundle's view of the same answers."""
        return Fetcher(access_for, self._answers)

    def commit(self, url: str, ref: str) -> str:
        remote = Remote(url, self.access_for(url))

        def list_refs(options: tuple[str, ...], patterns: tuple[str, ...]) -> dict[str, str]:
            return self._answers.once((remote, options, patterns), lambda: remote.refs(options, patterns))

        return refs.commit_of(ref, url, list_refs)

    def snapshot(self, url: str, commit: str) -> Snapshot:
        remote = Remote(url, self.access_for(url))
        if not refs.WHOLE_ID.fullmatch(commit):
            raise SourceError(Reason.NOT_FOUND, f"{shown(commit)} is not a whole commit id.")
        commit = commit.lower()
        return self._answers.once((remote, commit), lambda: Snapshot(url, commit, Clone(remote, commit)))
