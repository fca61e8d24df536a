"""The cached commits of one repository: a bare, shallow clone, and a listing of each commit."""

import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass

from controlplane.sources.errors import Reason, SourceError
from controlplane.sources.fetching import cache, git, limits, trees
from controlplane.sources.fetching.git_failures import DamagedError, UnadvertisedError
from controlplane.sources.fetching.wording import shown, shown_url

_FETCH = ["fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head"]
_ALL_HISTORY = "--depth=2147483647"


@dataclass(frozen=True)
class Listing:
    author: str
    subject: str
    # As `git ls-tree` prints them.
    entries: str
    # The target of each symlink, by its blob's id.
    targets: dict[str, str]


class Clone:
    """As seen for one commit."""

    def __init__(self, remote: git.Remote, commit: str) -> None:
        self._remote = remote
        self._commit = commit
        self._format = "sha1" if len(commit) == 40 else "sha256"
        self._folder = cache.place(remote.url, remote.access, "git", self._format)
        # Written last, so it vouches for the commit's objects.
        self._listing = self._folder / "listings" / commit

    def listing(self) -> Listing:
        if not self._listing.exists() and self._is_overgrown():
            cache.discard(self._folder)
        with self._fetched():
            return Listing(**json.loads(self._listing.read_bytes()))

    def blobs(self, ids: Collection[str]) -> dict[str, bytes]:
        # The clone may have been discarded since it was listed.
        with self._fetched():
            return self._objects(ids)

    @contextmanager
    def _fetched(self) -> Iterator[None]:
        try:
            with cache.using(self._folder):
                self._ensure()
                yield
        except DamagedError:
            cache.discard(self._folder)
            raise

    def _is_overgrown(self) -> bool:
        """Starting again costs one commit's download, which is less than git's own collection of garbage."""
        packs = list(self._folder.glob("objects/pack/*.pack"))
        return len(packs) >= limits.MAX_CLONE_COMMITS or cache.size_of(self._folder) > limits.MAX_CLONE_BYTES

    def _ensure(self) -> None:
        if self._listing.exists():
            return
        with cache.writing(self._folder):
            if not self._listing.exists():
                self._prepare()
                self._tidy()
                try:
                    self._fetch()
                except SourceError:
                    self._tidy()
                    raise
                cache.store(self._listing, json.dumps(asdict(self._list())).encode())

    def _prepare(self) -> None:
        for name in ("objects", "refs", "listings"):
            (self._folder / name).mkdir(exist_ok=True)
        if not (self._folder / "HEAD").exists():
            config = f"[core]\nbare=true\nrepositoryFormatVersion=1\n[extensions]\nobjectFormat={self._format}\n"
            cache.store(self._folder / "config", config.encode())
            cache.store(self._folder / "HEAD", b"ref: refs/heads/none\n")

    def _tidy(self) -> None:
        """Removes what a fetch leaves behind if it fails or is killed."""
        for pattern in ("*.lock", "refs/**/*.lock", "objects/pack/tmp_*", "objects/pack/*.keep", "listings/tmp_*"):
            for file in self._folder.glob(pattern):
                file.unlink()

    def _fetch(self) -> None:
        # The ref tells the server what we have, so that the next fetch brings only the difference.
        try:
            self._fetch_refs(["--depth=1"], [f"+{self._commit}:refs/fetched/{self._commit}"])
        except UnadvertisedError:
            self._fetch_refs([_ALL_HISTORY, "--prune"], ["+refs/heads/*:refs/branches/*", "+refs/tags/*:refs/tags/*"])

    def _fetch_refs(self, options: Sequence[str], refs: Sequence[str]) -> None:
        self._remote.run(self._folder, [*_FETCH, *options], refs, limits.FETCH_SECONDS)

    def _list(self) -> Listing:
        commit = f"{self._commit}^{{commit}}"
        listed = git.run_locally(self._folder, ["ls-tree", "-r", "-t", "-l", "-z", commit])
        if listed is None:
            raise SourceError(Reason.NOT_FOUND, f"{shown_url(self._remote.url)} has no such commit.")
        entries = listed.decode(errors="surrogateescape")
        links = {
            entry.id
            for entry in trees.parsed(entries).values()
            if entry.is_link and entry.size <= limits.MAX_LINK_BYTES
        }
        found = self._objects([commit, *links])
        headers, _, message = found.pop(commit).decode(errors="replace").partition("\n\n")
        author = headers.partition("\nauthor ")[2].partition(" <")[0]
        subject = " ".join(message.strip().replace("\r", "").partition("\n\n")[0].split())
        targets = {link: target.decode(errors="surrogateescape") for link, target in found.items()}
        return Listing(shown(author), shown(subject), entries, targets)

    def _objects(self, names: Collection[str]) -> dict[str, bytes]:
        asked = "".join(f"{name}\n" for name in names).encode()
        output = git.run_locally(self._folder, ["cat-file", "--batch=%(objectsize)", "--buffer"], asked) or b""
        found, start = {}, 0
        for name in names:
            end = output.find(b"\n", start)
            if end < 0 or not output[start:end].isdigit():
                raise DamagedError
            size = int(output[start:end])
            found[name] = output[end + 1 : end + 1 + size]
            start = end + size + 2
        return found
