"""What other labels on one cluster would do to each Fleet. It asks no cluster and writes nothing."""

from collections.abc import Iterator

from controlplane.clusters.references import ObjectRef
from controlplane.documents.redaction import Redactor
from controlplane.documents.values import Object
from controlplane.engine.inventory.generations import Generations
from controlplane.engine.inventory.lineage import Lives
from controlplane.engine.inventory.prune_policy import PrunePolicy
from controlplane.engine.plan.children import obstacle_to_adoption
from controlplane.fleets import registry, retirement
from controlplane.fleets.progress import Progress
from controlplane.fleets.retirement import Leaver
from controlplane.fleets.schema import GROUP, KIND, FleetSpec
from controlplane.fleets.templates import Labels, Template, Unfit, ref_of
from controlplane.store import authorisation, representation
from controlplane.store.delegation import author_for
from controlplane.store.models import Resource, describe
from controlplane.store.revisions import diff_between


def effects(cluster: str, before: Labels | None, after: Labels) -> list[Object]:
    """One for each Fleet that would notice. `before` is None for a cluster that is being registered."""
    if before == after:
        return []
    fleets = Resource.objects.filter(group=GROUP, kind=KIND, deleted_at=None).select_related("cluster")
    found = (_Relabelling(fleet, cluster, before, after).effect() for fleet in fleets.defer("status").order_by("name"))
    return [effect for effect in found if effect]


class _Relabelling:
    def __init__(self, fleet: Resource, cluster: str, before: Labels | None, after: Labels) -> None:
        self._fleet, self._cluster, self._before, self._after = fleet, cluster, before, after
        self._spec = FleetSpec.from_document(fleet.spec)
        self._redactor = Redactor()
        self._effect: Object = {"fleet": fleet.name, "member": "none"}

    def effect(self) -> Object | None:
        old, new = (
            None if labels is None else self._spec.waves_of({self._cluster: labels}).get(self._cluster)
            for labels in (self._before, self._after)
        )
        if not (old or new):
            return None
        self._progress = Progress.of(self._fleet.memory)
        owned = self._fleet.owned.filter(cluster__name=self._cluster, deleted_at=None).defer("spec", "status")
        self._row = owned.order_by("-created_at").first()
        if new is None:
            change, words = "leave", [f"It leaves the wave {old}.", *self._departure(is_replaced=False)]
        else:
            words = list(self._arrival(new, is_placed=old == new))
            if old == new and not words:
                return None
            change = "change" if old == new else "move" if old else "join"
            first = {"join": f"It joins the wave {new}.", "move": f"It moves from the wave {old} to {new}."}
            words.insert(0, first.get(change, f"It stays in the wave {new}."))
        if self._fleet.pause:
            words.append("That waits until the Fleet is resumed.")
        waves = {key: wave for key, wave in (("fromWave", old), ("toWave", new)) if wave}
        effect: Object = self._effect | {"change": change, **waves, "message": self._redactor.message(" ".join(words))}
        return effect

    def _arrival(self, wave: str, is_placed: bool) -> Iterator[str]:
        """Nothing if the member stays as it is."""
        held, state = self._progress.assigned.get(self._cluster, 0), self._progress.waves.get(wave)
        given = held if is_placed else state.passed if state else 0
        generation = given or self._fleet.generation
        when = "at once, with no approval or soak" if given else "when the rollout reaches its wave"
        before = None if self._before is None else self._member(held or generation, self._before)
        after = self._member(generation, self._after)
        if before == after and (is_placed or self._row):
            return
        if isinstance(after, str):
            self._effect["member"] = "error"
            yield f"It fails there: {after}."
            return
        ref = ref_of(after, self._cluster)
        name, row = describe(ref.type.kind, ref.namespace, ref.name), self._named(ref)
        is_ours = row is not None and row.owner_id == self._fleet.pk
        if obstacle := self._obstacle(ref, None if is_ours else row):
            self._effect["member"] = "error"
            yield f"It fails there: {name} {obstacle}."
            return
        action, done = ("change", "changed") if is_ours else ("adopt", "adopted") if row else ("create", "created")
        self._effect |= {"member": action, "generation": generation}
        yield f"{name} is {done}, with generation {generation}, {when}."
        if is_ours and isinstance(before, dict):
            self._effect["diff"] = self._redactor.hide_within(diff_between(before, after))
        if self._row and not is_ours:
            yield from self._departure(is_replaced=True)

    def _departure(self, is_replaced: bool) -> Iterator[str]:
        if (row := self._row) is None:
            yield "It has no member."
            return
        mark = PrunePolicy(self._fleet).mark_to_keep(representation.manifest(row, with_spec=False)["metadata"])
        is_kept = self._spec.on_deselect == "Keep" or mark
        self._effect["formerMember" if is_replaced else "member"] = "keep" if is_kept else "delete"
        if is_kept:
            yield f"{row} is kept, as a resource of its own."
        elif is_replaced or self._needs_confirmation():
            self._effect["needsConfirmation"] = True
            yield f"{row} is deleted with its objects, after the Fleet's action confirm."
        else:
            yield f"{row} is deleted with its objects."

    def _needs_confirmation(self) -> bool:
        labels = {name: one.labels for name, one in registry.clusters().items()} | {self._cluster: self._after}
        staying, rows = self._spec.waves_of(labels), registry.members_of(self._fleet.pk)
        leavers = [Leaver(one.uid, one.ref.cluster, "", one.is_going) for one in rows if one.ref.cluster not in staying]
        removal = retirement.next_removal(self._progress.retirement, leavers, len(rows), self._spec.all_waves, 0)
        return bool(removal.unconfirmed)

    def _member(self, generation: int, labels: Labels) -> Object | str:
        """Or why there is none."""
        spec = Generations(self._fleet, self._redactor).spec_of(generation)
        if not isinstance(spec, FleetSpec):
            return f"generation {generation} can no longer be read"
        try:
            return Template(self._fleet.name, spec).member(self._cluster, labels)
        except Unfit as unfit:
            return str(unfit)

    def _named(self, ref: ObjectRef) -> Resource | None:
        names = {"group": ref.type.group, "kind": ref.type.kind, "namespace": ref.namespace, "name": ref.name}
        return Resource.objects.filter(cluster__name=self._cluster, **names).defer("spec", "status").first()

    def _obstacle(self, ref: ObjectRef, namesake: Resource | None) -> str:
        author = author_for(self._fleet)
        if not authorisation.may_write(author, ref):
            return f"would be written as {author.name}, who needs the role edit on it"
        return obstacle_to_adoption(self._fleet, Lives(self._fleet), namesake) if namesake else ""
