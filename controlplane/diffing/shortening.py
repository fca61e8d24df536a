"""Keeps values and diffs to a size that can be stored and read."""

from collections.abc import Sequence
from typing import Any

import orjson

from controlplane.diffing.lines import LONGEST_WHOLE, abridged, clipped, text_of
from controlplane.documents.values import Object

MOST_FIELDS = 200
LONGEST_VALUE = 20_000
# Shared among the fields of one diff.
_ROOM = MOST_FIELDS * LONGEST_WHOLE


def shortened(diff: Sequence[Object]) -> list[Object]:
    """If there are too many fields, those that are removed come first, and a last one counts the rest."""
    if len(diff) > MOST_FIELDS:
        kept = sorted(diff, key=lambda change: change["to"] is not None)[: MOST_FIELDS - 1]
        diff = [*kept, {"field": f"… and {len(diff) - len(kept)} more fields", "from": None, "to": None}]
    return [_within(change, min(LONGEST_VALUE, _ROOM // len(diff))) for change in diff]


def _within(change: Object, room: int) -> Object:
    old, new = change["from"], change["to"]
    if old is None or new is None:
        return change | {"from": start_of(old, LONGEST_WHOLE), "to": start_of(new, LONGEST_WHOLE)}
    if max(_size(old), _size(new)) <= LONGEST_WHOLE:
        return change
    old, new = abridged(str(text_of(old)), str(text_of(new)))
    return change | {"from": clipped(old, room), "to": clipped(new, room)}


def start_of(value: Any, room: int) -> Any:
    """Cut before it is written, since writing megabytes of YAML takes seconds. A mapping's short fields come first."""
    if _size(value) <= room or not isinstance(value, str | list | dict):
        return value
    if isinstance(value, str):
        return f"{value[:room]}…"
    entries = sorted(value.items(), key=_size) if isinstance(value, dict) else list(enumerate(value))
    kept = {}
    for key, item in entries:
        if room <= 0:
            break
        kept[key], room = start_of(item, room), room - _size([key, item])
    return kept if isinstance(value, dict) else list(kept.values())


def _size(value: Any) -> int:
    return len(orjson.dumps(value))
