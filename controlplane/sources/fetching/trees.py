"""The paths of a commit, and where its symlinks lead."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from controlplane.sources.errors import Reason, SourceError
from controlplane.sources.fetching import limits
from controlplane.sources.fetching.wording import shown


class Entry(NamedTuple):
    # With no symlink in it.
    path: str
    mode: str
    id: str
    size: int

    @property
    def is_file(self) -> bool:
        return self.mode.startswith("100")

    @property
    def is_link(self) -> bool:
        return self.mode == "120000"

    @property
    def is_submodule(self) -> bool:
        return self.mode == "160000"


def parsed(listed: str) -> dict[str, Entry]:
    """From `git ls-tree -r -t -l -z`. The top has the path ""."""
    if listed.count("\0") > limits.MAX_PATHS:
        raise limits.too_many("The commit", limits.MAX_PATHS, "files and folders")
    entries = {"": Entry("", "040000", hashlib.sha256(listed.encode(errors="surrogateescape")).hexdigest(), 0)}
    for line in listed.split("\0")[:-1]:
        facts, _, path = line.partition("\t")
        mode, _, found, size = facts.split()
        entry = Entry(path, mode, found, int(size) if size.isdigit() else 0)
        parent, _, name = path.rpartition("/")
        # Git makes no such tree, but it transfers one.
        is_placed = parent in entries and entries[parent].mode == "040000" and not path.startswith("/")
        is_long = len(path) > limits.MAX_PATH_BYTES or path.count("/") > limits.MAX_DEPTH
        if name in ("", ".", "..") or path in entries or not is_placed or is_long:
            raise SourceError(Reason.RENDER_FAILED, f"The commit holds a path that cannot be used: {shown(path)}")
        entries[path] = entry
    if sum(entry.is_link for entry in entries.values()) > limits.MAX_LINKS:
        raise limits.too_many("The commit", limits.MAX_LINKS, "symlinks")
    return entries


def joined(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


class Tree:
    def __init__(self, listed: str, targets: Mapping[str, str]) -> None:
        self._entries = parsed(listed)
        self._targets = targets
        self._followed: dict[str, Entry | SourceError] = {}
        self._children: dict[str, list[Entry]] = defaultdict(list)
        for path, entry in self._entries.items():
            if path:
                self._children[path.rpartition("/")[0]].append(entry)

    def find(self, path: str) -> Entry | None:
        """The file, folder or submodule that the path leads to."""
        return self._walk("", path, ())

    def followed(self, entry: Entry, through: tuple[str, ...] = ()) -> Entry:
        if not entry.is_link:
            return entry
        if entry.path not in self._followed:
            try:
                self._followed[entry.path] = self._target_of(entry, through)
            except SourceError as error:
                self._followed[entry.path] = error
        if isinstance(found := self._followed[entry.path], SourceError):
            raise SourceError(found.reason, str(found))
        return found

    def children(self, folder: Entry) -> list[Entry]:
        _refuse_submodule(folder)
        return self._children.get(folder.path, [])

    def beneath(self, top: Entry) -> Iterator[Entry]:
        """With the top itself. It follows no symlink and enters no submodule."""
        waiting = [top]
        while waiting:
            yield (entry := waiting.pop())
            waiting += self._children.get(entry.path, [])

    def _target_of(self, entry: Entry, through: tuple[str, ...]) -> Entry:
        link, target = f"The symlink {shown(entry.path)}", self._targets.get(entry.id)
        if target is None:
            raise SourceError(Reason.RENDER_FAILED, f"{link} holds more than {limits.MAX_LINK_BYTES:,} bytes.")
        if entry.path in through or len(through) >= limits.MAX_LINK_HOPS:
            raise SourceError(Reason.RENDER_FAILED, f"{link} is part of a loop.")
        if target.startswith("/"):
            raise SourceError(Reason.NOT_ALLOWED, f"{link} leads out of the repository.")
        found = self._walk(entry.path.rpartition("/")[0], target, (*through, entry.path))
        if found is None:
            raise SourceError(Reason.NOT_FOUND, f"{link} leads to {shown(target)}, which is absent.")
        return found

    def _walk(self, start: str, path: str, through: tuple[str, ...]) -> Entry | None:
        at = self._entries[start]
        for name in path.split("/"):
            if name == "..":
                if not at.path:
                    what = f"The symlink {shown(through[-1])}" if through else f"The path {shown(path)}"
                    raise SourceError(Reason.NOT_ALLOWED, f"{what} leads out of the repository.")
                at = self._entries[at.path.rpartition("/")[0]]
            elif name not in ("", "."):
                _refuse_submodule(at)
                if (entry := self._entries.get(joined(at.path, name))) is None:
                    return None
                at = self.followed(entry, through)
        return at


def _refuse_submodule(entry: Entry) -> None:
    if entry.is_submodule:
        problem = "is a Git submodule, which is not fetched. Use its repository as a source, or commit its files."
        raise SourceError(Reason.RENDER_FAILED, f"{shown(entry.path)} {problem}")
