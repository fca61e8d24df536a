"""The sources that a Fleet resolves for its members."""

from contextlib import suppress

from controlplane.clusters.references import ObjectRef
from controlplane.documents.values import Object
from controlplane.fleets import registry
from controlplane.fleets.schema import FleetSpec
from controlplane.fleets.templates import Template, Unfit, ref_of, source_of
from controlplane.kinds.context import Parent


def sources_of(fleet: Parent[FleetSpec]) -> list[tuple[ObjectRef, Object]] | None:
    """For `Provider.pins`. Those of the first wave come first."""
    spec, template, found = fleet.spec, Template(fleet.name, fleet.spec), []
    if not any(source_of(template.patched(one)) for one in [(), *((index,) for index in range(len(spec.overrides)))]):
        return None
    clusters, order = registry.clusters(), [wave.name for wave in spec.all_waves]
    waves = spec.waves_of({name: cluster.labels for name, cluster in clusters.items()})
    for name in sorted(waves, key=lambda name: order.index(waves[name])):
        with suppress(Unfit):
            member = template.member(name, clusters[name].labels)
            if source := source_of(member):
                found.append((ref_of(member, name), source))
    return found
