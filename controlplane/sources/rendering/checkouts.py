"""The one way that a render reads a repository: decrypted, within limits, and with a note of each path."""

import posixpath
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from controlplane.documents.errors import UnreadableError
from controlplane.documents.reading import Document, read_documents
from controlplane.sources.errors import Reason, SourceError
from controlplane.sources.fetching.snapshots import Snapshot
from controlplane.sources.rendering import sops

MAX_FILES = 10_000
MAX_BYTES = 64 * 2**20
MAX_SECONDS = 300
KUSTOMIZATION_NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")


def failure(message: str) -> SourceError:
    return SourceError(Reason.RENDER_FAILED, message)


def past_limit(message: str) -> SourceError:
    return SourceError(Reason.LIMIT_EXCEEDED, message)


def joined(folder: str, path: str) -> str:
    """Empty for the repository's top. The path's leading .. stay, since the folder may be a symlink."""
    path = posixpath.normpath(path)
    return folder if path == "." else posixpath.join(folder, path)


def documents_in(name: str, content: bytes) -> list[Document]:
    with reading(name):
        return [Document(one.content, f"{name}, {one.place}") for one in read_documents(content)]


@contextmanager
def reading(name: str) -> Iterator[None]:
    try:
        yield
    except UnreadableError as error:
        problem = str(error)
        message = f"{name}{', ' if problem.startswith(('document ', 'line ')) else ': '}{problem}"
        raise (past_limit if "than the limit" in problem else failure)(message) from None


@dataclass
class Inputs:
    """What one render has read, from all its repositories."""

    secrets: set[str] = field(default_factory=set, repr=False)
    files: int = 0
    size: int = 0
    started: float = field(default_factory=time.monotonic)
    _plain: dict[tuple[str, bytes, str | None], bytes] = field(default_factory=dict, repr=False)

    def count(self, files: int, size: int) -> None:
        self.files += files
        self.size += size
        if self.files > MAX_FILES:
            raise past_limit(f"the source has more than the limit of {MAX_FILES:,} files and folders")
        if self.size > MAX_BYTES:
            raise past_limit(f"the source's files hold more than the limit of {MAX_BYTES // 2**20} MiB")
        if time.monotonic() - self.started > MAX_SECONDS:
            raise past_limit(f"reading the source's files took longer than the limit of {MAX_SECONDS} s")

    def decrypted(self, name: str, content: bytes, age_key: str | None) -> bytes:
        # Many bases may share one encrypted file, each by a path of its own.
        if (key := (name, content, age_key)) not in self._plain:
            self._plain[key], secrets = sops.decrypted(*key)
            self.secrets |= secrets
        return self._plain[key]


class Checkout:
    def __init__(self, snapshot: Snapshot, inputs: Inputs, age_key: str | None, prefix: str = "") -> None:
        self.snapshot = snapshot
        self.inputs = inputs
        self.age_key = age_key
        # What messages put before the paths of a remote base.
        self.prefix = prefix
        self.reads: set[str] = set()
        self._stored: dict[str, bytes] = {}

    def name_of(self, path: str) -> str:
        return self.prefix + posixpath.normpath(path)

    def has(self, path: str) -> bool:
        self.reads.add(path)
        return self.snapshot.is_file(path)

    def kustomization_in(self, folder: str) -> str | None:
        found = [path for name in KUSTOMIZATION_NAMES if self.has(path := joined(folder, name))]
        if len(found) > 1:
            raise failure(f"{' and '.join(map(self.name_of, found))} are in one folder; keep one of them")
        return found[0] if found else None

    def load(self, paths: Iterable[str]) -> None:
        """Many files at once cost about as much as one."""
        wanted = sorted(set(paths) - self._stored.keys())
        self.inputs.count(len(wanted), 0)
        if wanted:
            contents = self.snapshot.read_many(wanted)
            self.inputs.count(0, sum(map(len, contents.values())))
            self._stored |= contents
            self.reads.update(wanted)

    def stored(self, path: str) -> bytes:
        self.load([path])
        return self._stored[path]

    def read(self, path: str) -> bytes:
        return self.inputs.decrypted(self.name_of(path), self.stored(path), self.age_key)
