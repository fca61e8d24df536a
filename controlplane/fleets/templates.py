"""From a Fleet's template to one cluster's member."""

from collections.abc import Mapping
from functools import reduce

from controlplane.clusters.references import ObjectRef, ObjectType
from controlplane.documents.objects import group_of
from controlplane.documents.values import Object, dig, merge_patch
from controlplane.fleets import placeholders
from controlplane.fleets.schema import FleetSpec
from controlplane.kinds.followed import addresses_in
from controlplane.kinds.registry import installed
from controlplane.store.installation import identity
from controlplane.store.origins import is_sourced

Labels = Mapping[str, str]


class Unfit(Exception):
    """The template gives this cluster no member."""


class Template:
    """One generation's."""

    def __init__(self, fleet: str, spec: FleetSpec) -> None:
        self._fleet = fleet
        self._spec = spec
        self._matchers = [override.cluster_selector.matcher() for override in spec.overrides]
        self._patched: dict[tuple[int, ...], Object] = {}
        self._summaries: dict[tuple[int, ...], tuple[str, list[str]]] = {}

    def overrides_for(self, labels: Labels) -> tuple[int, ...]:
        return tuple(index for index, holds in enumerate(self._matchers) if holds(labels))

    def patched(self, overrides: tuple[int, ...]) -> Object:
        """With its name and namespace, and its placeholders still in it. It is shared, so change none of it."""
        if overrides not in self._patched:
            whole = reduce(merge_patch, (self._spec.overrides[index].patch for index in overrides), self._spec.template)
            provider = installed().get(group_of(whole), str(whole.get("kind")))
            namespace = dig(whole, "metadata", "namespace") or "default"
            names = {
                "name": dig(whole, "metadata", "name") or self._fleet,
                "namespace": namespace if provider and provider.parent.namespaced else None,
            }
            self._patched[overrides] = merge_patch(whole, {"metadata": names})
        return self._patched[overrides]

    def member(self, cluster: str, labels: Labels) -> Object:
        """With its source as it is written. Raises Unfit."""
        return filled_for(self.patched(self.overrides_for(labels)), cluster, labels)

    def outline(self, cluster: str, labels: Labels) -> Object:
        """The member with its source, and a digest for the rest of its spec, whatever its size. Raises Unfit."""
        whole = self.patched(overrides := self.overrides_for(labels))
        if overrides not in self._summaries:
            self._summaries[overrides] = identity().digest(whole), sorted(placeholders.labels_in(whole))
        digest, keys = self._summaries[overrides]
        rest = [digest, *(f"${{cluster.labels.{key}}}" for key in keys)]
        return filled_for(whole | {"spec": {"source": source_of(whole), "rest": rest}}, cluster, labels)


def filled_for(template: Object, cluster: str, labels: Labels) -> Object:
    try:
        return placeholders.filled(template, cluster, labels)
    except placeholders.MissingLabel as missing:
        raise Unfit(str(missing)) from None


def ref_of(member: Object, cluster: str) -> ObjectRef:
    metadata = member["metadata"]
    return ObjectRef(
        ObjectType(member["apiVersion"], member["kind"]), metadata.get("namespace", ""), metadata["name"], cluster
    )


def source_of(member: Object) -> Object | None:
    provider = installed().get(group_of(member), str(member.get("kind")))
    source: Object | None = dig(member, "spec", "source")
    return source if provider and is_sourced(provider.parent, member.get("spec")) else None


def pinned(member: Object, pins: Mapping[str, str]) -> Object:
    """With the very commit and chart version that this generation resolved. Raises Unfit."""
    for (section, field), address in addresses_in(source_of(member) or {}).items():
        if address not in pins:
            raise Unfit(f"its source ({address}) was not resolved for this generation; see SourceReady")
        patched: Object = merge_patch(member, {"spec": {"source": {section: {field: pins[address]}}}})
        member = patched
    return member
