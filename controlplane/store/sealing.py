"""Secret values in a spec are stored encrypted, and an opaque reference stands in their place.

A reference is a keyed digest of the resource's name, the key and the value. So sending the same value
again changes nothing, and a resource restored under its old name can use its old references.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any
from uuid import UUID

import orjson

from controlplane import crypto
from controlplane.db import query
from controlplane.documents.redaction import MASK, SHORTEST_HIDDEN, Redactor
from controlplane.documents.values import Object, canonical, dig, field_path
from controlplane.kinds.declarations import Kind, ValuePath
from controlplane.kinds.embedded import LAST_APPLIED
from controlplane.kinds.signals import FieldError
from controlplane.store import annotations as steering
from controlplane.store.installation import identity
from controlplane.store.models import Resource, SealedValue

_REFERENCE = re.compile(r"sealed:[0-9a-f]{24}")
# A shorter secret, such as "admin", turns up in other objects' annotations by chance.
SHORTEST_COPY = 8

Slot = tuple[ValuePath, Object]


def _is_reference(value: Any) -> bool:
    return isinstance(value, str) and _REFERENCE.fullmatch(value) is not None


def _key(path: ValuePath) -> str:
    return str(path[-1])


def _is_annotation(path: ValuePath) -> bool:
    return path[-2:-1] == ("annotations",)


def _scope_of(*names: str) -> str:
    return identity().digest(list(names))


class Vault:
    """One resource's sealed values. It works in place on a document with `metadata` and `spec`."""

    def __init__(
        self, kind: Kind[Any, Any], cluster: str, namespace: str, name: str, redactor: Redactor | None = None
    ) -> None:
        self._kind = kind
        self._scope = _scope_of(cluster, kind.group, kind.name, namespace, name)
        self._fresh: dict[str, str] = {}
        self._opened: set[ValuePath] = set()
        self._redactor = redactor or Redactor()

    def recall_all(self) -> Redactor:
        """Also learn the values of earlier revisions, which the cluster and other annotations may still quote."""
        if self._kind.sensitive:
            for (encrypted,) in query(
                "SELECT encrypted FROM store_sealedvalue WHERE scope = %(scope)s", {"scope": self._scope}
            ):
                self._redactor.learn(crypto.decrypt(encrypted).decode())
        return self._redactor

    def open(self, document: Object) -> list[FieldError]:
        """Put the values in place of their references. Returns those that are not this resource's."""
        if not self._kind.sensitive:
            return []
        if b"sealed:" not in canonical(document):
            self._learn_from(document)
            return []
        slots = dict([*self._sensitive_slots(document), *_annotation_slots(document, ())])
        references = {path: holder[_key(path)] for path, holder in slots.items()}
        references = {path: value for path, value in references.items() if _is_reference(value)}
        rows = SealedValue.objects.filter(scope=self._scope, pk__in=references.values()) if references else []
        values = {row.pk: crypto.decrypt(row.encrypted).decode() for row in rows}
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

    def close(self, document: Object) -> None:
        """Seal a document that `open` has seen. Needs the write path's transaction."""
        if not self._kind.sensitive:
            return
        self._seal(document, self._opened)
        annotations = document["metadata"]["annotations"]
        if LAST_APPLIED in annotations:
            annotations[LAST_APPLIED] = self._sealed_last_applied(annotations[LAST_APPLIED])
        if not self._fresh:
            return
        stored = set(SealedValue.objects.filter(pk__in=self._fresh).values_list("pk", flat=True))
        rows = [
            SealedValue(reference=reference, scope=self._scope, encrypted=crypto.encrypt(value.encode()))
            for reference, value in sorted(self._fresh.items())
            if reference not in stored
        ]
        SealedValue.objects.bulk_create(rows, ignore_conflicts=True)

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
            for path, holder in _annotation_slots(document, ())
            if path != ("metadata", "annotations", LAST_APPLIED)
            and (path in opened or is_copy(path, holder[_key(path)]))
        }
        for path, holder in (secrets | copies).items():
            holder[_key(path)] = self._reference(path, holder[_key(path)])

    def _reference_for(self, path: ValuePath, value: str) -> str:
        return f"sealed:{identity().digest([self._scope, _is_annotation(path), _key(path), value])}"

    def _reference(self, path: ValuePath, value: Any) -> Any:
        if value in (None, "") or _is_reference(value):
            return value
        if not isinstance(value, str):
            return MASK
        reference = self._reference_for(path, value)
        self._fresh[reference] = value
        return reference

    def _sealed_last_applied(self, text: str) -> Any:
        """kubectl has to parse this copy of the document, so it is sealed within rather than whole."""
        with suppress(orjson.JSONDecodeError, orjson.JSONEncodeError):
            if dig(copy := orjson.loads(text), "kind") == self._kind.name:
                before = orjson.dumps(copy)
                self._seal(copy, set())
                return text if orjson.dumps(copy) == before else orjson.dumps(copy).decode() + "\n"
        return self._reference(("annotations", LAST_APPLIED), text)

    def _sensitive_slots(self, document: Object) -> Iterator[Slot]:
        spec = document.get("spec")
        for entry in self._kind.sensitive if isinstance(spec, dict) else []:
            for path in [tuple(entry.split("."))] if isinstance(entry, str) else entry(document["spec"]):
                with suppress(KeyError, IndexError, TypeError):
                    holder: Any = spec
                    for part in path[:-1]:
                        holder = holder[part]
                    if isinstance(holder, dict) and path[-1] in holder:
                        yield ("spec", *path), holder


def secrets_of(resource: Resource, redactor: Redactor | None = None) -> Redactor:
    """A redactor that knows every value that was ever sealed for the resource."""
    if resource.provider is None:
        return redactor or Redactor()
    return Vault(
        resource.provider.parent, resource.cluster.name, resource.namespace, resource.name, redactor
    ).recall_all()


def secrets_of_each(resources: Collection[UUID]) -> dict[UUID, Redactor]:
    """`secrets_of` for many at once. Any other key gives an empty redactor."""
    rows = query(
        """SELECT uid, cluster.name, "group", kind, namespace, resource.name FROM store_resource AS resource
           JOIN clusters_cluster AS cluster ON cluster.id = cluster_id WHERE uid = ANY(%(ids)s)""",
        {"ids": list(resources)},
    )
    owners, redactors = {_scope_of(*names): uid for uid, *names in rows}, defaultdict[UUID, Redactor](Redactor)
    for scope, encrypted in query(
        "SELECT scope, encrypted FROM store_sealedvalue WHERE scope = ANY(%(scopes)s)", {"scopes": list(owners)}
    ):
        redactors[owners[scope]].learn(crypto.decrypt(encrypted).decode())
    return redactors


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
