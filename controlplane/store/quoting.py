"""Strings of rendered objects that quote a secret value, as a ConfigMap with a database's URL does."""

from collections.abc import Callable, Iterator
from typing import Any

from controlplane.documents.redaction import NAMING_KEYS
from controlplane.documents.values import Object, canonical, dig
from controlplane.kinds.declarations import ValuePath

# A string's path, and the object or list that holds it under the path's last part.
Place = tuple[ValuePath, Any]
# The engine reads names from stored objects, and annotations have a rule of their own.
_LEFT_OPEN = {*NAMING_KEYS, "generateName", "annotations"}


def strings_where(holds: Callable[[str], bool], document: Object) -> Iterator[Place]:
    """Among `spec.objects`. `holds` must also be true of the JSON of an object with such a string."""
    objects = dig(document, "spec", "objects")
    for index, manifest in enumerate(objects if isinstance(objects, list) else []):
        if isinstance(manifest, dict) and holds(canonical(manifest).decode()):
            yield from _within(holds, manifest, ("spec", "objects", index))


def _within(holds: Callable[[str], bool], holder: Any, path: ValuePath) -> Iterator[Place]:
    # A ConfigMap's keys are anybody's choice, and name nothing.
    left_open = () if path[3:] == ("data",) else _LEFT_OPEN
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        if isinstance(value, dict | list) and key != "annotations":
            yield from _within(holds, value, (*path, key))
        elif isinstance(value, str) and key not in left_open and holds(value):
            yield (*path, key), holder
