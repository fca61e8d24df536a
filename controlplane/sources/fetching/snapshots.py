"""The files of one commit. Paths are POSIX and relative to the top, which is "" or "."."""

import hashlib
import posixpath
import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

from controlplane.sources.errors import Reason, SourceError
from controlplane.sources.fetching import limits
from controlplane.sources.fetching.clones import Clone
from controlplane.sources.fetching.trees import Entry, Tree, joined
from controlplane.sources.fetching.wording import shown

_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_READ_AHEAD_BYTES = limits.MIB
_READ_AHEAD_FILES = 2_000
_REMEMBERED_BYTES = 16 * limits.MIB

# By its path, and whether it is a folder.
IsLeftOut = Callable[[str, bool], bool]


class Snapshot:
    def __init__(self, url: str, commit: str, clone: Clone) -> None:
        listing = clone.listing()
        self.url = url
        self.commit = commit
        self.author = listing.author
        self.subject = listing.subject
        self._clone = clone
        self._tree = Tree(listing.entries, listing.targets)
        self._remembered: dict[str, bytes] = {}
        self._reading = threading.Lock()

    def is_file(self, path: str) -> bool:
        entry = self._tree.find(path)
        return entry is not None and entry.is_file

    def is_folder(self, path: str) -> bool:
        entry = self._tree.find(path)
        return entry is not None and not entry.is_file

    def children(self, folder: str) -> list[str]:
        entry = self._tree.find(folder)
        if entry is None or entry.is_file:
            raise self._absent("folder", folder)
        return sorted(posixpath.basename(child.path) for child in self._tree.children(entry))

    def read(self, path: str) -> bytes:
        return self.read_many([path])[path]

    def read_many(self, paths: Iterable[str]) -> dict[str, bytes]:
        files = {}
        for path in paths:
            entry = self._tree.find(path)
            if entry is None or not entry.is_file:
                raise self._absent("file", path)
            files[path] = entry
        return self._contents(files)

    def export(self, paths: Iterable[str], into: Path, is_left_out: IsLeftOut = lambda path, is_folder: False) -> None:
        """Writes those files and folders at the same relative places, with copies in place of symlinks."""
        found: dict[str, Entry] = {}
        for path in paths:
            place = posixpath.normpath(path.lstrip("/"))
            if (top := self._tree.find(place)) is None:
                raise self._absent("file or folder", path)
            for inner, entry in self._expanded(place if place != "." else "", top, is_left_out):
                found[inner] = entry
                if len(found) > limits.MAX_USED_FILES:
                    raise limits.too_many(f"The path {shown(place)}", limits.MAX_USED_FILES, "files and folders")
        contents = self._contents({path: entry for path, entry in found.items() if entry.is_file})
        for path, entry in found.items():
            try:
                (into / path if not entry.is_file else (into / path).parent).mkdir(parents=True, exist_ok=True)
                if entry.is_file:
                    (into / path).write_bytes(contents[path])
            except OSError as error:
                raise SourceError(Reason.FETCH_FAILED, f"Could not write {shown(path)}: {error.strerror}.") from None

    def fingerprint(self, paths: Iterable[str]) -> str:
        """Changes when what the paths hold changes, also behind symlinks. An absent or unusable path counts too."""
        facts, waiting = set(), list(paths)
        seen: set[str] = set()
        while waiting:
            path = waiting.pop()
            try:
                entry = self._tree.find(path)
            except SourceError as error:
                facts.add((path, str(error)))
                continue
            facts.add((path, entry.id if entry else "absent"))
            if entry and entry.path not in seen:
                fresh = [inner for inner in self._tree.beneath(entry) if inner.path not in seen]
                seen.update(inner.path for inner in fresh)
                waiting += [inner.path for inner in fresh if inner.is_link]
        return hashlib.sha256(ascii(sorted(facts)).encode()).hexdigest()

    def _absent(self, kind: str, path: str) -> SourceError:
        return SourceError(Reason.NOT_FOUND, f"There is no {kind} {shown(path)} in commit {self.commit[:7]}.")

    def _expanded(self, place: str, top: Entry, is_left_out: IsLeftOut) -> Iterator[tuple[str, Entry]]:
        waiting: list[tuple[str, Entry, tuple[str, ...]]] = [(place, top, ())]
        while waiting:
            path, entry, above = waiting.pop()
            if entry.path in above:
                raise SourceError(Reason.RENDER_FAILED, f"The symlink at {shown(path)} is part of a loop.")
            yield path, entry
            for child in self._tree.children(entry):
                inner = joined(path, posixpath.basename(child.path))
                # A link that is left out by its name alone need not lead anywhere.
                if not (child.is_link and is_left_out(inner, False) and is_left_out(inner, True)):
                    target = self._tree.followed(child)
                    if not is_left_out(inner, not target.is_file):
                        waiting.append((inner, target, (*above, entry.path)))

    def _contents(self, files: dict[str, Entry]) -> dict[str, bytes]:
        for path, entry in files.items():
            if entry.size > limits.MAX_FILE_BYTES:
                raise limits.too_large(shown(path), limits.MAX_FILE_BYTES)
        if len(files) > limits.MAX_USED_FILES:
            raise limits.too_many("The source", limits.MAX_USED_FILES, "files")
        if sum(entry.size for entry in files.values()) > limits.MAX_USED_BYTES:
            raise limits.too_large("What the source reads", limits.MAX_USED_BYTES)
        blobs = self._blobs(files.values())
        for path, entry in files.items():
            if blobs[entry.id].startswith(_LFS_POINTER):
                problem = "is stored in Git LFS, which is not fetched. Commit the file itself."
                raise SourceError(Reason.RENDER_FAILED, f"{shown(path)} {problem}")
        return {path: blobs[entry.id] for path, entry in files.items()}

    def _blobs(self, files: Collection[Entry]) -> dict[str, bytes]:
        with self._reading:
            blobs = {entry.id: self._remembered[entry.id] for entry in files if entry.id in self._remembered}
            if missing := [entry for entry in files if entry.id not in blobs]:
                ahead = {entry.id for entry in self._neighbours(missing[0])} - self._remembered.keys()
                fresh = self._clone.blobs({entry.id for entry in missing} | ahead)
                blobs |= fresh
                self._remembered |= fresh
                if sum(map(len, self._remembered.values())) > _REMEMBERED_BYTES:
                    self._remembered = {}
            return blobs

    def _neighbours(self, file: Entry) -> list[Entry]:
        """The files of the widest small folder around it. They are wanted next, and starting git costs more."""
        neighbours: list[Entry] = []
        path = file.path
        while path and (folder := self._tree.find(path := posixpath.dirname(path))):
            wider, size = [], 0
            for entry in self._tree.beneath(folder):
                if entry.is_file:
                    wider.append(entry)
                    size += entry.size
                if size > _READ_AHEAD_BYTES or len(wider) > _READ_AHEAD_FILES:
                    return neighbours
            neighbours = wider
        return neighbours
