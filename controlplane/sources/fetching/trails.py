"""A result may be shared with a bundle only if it has the same access to every URL on the way to it."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from controlplane.sources.access import Access, AccessFor
from controlplane.sources.errors import SourceError
from controlplane.sources.fetching import cache


class Trail:
    """An `AccessFor` that notes what it was asked."""

    def __init__(self, access_for: AccessFor) -> None:
        self._access_for = access_for
        self.marks: dict[str, str] = {}

    def __call__(self, url: str) -> Access:
        # A query has no bearing on access, and may hold a signature.
        place = url.partition("?")[0]
        self.marks[place] = _mark(place, self._access_for)
        return self._access_for(url)


def is_open_to(marks: Mapping[str, str], access_for: AccessFor) -> bool:
    return all(_mark(url, access_for) == mark for url, mark in marks.items())


def _mark(url: str, access_for: AccessFor) -> str:
    try:
        return cache.identity(access_for(url))
    except SourceError as error:
        return str(error)


def kept(folder: Path, access_for: AccessFor, load: Callable[[AccessFor], bytes]) -> bytes:
    """Content that never changes: from the cache, or loaded into it."""
    file = folder / "content"

    def stored() -> bytes | None:
        with suppress(FileNotFoundError):
            marks, _, content = file.read_bytes().partition(b"\n")
            return content if is_open_to(json.loads(marks), access_for) else None
        return None

    with cache.using(folder):
        if (content := stored()) is not None:
            return content
        with cache.writing(folder):
            if (content := stored()) is None:
                content = load(trail := Trail(access_for))
                cache.store(file, json.dumps(trail.marks).encode() + b"\n" + content)
            return content
