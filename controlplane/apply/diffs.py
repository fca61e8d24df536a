"""What a write changes in an object, field by field, with no secret value in it."""

from collections.abc import Sequence
from typing import Any

from controlplane.apply import labels
from controlplane.apply.access import Digest
from controlplane.diffing import lines
from controlplane.diffing.shortening import LONGEST_VALUE, MOST_FIELDS
from controlplane.documents.redaction import MASK, Redactor
from controlplane.documents.values import Object, clone, differences, storable
from controlplane.kinds.embedded import secrets_within, slots_at

_OUR_LABELS = (labels.INSTALLATION_LABEL, labels.OWNER_LABEL)


def content_of(live: Object) -> Object:
    """Without status and what the server keeps about the object."""
    kept = ("labels", "annotations", "finalizers", "ownerReferences")
    metadata = {key: live["metadata"].get(key) for key in kept}
    return {key: value for key, value in live.items() if key not in ("status", "apiVersion")} | {"metadata": metadata}


def between(before: Object, after: Object, secret: Sequence[str], redactor: Redactor, digest: Digest) -> list[Object]:
    before, after = (_veiled(version, redactor, digest) for version in (before, after))
    # Tools keep copies of an object, secrets included, in its annotations.
    hidden = [*secret, "metadata.annotations"] if secret else []
    shown = []
    for change in differences(content_of(before), content_of(after)):
        field = change["field"]
        if not any(label in field for label in _OUR_LABELS):
            is_hidden = any(field == top or field.startswith((f"{top}.", f"{top}[")) for top in hidden)
            shown.append((field, change["from"], change["to"], is_hidden))
    rest = [{"field": f"… and {len(shown) - MOST_FIELDS} more fields", "from": None, "to": None}]
    return [
        _difference(field, _shown(redactor, old, is_hidden), _shown(redactor, new, is_hidden))
        for field, old, new, is_hidden in shown[:MOST_FIELDS]
    ] + (rest if len(shown) > MOST_FIELDS else [])


def _difference(field: str, old: Any, new: Any) -> Object:
    if isinstance(old, str) and isinstance(new, str):
        old, new = lines.abridged(old, new)
    old, new = (lines.clipped(one, LONGEST_VALUE) if isinstance(one, str) else one for one in (old, new))
    return {"field": field, "from": old, "to": new}


def _veiled(manifest: Object, redactor: Redactor, digest: Digest) -> Object:
    """Each value of a nested Secret, however short, as a digest that the redactor hides."""
    if not (paths := secrets_within(manifest)):
        return manifest
    copy = clone(manifest)
    for path, holder in slots_at(copy, paths):
        holder[str(path[-1])] = veil = digest(holder[str(path[-1])])
        redactor.learn(veil)
    return copy


def _shown(redactor: Redactor, value: Any, is_hidden: bool) -> Any:
    if value is None:
        return None
    if is_hidden or (type(value) in (int, float) and redactor.is_secret(value)):
        return MASK
    if isinstance(value, dict):
        return {key: _shown(redactor, item, False) for key, item in value.items()}
    if isinstance(value, list):
        return [_shown(redactor, item, False) for item in value]
    return storable(redactor.hide_whole(value)) if isinstance(value, str) else value
