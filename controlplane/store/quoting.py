"""Values of rendered objects that quote a secret value, as a ConfigMap with a database's URL does."""

from collections.abc import Iterator
from typing import Any

from controlplane.documents.redaction import NAMING_KEYS, SHORTEST_HIDDEN, Redactor, texts_in
from controlplane.documents.values import Object, canonical, dig
from controlplane.kinds.declarations import ValuePath

# A value's path, and the object or list that holds it under the path's last part.
Place = tuple[ValuePath, Any]
# A shorter secret, such as "admin", turns up in other objects by chance.
SHORTEST_COPY = 8
# The engine reads names from stored objects.
_LEFT_OPEN = {*NAMING_KEYS, "generateName"}


class Detector:
    def __init__(self, given: Any, known: Redactor) -> None:
        """`given` holds the secret values that went into a render. `known` has those and the resource's others."""
        texts = set(texts_in(given))
        self._known, self._given, self._reflowed = known, Redactor(), Redactor()
        self._given.learn(list(texts))
        # As toYaml writes them: indented, folded, and with an apostrophe doubled.
        self._reflowed.learn([_bare(text) for text in texts if _bare(text) != text.strip()])

    def finds_in(self, value: str | float) -> bool:
        if not isinstance(value, str):
            return self._given.is_secret(value)
        is_quote = self._given.finds_in(value, SHORTEST_HIDDEN) or self._known.finds_in(value, SHORTEST_COPY)
        # A user name that is also the application's name is no secret.
        if is_quote and self._known.hide_whole(value) != value:
            return True
        return self._reflowed.knows_any and self._reflowed.finds_in(_bare(value), SHORTEST_COPY)


def _bare(text: str) -> str:
    return "".join(text.replace("'", "").split())


def values_in(document: Object, marked: bytes = b"") -> Iterator[Place]:
    """The strings and numbers, but for names, of those `spec.objects` whose JSON holds the mark."""
    for path, manifest in _objects_in(document):
        if not marked or marked in canonical(manifest):
            yield from _within(manifest, path)


def free_keys_in(document: Object) -> Iterator[ValuePath]:
    """A ConfigMap's keys are anybody's choice, and name nothing."""
    return ((*path, "data") for path, _ in _objects_in(document))


def _objects_in(document: Object) -> Iterator[Place]:
    objects = dig(document, "spec", "objects")
    for index, manifest in enumerate(objects if isinstance(objects, list) else []):
        if isinstance(manifest, dict):
            yield ("spec", "objects", index), manifest


def _within(holder: Any, path: ValuePath) -> Iterator[Place]:
    left_open = () if path[3:] == ("data",) else _LEFT_OPEN
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        if isinstance(value, dict | list):
            yield from _within(value, (*path, key))
        elif value is not None and not isinstance(value, bool) and key not in left_open:
            yield (*path, key), holder
