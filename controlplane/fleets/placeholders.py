"""`${cluster.name}` and `${cluster.labels.KEY}` in a template's text. Any other `${…}` is the template's own."""

import re
from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher
from typing import Any

import orjson

from controlplane.documents import names
from controlplane.documents.values import Object
from controlplane.kinds.declarations import ValuePath

_LABELS = "cluster.labels."
# No label's key holds a character that JSON escapes, and no value either, so this works on serialised text.
# Each begins with a fixed character, which lets a search skip ahead.
_PLACEHOLDER = re.compile(r'\$(\$?)\{(cluster\.[^{}"\\]{0,400})\}')
_LOOK_ALIKE = re.compile(r"\$(?<!\$\$)\{(\s*([A-Za-z]{5,10})\.[^{}]{0,400})\}")


class MissingLabel(LookupError):
    pass


def filled(template: Object, cluster: str, labels: Mapping[str, str]) -> Object:
    """The same object if it holds none. `$${cluster.name}` gives `${cluster.name}`."""

    def value(match: re.Match[str]) -> str:
        if match[1]:
            return match[0][1:]
        if match[2] == "cluster.name":
            return cluster
        if (key := match[2].removeprefix(_LABELS)) not in labels:
            raise MissingLabel(f"the cluster has no label {key}")
        return labels[key]

    text, count = _PLACEHOLDER.subn(value, orjson.dumps(template).decode())
    result: Object = orjson.loads(text) if count else template
    return result


def labels_in(template: Object) -> set[str]:
    found = _PLACEHOLDER.findall(orjson.dumps(template).decode())
    return {name.removeprefix(_LABELS) for escape, name in found if not escape and name.startswith(_LABELS)}


def places_in(value: Any, path: ValuePath = ()) -> Iterator[tuple[ValuePath, str]]:
    """Each key and string that may hold one."""
    if isinstance(value, str) and "${" in value:
        yield path, value
    # Serialising a large object takes far less time than walking it.
    elif isinstance(value, dict | list) and b"${" in orjson.dumps(value):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from places_in(key, (*path, key))
            yield from places_in(item, (*path, key))


def unknown_in(text: str) -> Iterator[str]:
    """Also slips such as `${clustr.name}` and `${ cluster.name }`."""
    for whole, first in _LOOK_ALIKE.findall(text):
        if SequenceMatcher(None, first.lower(), "cluster").ratio() > 0.8 and not _is_known(whole):
            yield f"${{{whole}}}"


def _is_known(name: str) -> bool:
    try:
        return name == "cluster.name" or (name.startswith(_LABELS) and bool(names.label_key(name[len(_LABELS) :])))
    except ValueError:
        return False
