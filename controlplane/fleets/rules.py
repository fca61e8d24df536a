"""What is refused when a Fleet is saved, and which places its author needs rights in."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from django.db import transaction

from controlplane.clusters.models import Cluster
from controlplane.clusters.references import ObjectRef
from controlplane.documents.durations import seconds_in
from controlplane.documents.values import Object, dig, field_path
from controlplane.fleets import placeholders, registry
from controlplane.fleets.schema import FleetSpec
from controlplane.fleets.templates import Template, Unfit, ref_of
from controlplane.kinds.context import Parent
from controlplane.kinds.declarations import ValuePath
from controlplane.kinds.embedded import secrets_within
from controlplane.kinds.signals import FieldError
from controlplane.store.admission import admit
from controlplane.store.errors import BadRequest, Invalid, Unavailable
from controlplane.store.targets import Target

_SAMPLE = "x"


def secrets_in(spec: Object) -> Iterator[ValuePath]:
    """For `Kind.sensitive`. A patch holds secrets where the template's kind does."""
    template, overrides = spec.get("template"), spec.get("overrides")
    yield from (("template", *path) for path in secrets_within(template))
    identity = {key: dig(template, key) for key in ("apiVersion", "kind")}
    for index, override in enumerate(overrides if isinstance(overrides, list) else []):
        if isinstance(patch := dig(override, "patch"), dict):
            yield from (("overrides", index, "patch", *path) for path in secrets_within(patch | identity))


def reaches(fleet: Parent[FleetSpec]) -> Iterator[ObjectRef]:
    template, clusters = Template(fleet.name, fleet.spec), registry.clusters()
    for name in fleet.spec.waves_of({name: cluster.labels for name, cluster in clusters.items()}):
        with suppress(Unfit):
            yield ref_of(template.outline(name, clusters[name].labels), name)


def validate(fleet: Parent[FleetSpec]) -> Iterator[FieldError]:
    yield from _check_waves(fleet.spec)
    if seconds_in(fleet.spec.progress_deadline) < 1:
        yield FieldError("spec.progressDeadline", "must be at least 1s")
    yield from list(_check_parts(fleet.spec)) or dict.fromkeys(_check_members(fleet))


def _check_waves(spec: FleetSpec) -> Iterator[FieldError]:
    first_seen: dict[str, int] = {}
    for index, wave in enumerate(spec.waves):
        if (first := first_seen.setdefault(wave.name, index)) != index:
            yield FieldError(
                f"spec.waves[{index}].name", f"is already that of spec.waves[{first}]", "FieldValueDuplicate"
            )
        if wave.cluster_selector is None and index < len(spec.waves) - 1:
            yield FieldError(f"spec.waves[{index}].clusterSelector", "is required, or the later waves would be empty")


def _parts(spec: FleetSpec) -> list[tuple[ValuePath, Object]]:
    patches = [(("spec", "overrides", index, "patch"), one.patch) for index, one in enumerate(spec.overrides)]
    return [(("spec", "template"), spec.template), *patches]


def _check_parts(spec: FleetSpec) -> Iterator[FieldError]:
    for root, part in _parts(spec):
        for path, text in placeholders.places_in(part, root):
            for unknown in placeholders.unknown_in(text):
                known = "${cluster.name} and ${cluster.labels.KEY}"
                yield FieldError(
                    field_path(path), f"{unknown} is no placeholder; they are {known}, and $${{ escapes one"
                )
        for key in ("apiVersion", "kind"):
            if part is not spec.template and part.get(key, spec.template.get(key)) != spec.template.get(key):
                yield FieldError(field_path((*root, key)), "cannot differ from the template's")
        if not isinstance(part.get("metadata"), dict | None):
            yield FieldError(field_path((*root, "metadata")), "must be an object")


def _check_members(fleet: Parent[FleetSpec]) -> Iterator[FieldError]:
    """Each combination of overrides that a cluster has, and each override that none has yet."""
    spec, template, clusters = fleet.spec, Template(fleet.name, fleet.spec), registry.clusters()
    selected = spec.waves_of({name: cluster.labels for name, cluster in clusters.items()})
    variants = {template.overrides_for(clusters[name].labels): name for name in reversed(selected)} or {(): ""}
    unused = set(range(len(spec.overrides))).difference(*variants)
    usual = next(iter(variants))
    variants |= {tuple(sorted({*usual, index})): variants[usual] for index in unused}
    for overrides, name in variants.items():
        whole = template.patched(overrides)
        # What a label will hold is for each cluster to find out.
        open_fields = {field_path(path) for path, text in placeholders.places_in(whole) if "${cluster." in text}
        sample = placeholders.filled(whole, _SAMPLE, dict.fromkeys(placeholders.labels_in(whole), _SAMPLE))
        for cause in _faults_of(sample, Cluster.objects.get(name=name) if name else Cluster.fleet()):
            if cause.field not in open_fields:
                yield FieldError(
                    f"{_origin_of(cause.field, spec, overrides)}.{cause.field}", cause.message, cause.reason
                )


def _faults_of(member: Object, cluster: Cluster) -> list[FieldError]:
    try:
        target = Target.named_by(member, cluster)
        if target.provider.parent.clusterless or target.provider.parent.internal:
            return [FieldError("kind", f"a Fleet cannot hold a {target.kind}")]
        # Nothing that it seals is kept.
        with transaction.atomic():
            admit(target, target.addressed(member), None)
            transaction.set_rollback(True)
    except Invalid as invalid:
        return list(invalid.causes)
    except BadRequest as refusal:
        return [FieldError("metadata", str(refusal))]
    except Unavailable:
        # The kind has to ask its cluster, and will when the member is written.
        pass
    return []


def _origin_of(field: str, spec: FleetSpec, overrides: tuple[int, ...]) -> str:
    """The last patch that sets the field, or else the template."""

    def sets(patch: Any, path: tuple[str, ...] = ()) -> bool:
        if isinstance(patch, dict) and patch and field != field_path(path):
            return any(sets(value, (*path, key)) for key, value in patch.items())
        return bool(path) and f"{field}.".startswith((f"{field_path(path)}.", f"{field_path(path)}["))

    index = next((index for index in reversed(overrides) if sets(spec.overrides[index].patch)), None)
    return "spec.template" if index is None else f"spec.overrides[{index}].patch"
