"""What clusters would get with a generation of a Fleet. It is read from revisions, so its secrets stay sealed."""

from collections.abc import Mapping

from controlplane.dashboard.excerpts import excerpt
from controlplane.documents.values import Object, canonical, merge_patch
from controlplane.fleets import registry
from controlplane.fleets.decisions import Fleet
from controlplane.fleets.generations import pins_for
from controlplane.fleets.schema import FleetSpec
from controlplane.fleets.templates import Labels, Template, Unfit, filled_for, pinned, source_of
from controlplane.store.models import Revision
from controlplane.store.origins import Origin
from controlplane.store.revisions import diff_between
from controlplane.store.validation import parse
from controlplane.store.vault import veiled


class _Generation:
    def __init__(self, fleet: Fleet, number: int) -> None:
        revisions = Revision.objects.filter(resource_uid=fleet.resource.pk, generation=number, erased_at=None)
        revision = revisions.order_by("-number").first()
        spec = revision and parse(FleetSpec, revision.content["spec"])[0]
        self._number = number
        self._template = Template(fleet.resource.name, spec) if spec else None
        self._origin = Origin.of(revision) if revision else None

    def member(self, cluster: str, labels: Labels) -> Object:
        """With its placeholders, so that clusters are alike; but with the commit or chart version. Raises Unfit."""
        if self._template is None:
            raise Unfit(f"generation {self._number} can no longer be read")
        member = self._template.patched(self._template.overrides_for(labels))
        if not (source := source_of(member)):
            return member
        moving = filled_for({key: source[key] for key in ("git", "chart") if key in source}, cluster, labels)
        return pinned(merge_patch(member, {"spec": {"source": moving}}), pins_for(self._origin, cluster))


def changes_for(fleet: Fleet, targets: Mapping[str, int]) -> list[Object]:
    """For clusters and the generation that each would get: groups of those whose members would change alike."""
    clusters, written = registry.clusters(), fleet.progress.written
    held = {cluster: written[cluster].generation if cluster in written else 0 for cluster in targets}
    generations = {number: _Generation(fleet, number) for number in {*held.values(), *targets.values()} if number}
    # By identity, since most clusters share their members. Each entry keeps its pair alive.
    compared: dict[tuple[int, int], tuple[Object, object]] = {}
    groups: dict[bytes, Object] = {}
    for cluster in sorted(targets.keys() & clusters.keys()):
        labels, before = clusters[cluster].labels, generations.get(held[cluster])
        try:
            new = generations[targets[cluster]].member(cluster, labels)
            old = _readable(before, cluster, labels)
            if (key := (id(old), id(new))) not in compared:
                compared[key] = (
                    {"diff": diff_between(old, new)} if old else {"manifest": excerpt(veiled(new))},
                    (old, new),
                )
            change = compared[key][0]
        except Unfit as unfit:
            change = {"problem": str(unfit)}
        change = change | {"from": held[cluster], "to": targets[cluster]}
        groups.setdefault(canonical(change), change | {"clusters": []})["clusters"].append(cluster)
    return list(groups.values())


def _readable(generation: _Generation | None, cluster: str, labels: Labels) -> Object | None:
    try:
        return generation.member(cluster, labels) if generation else None
    except Unfit:
        return None
