"""The documents in the spec of an `atomic` kind: where each is written down, and which of its values are sealed."""

from collections.abc import Iterator
from typing import Any

from django.utils.functional import cached_property

from controlplane.clusters.errors import ApiError, ClusterError
from controlplane.clusters.references import ObjectRef
from controlplane.documents.values import Object, dig, field_path
from controlplane.engine.inventory.items import Key, NotOurs
from controlplane.engine.reconcile.subjects import Subject
from controlplane.kinds.declarations import ValuePath
from controlplane.kinds.registry import installed
from controlplane.kinds.signals import FieldError, Stall
from controlplane.store import representation
from controlplane.store.admission import Provenance
from controlplane.store.errors import Invalid, Refusal
from controlplane.store.models import Resource
from controlplane.store.origins import Origin
from controlplane.store.vault import is_reference

_EXPOSED = (
    "holds a secret value, which a {kind} would store in the clear. "
    "Put it into a Secret or secretValues, and encrypt only those"
)


class Listed:
    def __init__(self, subject: Subject) -> None:
        self._subject = subject

    @cached_property
    def refs(self) -> list[ObjectRef]:
        """In the order of `spec.objects`. Other kinds list none."""
        provider = self._subject.provider
        return list(provider.declares(self._subject.parent)) if provider.atomic and provider.declares else []

    @cached_property
    def _positions(self) -> dict[Key, int]:
        return {ref.key: index for index, ref in enumerate(self.refs)}

    @cached_property
    def _places(self) -> dict[int, str]:
        origin = Origin.of(self._subject.resource)
        return dict(enumerate((origin and origin.places) or []))

    def placed(self, ref: ObjectRef, error: ClusterError | Stall) -> ClusterError | Stall:
        """With the file and line of the document."""
        if ref.key not in self._positions or not (place := self._places.get(self._positions[ref.key])):
            return error
        if isinstance(error, NotOurs):
            return NotOurs(ref, error.why, place)
        if isinstance(error, Stall):
            return Stall(f"{error} ({place})", error.reason)
        return ApiError(error.code, f"{error.message} ({place})") if isinstance(error, ApiError) else error

    def describe(self, refusal: Refusal) -> str:
        """For one that comes once all are saved, as that of a cycle does."""
        named = [refusal.details.get(key) for key in ("kind", "namespace", "name")]
        ref = next((ref for ref in self.refs if [ref.type.kind, ref.namespace, ref.name] == named), None)
        return str(self.placed(ref, Stall(str(refusal))) if ref else refusal)

    def provenance(self, ref: ObjectRef, manifest: Object) -> Provenance | None:
        """So that a bundle seals the quotes of secret values that its owner did."""
        values = (value for _, value in self._at_sealed_places(ref, manifest))
        secrets = [str(value) for value in values if isinstance(value, str | int | float)]
        provider = installed().get(*ref.type.group_kind)
        holds_objects = provider and provider.parent.takes_source and dig(manifest, "spec", "source") is None
        return Provenance(None, secrets) if secrets and holds_objects else None

    def refuse_exposure(self, ref: ObjectRef, row: Resource) -> None:
        """What is sealed here must be sealed in the resource that it becomes."""
        exposed = (path for path, _ in self._at_sealed_places(ref, representation.content(row)))
        if causes := [FieldError(field_path(path), _EXPOSED.format(kind=row.kind)) for path in exposed]:
            raise Invalid(f'{row.kind} "{row.name}"', causes)

    def _at_sealed_places(self, ref: ObjectRef, document: Object) -> Iterator[tuple[ValuePath, Any]]:
        if ref.key in self._positions:
            yield from _unsealed(self._subject.resource.spec["objects"][self._positions[ref.key]], document, ())


def _unsealed(sealed: Any, other: Any, path: ValuePath) -> Iterator[tuple[ValuePath, Any]]:
    if is_reference(sealed):
        if other is not None and not is_reference(other):
            yield path, other
    elif isinstance(sealed, dict) and isinstance(other, dict):
        for key, value in sealed.items():
            yield from _unsealed(value, other.get(key), (*path, key))
    elif isinstance(sealed, list) and isinstance(other, list):
        for index, pair in enumerate(zip(sealed, other, strict=False)):
            yield from _unsealed(*pair, (*path, index))
