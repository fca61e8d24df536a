"""Reads one chart's versions from an index.yaml, which may list thousands of others."""

import re
from typing import Any, NamedTuple

from controlplane.documents.errors import UnreadableError
from controlplane.documents.reading import read_object, text_of
from controlplane.documents.values import dig

_ENTRIES = re.compile(r"^entries:[ \t\r]*\n(?:[ \t\r]*+(?:#.*)?\n)*+(?=( +)\S)", re.MULTILINE)
_NEXT_SECTION = re.compile(r"\n[^\s#]")


class Entry(NamedTuple):
    version: str
    url: str
    digest: str
    created: str


def entries_of(index: bytes, name: str) -> list[Entry]:
    """Raises UnreadableError."""
    text = text_of(index)
    listed = _cut_out(text, name)
    if listed is None:
        whole = read_object(text)
        if not isinstance(whole.get("entries", ""), dict | None):
            raise UnreadableError("it lists no entries")
        listed = dig(whole, "entries", name)
    return [entry for item in listed if (entry := _entry(item))] if isinstance(listed, list) else []


def _cut_out(text: str, name: str) -> Any:
    """By indentation, as Helm and the servers write it. None for any other layout, such as JSON or aliases."""
    section = _ENTRIES.search(text)
    if section is None:
        return None
    after = _NEXT_SECTION.search(text, section.end())
    end, indent = after.start() + 1 if after else len(text), section[1]
    key = re.compile(rf"""\n{indent}(["']?){re.escape(name)}\1 *:\s""").search(text, section.end() - 1, end)
    if key is None:
        return None if text[section.end() + len(indent)] in "{?" else []
    following = re.compile(rf"\n{indent}(?!-\s)[^\s#]").search(text, key.end() - 1, end)
    try:
        return next(iter(read_object(text[key.start() : following.start() + 1 if following else end]).values()))
    except UnreadableError:
        return None


def _entry(item: Any) -> Entry | None:
    """Like Helm, it passes over one that is not valid."""
    if not isinstance(item, dict) or item.get("removed") or not isinstance(item.get("version"), str | int | float):
        return None
    urls = item.get("urls")
    if not (isinstance(urls, list) and urls and isinstance(urls[0], str)):
        return None
    digest = re.fullmatch(r"(?:sha256:)?([0-9a-f]{64})", str(item.get("digest")).lower())
    return Entry(str(item["version"]), urls[0], f"sha256:{digest[1]}" if digest else "", str(item.get("created", "")))
