"""Reads another tool's object and remembers what was read, so that all the rest can be named."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from controlplane.documents.values import Object, clone, field_path

T = TypeVar("T")

_TYPES = {
    str: "text; quote a value such as 1.10 or true",
    bool: "true or false, without quotes",
    dict: "an object",
    list: "a list",
}


@dataclass(frozen=True)
class Finding:
    """It quotes no value that could be a secret."""

    field: str
    text: str
    # A bundle made in spite of it would deploy something else.
    is_fatal: bool = False


class Fields:
    """One mapping of the object. An absent one reads as empty, and a value of the wrong type is a fatal finding."""

    def __init__(self, content: Object, findings: list[Finding], path: tuple[str | int, ...] = ()) -> None:
        self._content, self._findings, self._path = content, findings, path
        self._read: set[str] = set()
        self._inner: dict[str, list[Fields]] = {}

    def __bool__(self) -> bool:
        return bool(self._content)

    def __iter__(self) -> Iterator[str]:
        return iter(self._content)

    def has(self, key: str) -> bool:
        return self._content.get(key) is not None

    def any(self, key: str) -> Any:
        self._read.add(key)
        return self._content.get(key)

    def text(self, key: str, default: str = "") -> str:
        return self._typed(key, str) or default

    def required(self, key: str) -> str:
        if self.any(key) in (None, ""):
            self.refuse(key, "is required")
        return self.text(key)

    def flag(self, key: str) -> bool:
        return self._typed(key, bool)

    def mapping(self, key: str) -> Object:
        return clone(self._typed(key, dict))

    def whole(self) -> Object:
        self.skip(*self)
        return self._content

    def texts(self, key: str) -> list[str]:
        return self._items(key, str)

    def texts_by_name(self, key: str) -> dict[str, str]:
        inner = self.child(key)
        return {name: inner.text(name) for name in inner}

    def child(self, key: str) -> "Fields":
        if key not in self._inner:
            self._inner[key] = [Fields(self._typed(key, dict), self._findings, (*self._path, key))]
        return self._inner[key][0]

    def children(self, key: str) -> list["Fields"]:
        if key not in self._inner:
            items = enumerate(self._items(key, dict))
            self._inner[key] = [Fields(item, self._findings, (*self._path, key, index)) for index, item in items]
        return self._inner[key]

    def skip(self, *keys: str) -> None:
        """For fields that have no bearing on what is deployed, or on how."""
        self._read.update(keys)

    def skip_if(self, key: str, *same: Any) -> None:
        """For values that ask for what a bundle does anyway."""
        if self._content.get(key) in same:
            self.skip(key)

    def note(self, key: str, text: str) -> None:
        self._add(key, text, is_fatal=False)

    def refuse(self, key: str, text: str) -> None:
        self._add(key, text, is_fatal=True)

    def note_if_set(self, key: str, text: str) -> None:
        if self.any(key):
            self.note(key, text)

    def refuse_if_set(self, key: str, text: str) -> None:
        if self.any(key):
            self.refuse(key, text)

    def unread(self) -> Iterator[str]:
        for key, value in self._content.items():
            if key not in self._read and value is not None:
                yield field_path([*self._path, key])
            for inner in self._inner.get(key, []):
                yield from inner.unread()

    def _add(self, key: str, text: str, is_fatal: bool) -> None:
        """An empty key stands for this mapping itself."""
        self.skip(key)
        self._findings.append(Finding(field_path([*self._path, key] if key else self._path), text, is_fatal))

    def _typed(self, key: str, wanted: type[T]) -> T:
        value = self.any(key)
        if isinstance(value, wanted):
            return value
        if value is not None:
            self.refuse(key, f"must be {_TYPES[wanted]}")
        return wanted()

    def _items(self, key: str, wanted: type[T]) -> list[T]:
        items = self._typed(key, list)
        if all(isinstance(item, wanted) for item in items):
            return items
        self.refuse(key, f"each item must be {_TYPES[wanted]}")
        return []


def filled(**fields: Any) -> Object:
    """Only those that say something."""
    return {key: value for key, value in fields.items() if value}
