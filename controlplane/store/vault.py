"""Secret values in a spec are stored encrypted, and an opaque reference stands in their place.

A reference is a keyed digest of the resource's name, the key and the value. So sending the same value
again changes nothing, and a resource restored under its old name can use its old references.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import lru_cache, reduce
from operator import getitem
from typing import Any, cast

import orjson

from controlplane.documents import withholding
from controlplane.documents.objects import group_of
from controlplane.documents.redaction import SHORTEST_HIDDEN, Redactor, names_in
from controlplane.documents.values import Object, canonical, clone, dig, field_path
from controlplane.kinds.declarations import Kind, ValuePath
from controlplane.kinds.embedded import LAST_APPLIED, Slot, sensitive_paths, slots_at
from controlplane.kinds.registry import installed
from controlplane.kinds.signals import FieldError
from controlplane.store import annotations as steering
from controlplane.store import known_secrets, quoting
from controlplane.store.installation import identity
from controlplane.store.models import SealedValue
from controlplane.store.quoting import SHORTEST_COPY
from controlplane.store.sealing import scope_of

REFERENCE = re.compile(r"sealed:[0-9a-f]{24}")


def is_reference(value: Any) -> bool:
    return isinstance(value, str) and REFERENCE.fullmatch(value) is not None


def _key(path: ValuePath) -> str:
    return str(path[-1])


def _is_annotation(path: ValuePath) -> bool:
    return path[-2:-1] == ("annotations",)


class Vault:
    """One resource's sealed values. It works in place on a document with `metadata` and `spec`."""

    def __init__(
        self, kind: Kind[Any, Any], cluster: str, namespace: str, name: str, redactor: Redactor | None = None
    ) -> None:
        self._kind = kind
        self._scope = scope_of(cluster, kind.group, kind.name, namespace, name)
        self._fresh: dict[str, Any] = {}
        self._opened: set[ValuePath] = set()
        self._quotes: set[ValuePath] = set()
        self._redactor = redactor or Redactor()

    def recall_all(self) -> None:
        """Also learn the values of earlier revisions, which the cluster and other annotations may still quote."""
        if self._kind.sensitive:
            self._redactor.include(known_secrets.in_scopes([self._scope])[self._scope].sets)

    def names_in(self, document: Object) -> Iterator[str]:
        """For `Redactor.spare`, from a document that is not sealed."""
        yield from names_in(document, {*dict(self._sensitive_slots(document)), *quoting.free_keys_in(document)})

    def open(self, document: Object) -> list[FieldError]:
        """Put the values in place of their references. Returns those that are not this resource's."""
        if not self._kind.sensitive:
            return []
        if withholding.is_on():
            for path, holder in self._sensitive_slots(document):
                if is_reference(holder[_key(path)]):
                    holder[_key(path)] = withholding.placeholder_for(holder[_key(path)])
        if withholding.is_on() or b"sealed:" not in canonical(document):
            self._learn_from(document)
            return []
        slots = dict([*self._sensitive_slots(document), *self._annotations(document)])
        references = {path: holder[_key(path)] for path, holder in slots.items()}
        references = {path: value for path, value in references.items() if is_reference(value)}
        quotes = self._possible_quotes(document, slots)
        values = known_secrets.read(self._scope, [*references.values(), *quotes])
        self._open_quotes(quotes, values)
        refused = []
        for path, reference in references.items():
            if reference not in values:
                refused.append(
                    FieldError(field_path(path), "is a sealed value of another resource; send the value itself")
                )
            elif _is_annotation(path) and reference != self._reference_for(path, values[reference]):
                refused.append(
                    FieldError(field_path(path), "is the sealed value of something other than this annotation")
                )
            else:
                slots[path][_key(path)] = values[reference]
                self._redactor.learn(values[reference])
        self._learn_from(document)
        self._opened = set(references)
        return refused

    def close(self, document: Object, rendered_with: Collection[str] | None = None) -> None:
        """Seal a document that `open` has seen. Needs the write path's transaction.

        `rendered_with` is for objects fresh from a source: the secret values that went into them.
        """
        if not self._kind.sensitive:
            return
        if rendered_with is not None and self._redactor.knows_any:
            self._find_quotes(document, rendered_with)
        self._seal_with_its_copy(document)
        self._seal_quotes(document)
        if not self._fresh:
            return
        stored = set(SealedValue.objects.filter(pk__in=self._fresh).values_list("pk", flat=True))
        rows = [
            SealedValue(reference=reference, scope=self._scope, encrypted=known_secrets.encrypted(value))
            for reference, value in sorted(self._fresh.items())
            if reference not in stored
        ]
        SealedValue.objects.bulk_create(rows, ignore_conflicts=True)

    def _find_quotes(self, document: Object, rendered_with: Collection[str]) -> None:
        given = [*rendered_with, dig(document, "spec", "source", "helm", "secretValues")]
        detector, secrets = quoting.Detector(given, self._redactor), self._learn_from(document)
        # Large renders repeat themselves, as the descriptions in CRDs do.
        is_quote = lru_cache(maxsize=None, typed=True)(detector.finds_in)
        for path, holder in quoting.values_in(document):
            if is_quote(holder[path[-1]]) and not any(path[:end] in secrets for end in range(4, len(path) + 1)):
                is_annotation = _is_annotation(path) and isinstance(holder, dict)
                (self._opened if is_annotation else self._quotes).add(path)

    def _possible_quotes(self, document: Object, others: Collection[ValuePath]) -> dict[str, list[quoting.Place]]:
        found = defaultdict(list)
        for path, holder in quoting.values_in(document, b"sealed:") if self._kind.takes_source else ():
            if path not in others and is_reference(holder[path[-1]]):
                found[holder[path[-1]]].append((path, holder))
        return found

    def _open_quotes(self, quotes: dict[str, list[quoting.Place]], values: Object) -> None:
        """Any other reference stays text there, so that a Secret's value cannot be led into a ConfigMap."""
        for reference, places in quotes.items():
            if reference in values and reference == self._quote_reference(values[reference]):
                self._redactor.learn(values[reference])
                for path, holder in places:
                    holder[path[-1]] = values[reference]
                    self._quotes.add(path)

    def _seal_quotes(self, document: Object) -> None:
        for path in self._quotes:
            holder = reduce(getitem, path[:-1], cast(Any, document))
            self._fresh[reference := self._quote_reference(holder[path[-1]])] = holder[path[-1]]
            holder[path[-1]] = reference

    def _quote_reference(self, value: str | float) -> str:
        return f"sealed:{identity().digest([self._scope, 'quote', value])}"

    def _seal_with_its_copy(self, document: Object) -> None:
        self._seal(document, self._opened)
        annotations = dig(document, "metadata", "annotations") or {}
        if LAST_APPLIED in annotations:
            annotations[LAST_APPLIED] = self._sealed_last_applied(annotations[LAST_APPLIED])

    def _learn_from(self, document: Object) -> dict[ValuePath, Object]:
        secrets = dict(self._sensitive_slots(document))
        for path, holder in secrets.items():
            self._redactor.learn(holder[_key(path)])
        return secrets

    def _seal(self, document: Object, opened: set[ValuePath]) -> None:
        secrets = self._learn_from(document)
        holders = {path[:-2] for path in secrets}

        def is_copy(path: ValuePath, text: str) -> bool:
            return self._redactor.finds_in(text, SHORTEST_HIDDEN if path[:-3] in holders else SHORTEST_COPY)

        copies = {
            path: holder
            for path, holder in self._annotations(document)
            if path != ("metadata", "annotations", LAST_APPLIED)
            and (path in opened or is_copy(path, holder[_key(path)]))
        }
        for path, holder in (secrets | copies).items():
            holder[_key(path)] = self._reference(path, holder[_key(path)])

    def _reference_for(self, path: ValuePath, value: Any) -> str:
        return f"sealed:{identity().digest([self._scope, _is_annotation(path), _key(path), value])}"

    def _reference(self, path: ValuePath, value: Any) -> Any:
        if value in (None, "") or is_reference(value):
            return value
        if stood_for := withholding.reference_behind(value):
            return stood_for
        reference = self._reference_for(path, value)
        # A copy, since annotations within a secret list are sealed in place after it.
        self._fresh[reference] = clone(value)
        return reference

    def _sealed_last_applied(self, text: str) -> Any:
        """kubectl has to parse this copy of the document, so it is sealed within rather than whole."""
        with suppress(orjson.JSONDecodeError, orjson.JSONEncodeError):
            if dig(copy := orjson.loads(text), "kind") == self._kind.name:
                before = orjson.dumps(copy)
                self._seal(copy, set())
                return text if orjson.dumps(copy) == before else orjson.dumps(copy).decode() + "\n"
        return self._reference(("annotations", LAST_APPLIED), text)

    def _annotations(self, document: Object) -> Iterator[Slot]:
        """None in a source, which would become another source whenever a render brought a new secret."""
        slots = _annotation_slots(document, ())
        return (slot for slot in slots if not (self._kind.takes_source and slot[0][:2] == ("spec", "source")))

    def _sensitive_slots(self, document: Object) -> Iterator[Slot]:
        return slots_at(document, sensitive_paths(self._kind.sensitive, document))


class _Veil(Vault):
    """Seals for display alone. Values that differ still do."""

    def _reference_for(self, path: ValuePath, value: Any) -> str:
        return f"[redacted {identity().digest([self._scope, _key(path), value])[:8]}]"

    def over(self, document: Object) -> Object:
        copies = [document]
        with suppress(orjson.JSONDecodeError):
            copies.append(orjson.loads(dig(document, "metadata", "annotations", LAST_APPLIED) or "{}"))
        slots = (slot for copy in copies if isinstance(copy, dict) for slot in self._sensitive_slots(copy))
        if not all(holder[_key(path)] in (None, "") or is_reference(holder[_key(path)]) for path, holder in slots):
            self._seal_with_its_copy(document := clone(document))
        return document


def veiled(document: Object) -> Object:
    """A stored document without the secret values that were not known to be secret when it was saved."""
    provider = installed().get(group_of(document), str(document.get("kind")))
    if provider is None or not provider.parent.sensitive:
        return document
    namespace, name = (dig(document, "metadata", key) or "" for key in ("namespace", "name"))
    return _Veil(provider.parent, "", namespace, name).over(document)


def _annotation_slots(value: Any, path: ValuePath) -> Iterator[Slot]:
    """Every annotation, of the resource and of any object or pod template within it."""
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if key == "annotations" and isinstance(item, dict):
            texts = (name for name, text in item.items() if isinstance(text, str))
            yield from (((*path, key, name), item) for name in texts if not _steers(path, name))
        elif isinstance(item, dict | list):
            yield from _annotation_slots(item, (*path, key))


def _steers(path: ValuePath, name: str) -> bool:
    return path == ("metadata",) and name in (steering.PAUSED_UNTIL, steering.ADOPT)
