"""Heals drift that an apply alone cannot undo.

Change a Service's port from 80 to 81 and the server sees our port removed and someone else's added.
Applying ours again then fails, because both have one name. So the fields that took the place of ours
are handed to our field manager; since we do not send them, the next apply removes them.
"""

import re
from collections.abc import Collection
from typing import Any

from controlplane.clusters.client import FIELD_MANAGER
from controlplane.documents.values import Object, clone, merge_patch
from controlplane.engine import managed_fields
from controlplane.engine.managed_fields import FieldSet, member


def entries_with_intruders_taken(
    live: Object, wanted: Object, refused: Collection[str]
) -> list[Object] | None:
    """New managedFields for the object, or None if nothing beside the refused fields displaced ours."""
    fields = {re.sub(r"\[[^]]*]", "", field) for field in refused}
    places = fields | {field.rpartition(".")[0] for field in fields}
    entries = clone(managed_fields.entries(live))
    taken: FieldSet = {}
    for entry in entries:
        if not managed_fields.is_ours(entry) and not entry.get("subresource"):
            taken = merge_patch(taken, _extract(entry.get("fieldsV1", {}), live, wanted, "", places))
    if not taken:
        return None
    ours = next(filter(managed_fields.is_ours, entries), None)
    if ours is None:
        ours = {"manager": FIELD_MANAGER, "operation": "Apply", "apiVersion": live["apiVersion"]}
        entries.append(ours)
    ours |= {"fieldsType": "FieldsV1", "fieldsV1": merge_patch(ours.get("fieldsV1", {}), taken)}
    return entries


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
