"""Where a kustomization's reference leads: into its own repository, another one, or to a download."""

import contextlib
import posixpath
from dataclasses import dataclass, field

from controlplane.documents.errors import UnreadableError
from controlplane.documents.reading import read_documents
from controlplane.documents.values import Object
from controlplane.sources.errors import Reason, SourceError
from controlplane.sources.fetching.fetcher import Fetcher
from controlplane.sources.fetching.wording import shown, shown_url
from controlplane.sources.rendering import references, remotes
from controlplane.sources.rendering.checkouts import Checkout, Inputs, failure, joined, past_limit

MAX_REMOTES = 50
MAX_REMOTE_DEPTH = 5


@dataclass(frozen=True)
class Location:
    """A folder. A chart from a chart repository has no checkout around it."""

    checkout: Checkout | None
    path: str
    remote_depth: int = field(default=0, compare=False)

    @property
    def name(self) -> str:
        return self.checkout.name_of(self.path) if self.checkout else "source.kustomize"


@dataclass(frozen=True)
class File:
    name: str
    content: bytes = field(repr=False)


class Locator:
    def __init__(self, fetcher: Fetcher, inputs: Inputs) -> None:
        self._fetcher, self._inputs = fetcher, inputs
        self._checkouts: dict[tuple[str, str, str | None], Checkout] = {}
        self._remotes: set[str] = set()

    def load(self, folder: Location, kustomization: Object) -> None:
        """Reads its files in one go. What is wrong with a reference is said when its turn comes."""
        paths = []
        for reference in references.named_in(kustomization):
            with contextlib.suppress(SourceError):
                checkout, path = _inside(folder, reference)
                paths += [path] if checkout.snapshot.is_file(path) else []
        if folder.checkout:
            folder.checkout.load(paths)

    def file(self, folder: Location, reference: str) -> File:
        found = self._download(folder, reference) if remotes.is_http(reference) else _local(folder, reference)
        if isinstance(found, Location):
            raise failure(f"{found.name} is a folder, and must be a file")
        return found

    def file_or_folder(self, folder: Location, reference: str) -> File | Location:
        if not remotes.is_remote(reference) or _is_local_file(folder, reference):
            return _local(folder, reference)
        if remotes.is_surely_a_file(reference):
            return self._download(folder, reference)
        if remotes.is_surely_git(reference):
            return self._remote(folder, reference)
        # As kustomize does with a URL that could be either.
        try:
            file = self._download(folder, reference)
        except SourceError as error:
            if error.reason in (Reason.LIMIT_EXCEEDED, Reason.DECRYPTION_FAILED):
                raise
            return self._remote(folder, reference)
        return file if _holds_objects(file) else self._remote(folder, reference)

    def _key_for(self, folder: Location, url: str) -> str | None:
        """The URL's own, or a stranger's base could copy our ciphertext in. Nor may a stranger name our files."""
        key = self._fetcher.access_for(url).age_key
        if not key or folder.checkout is None or folder.checkout.age_key == key:
            return key
        is_ours = not folder.remote_depth and self._fetcher.access_for(folder.checkout.snapshot.url).repository
        return key if is_ours else None

    def _count(self, remote: str) -> None:
        self._remotes.add(remote)
        self._inputs.count(0, 0)
        if len(self._remotes) > MAX_REMOTES:
            raise past_limit(f"the source has more than the limit of {MAX_REMOTES} remote bases and files")

    def _download(self, folder: Location, url: str) -> File:
        self._count(url)
        name, content = shown_url(url), self._fetcher.download(url)
        self._inputs.count(1, len(content))
        return File(name, self._inputs.decrypted(name, content, self._key_for(folder, url)))

    def _remote(self, folder: Location, reference: str) -> File | Location:
        git = remotes.git_source(reference)
        self._remotes.discard(reference)  # It may have been tried as a file.
        self._count(f"{git.url} {git.ref}")
        if folder.remote_depth >= MAX_REMOTE_DEPTH:
            raise past_limit(f"remote bases are nested deeper than the limit of {MAX_REMOTE_DEPTH}")
        commit, age_key = self._fetcher.commit(git.url, git.ref), self._key_for(folder, git.url)
        if (key := (git.url, commit, age_key)) not in self._checkouts:
            snapshot = self._fetcher.snapshot(git.url, commit)
            self._checkouts[key] = Checkout(snapshot, self._inputs, age_key, f"{git.url}//")
        return _local(Location(self._checkouts[key], "", folder.remote_depth + 1), git.path)


def _inside(folder: Location, reference: str) -> tuple[Checkout, str]:
    if folder.checkout is None:
        raise failure(f"{shown_url(reference)} needs source.git to be found in")
    path = joined(folder.path, reference)
    # The snapshot refuses what climbs out with ../ or through a symlink.
    if posixpath.isabs(reference):
        raise SourceError(Reason.NOT_ALLOWED, f"{shown_url(reference)} is an absolute path; it must be relative")
    return folder.checkout, path


def _is_local_file(folder: Location, reference: str) -> bool:
    """Such as getty@tty1.yaml, which also reads as a login."""
    if "://" in reference or folder.checkout is None:
        return False
    return folder.checkout.has(joined(folder.path, reference))


def _local(folder: Location, reference: str) -> File | Location:
    checkout, path = _inside(folder, reference)
    if checkout.snapshot.is_folder(path):
        return Location(checkout, path, folder.remote_depth)
    if not checkout.has(path):
        raise SourceError(Reason.NOT_FOUND, f"{shown(checkout.name_of(path))} does not exist")
    return File(checkout.name_of(path), checkout.read(path))


def _holds_objects(file: File) -> bool:
    try:
        documents = read_documents(file.content)
    except UnreadableError:
        return False
    return bool(documents) and all("kind" in one.content for one in documents)
