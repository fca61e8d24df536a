"""Chart repositories over HTTP: an index.yaml, and the archives that it names."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from controlplane.documents.errors import UnreadableError
from controlplane.sources.access import AccessFor
from controlplane.sources.errors import Reason, SourceError
from controlplane.sources.fetching import cache, charts, limits, trails, web
from controlplane.sources.fetching.connections import Response
from controlplane.sources.fetching.index_entries import Entry, entries_of
from controlplane.sources.fetching.wording import shown, shown_url


def index_url(repository: str) -> str:
    return f"{repository.rstrip('/')}/index.yaml"


def refresh(repository: str, access_for: AccessFor) -> Path:
    """Brings the cached index up to date. Its file has a line of facts about it, and then its text."""
    url = index_url(repository)
    folder = cache.place(url, access_for(url), "index")
    with cache.using(folder):
        known = _facts(folder)
        conditions = known["conditions"] if known and trails.is_open_to(known["marks"], access_for) else {}
        trail = trails.Trail(access_for)
        response = web.request(url, trail, limits.MAX_INDEX_BYTES, headers={"Accept-Encoding": "gzip", **conditions})
        if response.status != 304 or not conditions:
            text = web.body_of(response, f"{shown_url(repository)} is not a chart repository: it has no index.yaml.")
            facts = {"digest": charts.digest_of(text), "conditions": _conditions(response), "marks": trail.marks}
            if facts != known:
                with cache.writing(folder):
                    cache.store(folder / "index", json.dumps(facts).encode() + b"\n" + text)
    return folder


def entries(folder: Path, repository: str, name: str, access_for: AccessFor) -> list[Entry]:
    """Of a refreshed index. One with other access behind a redirect may have replaced it since."""
    found = _entries(folder, repository, name, access_for)
    if found is None:
        found = _entries(refresh(repository, access_for), repository, name, access_for)
    if found is None:
        raise SourceError(Reason.FETCH_FAILED, f"The index of {shown_url(repository)} changed while it was read.")
    return found


def _entries(folder: Path, repository: str, name: str, access_for: AccessFor) -> list[Entry] | None:
    """They are parsed once for each change of the index."""
    file = folder / hashlib.sha256(ascii(name).encode()).hexdigest()
    with cache.using(folder), _opened(folder) as (facts, rest):
        if not trails.is_open_to(facts["marks"], access_for):
            return None
        with suppress(FileNotFoundError):
            digest, known = json.loads(file.read_bytes())
            if digest == facts["digest"]:
                return [Entry(*entry) for entry in known]
        try:
            found = entries_of(rest.read(), name)
        except UnreadableError as error:
            problem = f"{shown_url(index_url(repository))} is not a chart repository's index: {shown(str(error))}"
            raise SourceError(Reason.FETCH_FAILED, problem) from None
        with cache.writing(folder):
            cache.store(file, json.dumps([facts["digest"], found]).encode())
        return found


def archive(repository: str, entry: Entry, access_for: AccessFor) -> bytes:
    url = web.resolved(index_url(repository), entry.url)

    def load(access_for: AccessFor) -> bytes:
        content = web.body_of(web.request(url, access_for, limits.MAX_ARCHIVE_BYTES))
        return charts.verified(content, entry.digest, shown_url(url))

    place = cache.place(url, access_for(url), "archive", entry.digest or f"{entry.version} {entry.created}")
    return trails.kept(place, access_for, load)


@contextmanager
def _opened(folder: Path) -> Iterator[tuple[dict[str, Any], BinaryIO]]:
    with (folder / "index").open("rb") as file:
        yield json.loads(file.readline()), file


def _facts(folder: Path) -> dict[str, Any]:
    with suppress(FileNotFoundError), _opened(folder) as (facts, _):
        return facts
    return {}


def _conditions(response: Response) -> dict[str, str]:
    if tag := response.headers.get("ETag"):
        return {"If-None-Match": tag}
    modified = response.headers.get("Last-Modified")
    # It counts whole seconds, so an index from this very second may change unnoticed.
    return {"If-Modified-Since": modified} if modified and modified != response.headers.get("Date") else {}
