"""Rewrites who owns which fields, for the cases that an apply alone cannot settle.

The server removes a field when its only owner stops sending it. So a field that stands in our way is
handed to our field manager, and the next apply removes it; and on adoption the earlier owners step back.
"""

import re
from collections.abc import Collection, Sequence
from typing import Any

from controlplane.clusters.client import FIELD_MANAGER
from controlplane.documents.values import Object, clone, dig, merge_patch
from controlplane.engine import managed_fields, ownership
from controlplane.engine.managed_fields import FieldSet, member


def entries_for_adoption(live: Object, wanted: Object) -> list[Object] | None:
    """Without the managers that wrote our fields before us. What else they wrote stays, ownerless."""
    entries = clone(managed_fields.entries(live))
    kept = [
        entry
        for entry in entries
        if managed_fields.is_ours(entry) or entry.get("subresource") or not _overlaps(entry.get("fieldsV1", {}), wanted)
    ]
    if entries and len(kept) == len(entries):
        return None
    # With no entry at all, the server would invent a manager that owns everything.
    return _given_to_us(kept, live, {"f:metadata": {"f:labels": {f"f:{ownership.OWNER_LABEL}": {}}}})


def entries_clearing_the_way(
    live: Object, wanted: Object, causes: Sequence[tuple[str, str]], was_valid: bool
) -> list[Object] | None:
    """With what the server refuses beside our fields made ours; None if there is nothing of the kind.

    One case is a default that our change forbids, such as `rollingUpdate` under `Recreate`. The other, for
    a manifest that was valid before, is someone's field in the place of ours: change a Service's port from
    80 to 81, and the server sees our port removed and another of the same name added.
    """
    entries = clone(managed_fields.entries(live))
    taken: FieldSet = {}
    for path in _forbidden_paths(wanted, causes):
        if dig(live, *path) is not None:
            taken = merge_patch(taken, _field_set(path, dig(live, *path)))
            for entry in entries:
                entry["fieldsV1"] = merge_patch(entry.get("fieldsV1", {}), _removal(path, entry.get("fieldsV1", {})))
    fields = {re.sub(r"\[[^]]*]", "", field) for field, _ in causes if was_valid}
    places = fields | {field.rpartition(".")[0] for field in fields}
    for entry in entries:
        if not managed_fields.is_ours(entry) and not entry.get("subresource"):
            taken = merge_patch(taken, _extract(entry.get("fieldsV1", {}), live, wanted, "", places))
    return _given_to_us(entries, live, taken) if taken else None


def with_forbidden_fields_nulled(wanted: Object, causes: Sequence[tuple[str, str]]) -> Object:
    patch = clone(wanted)
    for *way, last in _forbidden_paths(wanted, causes):
        if isinstance(holder := dig(patch, *way), dict):
            holder[last] = None
    return patch


def _forbidden_paths(wanted: Object, causes: Sequence[tuple[str, str]]) -> list[list[str]]:
    paths = [field.split(".") for field, words in causes if "may not be specified" in words]
    return [path for path in paths if dig(wanted, *path) is None]


def _given_to_us(entries: list[Object], live: Object, fields: FieldSet) -> list[Object]:
    ours = next(filter(managed_fields.is_ours, entries), None)
    if ours is None:
        ours = {"manager": FIELD_MANAGER, "operation": "Apply", "apiVersion": live["apiVersion"]}
        entries.append(ours)
    ours |= {"fieldsType": "FieldsV1", "fieldsV1": merge_patch(ours.get("fieldsV1", {}), fields)}
    return entries


def _overlaps(fields: FieldSet, wanted: Any) -> bool:
    parts = ((member(wanted, key), below) for key, below in fields.items() if key != ".")
    return any(part is not None and (not below or _overlaps(below, part)) for part, below in parts)


def _field_set(path: Sequence[str], value: Any) -> FieldSet:
    if path:
        return {f"f:{path[0]}": _field_set(path[1:], value)}
    if not isinstance(value, dict):
        return {}
    return {".": {}, **{f"f:{key}": _field_set([], item) for key, item in value.items()}}


def _removal(path: Sequence[str], fields: FieldSet) -> Any:
    """The merge patch that takes the path out of a field set."""
    if not path:
        return None
    key = f"f:{path[0]}"
    return {key: _removal(path[1:], fields[key])} if key in fields else {}


def _extract(fields: FieldSet, live: Any, wanted: Any, path: str, places: Collection[str]) -> FieldSet:
    """Remove the intruders from another manager's field set, and return them."""
    taken: FieldSet = {}
    for key in [key for key in fields if key != "."]:
        theirs, ours = member(live, key), member(wanted, key)
        if ours is None:
            if path in places and _displaces(theirs, live, wanted):
                taken[key] = fields.pop(key)
            continue
        inner_path = f"{path}.{key[2:]}".removeprefix(".") if key[0] == "f" else path
        if below := _extract(fields[key], theirs, ours, inner_path, places):
            taken[key] = below
            if not fields[key]:
                del fields[key]
    return taken


def _displaces(theirs: Any, live: Any, wanted: Any) -> bool:
    if isinstance(wanted, dict) and isinstance(live, dict):
        return bool(wanted.keys() - live.keys())
    if isinstance(wanted, list) and isinstance(theirs, dict):
        return any(item.get("name") == theirs.get("name") for item in wanted)
    return False
