"""Secret values that were typed and are not saved yet.

A page gets a reference in place of each, and carries the values along encrypted. Nothing is stored until the save, so
this also works for a resource that has no name yet, and for someone who may only plan.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from controlplane.dashboard import drafts
from controlplane.documents.values import Object, canonical, clone, dig, field_path
from controlplane.kinds.declarations import Kind, ValuePath
from controlplane.kinds.embedded import LAST_APPLIED, SECRET_FIELDS, secrets_within, slots_at
from controlplane.kinds.registry import installed
from controlplane.kinds.signals import FieldError
from controlplane.store.installation import identity
from controlplane.store.vault import is_reference, veiled

# One stands for a value, the other for a stretch of text that could not be read.
_VALUE, _TEXT = "sealed:typed-", "sealed:text-"
_REFERENCE = re.compile(rf"(?:{_VALUE}|{_TEXT})[0-9a-f]{{24}}")
_LINE = re.compile(r"""(\s*(?:- +)*(?:["']?([\w./-]+)["']?:(?:[ \t]+|$))?)(.*)""", re.DOTALL)
_SYNTAX = re.compile(r"---|[|>][-+\d]*|[][{},]*")
_ASTRAY = "holds a reference to a typed secret that is not this page's, or is not a secret field; type the value again"


@dataclass(frozen=True)
class Taken:
    """One document, for the write path and for the page."""

    opened: Object
    sealed: Object
    causes: list[FieldError]


class TypedSecrets:
    def __init__(self, kind: Kind[Any, Any], user: int, carried: str) -> None:
        self._identity = {"apiVersion": kind.api_version, "kind": kind.name}
        self._user = user
        self._values: Object = drafts.unpacked(drafts.SECRETS, user, carried) or {}

    def to_carry(self) -> str:
        return drafts.packed(drafts.SECRETS, self._user, self._values) if self._values else ""

    def take(self, typed: Object) -> Taken:
        """A reference opens only where it is sealed again, so that none can be led into a plan's diff."""
        opened, sealed = clone(typed), clone(typed)
        has_references = _REFERENCE.search(canonical(typed).decode())
        marked = [path for path, value in _leaves(typed) if _REFERENCE.search(str(value))] if has_references else []
        known = set()
        for path, holder in slots_at(opened, marked):
            if holder[key := str(path[-1])] in self._values:
                holder[key] = clone(self._values[holder[key]])
                known.add(path)
        mistyped = list(_mistyped_secrets(opened))
        secret = self._secret_paths(opened).union(*(values for _, values in mistyped))
        for path, holder in slots_at(sealed, sorted(secret.difference(marked), key=len)):
            if holder[key := str(path[-1])] not in (None, "") and not is_reference(holder[key]):
                holder[key] = self._reference(_VALUE, holder[key])
        causes = [FieldError(field_path(path), _ASTRAY) for path in set(marked) - (known & secret)]
        causes += (
            FieldError(field_path([*path, "kind"]), "must be Secret, to hold these values") for path, _ in mistyped
        )
        return Taken(opened, sealed, sorted(causes, key=lambda cause: cause.field))

    def _secret_paths(self, document: Object) -> set[ValuePath]:
        """Also as the editor's kind has them, since the document's own may be mistyped."""
        paths = {*secrets_within(document), *_misplaced_in_secrets(document)}
        if installed().by_name(str(document.get("kind"))):
            # kubectl's copy is sealed within.
            paths.discard(("metadata", "annotations", LAST_APPLIED))
        if not isinstance(dig(document, "metadata", "annotations"), dict):
            document = document | {"metadata": {}}
        for whole in (
            [document] if self._identity.items() <= document.items() else [document, document | self._identity]
        ):
            paths.update(_changed(whole, veiled(whole)))
        return paths

    def covered(self, name: str, text: str, public: Collection[str]) -> str:
        """For a field's text that cannot be read, where any new line of a document that speaks of secrets may hold one.

        Keys, indentation and line numbers stay, so that the fault can be found. `public` lines were stored already.
        """
        fields = (one for provider in installed().all() for one in provider.parent.sensitive if isinstance(one, str))
        words = ["secret", "stringdata", *(field.rpartition(".")[2].lower() for field in fields)]

        def cover(line: str) -> str:
            head, key, rest = _LINE.findall(line)[0]
            is_plain = _SYNTAX.fullmatch(rest.strip()) or is_reference(rest) or rest in self._values
            is_type = key in ("apiVersion", "kind") and re.fullmatch(r"[\w./]+", rest)
            return line if is_plain or is_type or line.strip() in public else head + self._reference(_TEXT, rest)

        return "".join(
            "\n".join(map(cover, part.split("\n"))) if any(word in f"{name} {part}".lower() for word in words) else part
            for part in re.split(r"(?m)^(?=---\s*$)", text)
        )

    def uncovered(self, text: str) -> str:
        def original(match: re.Match[str]) -> str:
            return str(self._values.get(match[0], match[0])) if match[0].startswith(_TEXT) else match[0]

        return _REFERENCE.sub(original, text)

    def _reference(self, prefix: str, value: Any) -> str:
        self._values[reference := prefix + identity().digest([prefix, self._user, value])] = value
        return reference


def _members(value: Any) -> Iterator[tuple[str | int, Any]]:
    yield from value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()


def _leaves(value: Any, path: ValuePath = ()) -> Iterator[tuple[ValuePath, Any]]:
    if not isinstance(value, dict | list):
        yield path, value
    for key, item in _members(value):
        yield from _leaves(item, (*path, key))


def _changed(before: Any, after: Any, path: ValuePath = ()) -> Iterator[ValuePath]:
    if before != after and isinstance(after, str):
        yield path
    elif before != after:
        for key, item in _members(before):
            yield from _changed(item, after[key], (*path, key))


def _core_objects(value: Any, path: ValuePath = ()) -> Iterator[tuple[ValuePath, Object]]:
    if dig(value, "kind") and "metadata" in value and value.get("apiVersion") in ("v1", None):
        yield path, value
        return
    for key, item in _members(value):
        if isinstance(item, dict | list):
            yield from _core_objects(item, (*path, key))


def _values_under(manifest: Object, keys: Collection[str], path: ValuePath) -> list[ValuePath]:
    return [found for found, _ in _leaves({key: manifest[key] for key in manifest if key in keys}, path)]


def _misplaced_in_secrets(document: Object) -> Iterator[ValuePath]:
    """Values beside `stringData`, or under a misspelling of it. They are refused, and so would come back."""
    for path, manifest in _core_objects(document):
        if manifest["kind"] == "Secret":
            yield from _values_under(manifest, manifest.keys() - SECRET_FIELDS, path)


def _mistyped_secrets(document: Object) -> Iterator[tuple[ValuePath, list[ValuePath]]]:
    """With their values, which the write path would not seal. No other core kind has these fields."""
    for path, manifest in _core_objects(document):
        kind = str(manifest["kind"]).lower()
        looks_like_one = "stringData" in manifest or ("data" in manifest and ("type" in manifest or "secret" in kind))
        if looks_like_one and kind != "secret":
            yield path, _values_under(manifest, ("data", "stringData"), path)
