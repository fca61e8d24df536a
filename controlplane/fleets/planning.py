"""A Fleet's plan: where its newest generation ends up, once every wave has had it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from controlplane.clusters.references import ObjectRef
from controlplane.documents.values import Object
from controlplane.engine.plan import children, entries
from controlplane.engine.plan.children import Wanted, outcome
from controlplane.engine.reconcile.change_sets import subject_of
from controlplane.engine.reconcile.session import Session
from controlplane.engine.reconcile.subjects import Subject
from controlplane.fleets import likeness, placeholders, registry, retirement
from controlplane.fleets.generations import Generations
from controlplane.fleets.members import FleetMembers
from controlplane.fleets.progress import Progress
from controlplane.fleets.retirement import Leaver
from controlplane.fleets.schema import FleetSpec, Wave
from controlplane.fleets.templates import Template, ref_of
from controlplane.store.models import Resource
from controlplane.store.revisions import Author

_WRITES = ("create", "change", "adopt", "replace")
_UNCONFIRMED = "It is deleted only after the Fleet's action confirm."


@dataclass(frozen=True)
class _Part:
    """What becomes of one member. A cluster has two if its member gets another name."""

    wave: str
    ref: ObjectRef
    is_leaving: bool = False


def plan(subject: Subject, author: Author) -> Object:
    """For `Provider.planner`."""
    return _FleetPlan(subject).run(author)


class _FleetPlan:
    def __init__(self, subject: Subject) -> None:
        fleet = Session(subject, "", lambda entry: None).context
        self._subject, self._generation = subject, fleet.generation
        self._spec: FleetSpec = fleet.spec
        self._clusters, self._progress = registry.clusters(), Progress.of(fleet.memory)
        self._progress.variants.clear()
        if fleet.generation in subject.generations.rollbacks:
            self._progress.rolled_back_at = fleet.generation
        generations = Generations(fleet, subject.resource)
        self._members = FleetMembers(self._progress, generations, self._clusters, registry.members_of(fleet.uid))
        labels = {name: cluster.labels for name, cluster in self._clusters.items()}
        self._waves_of = {} if fleet.deleting else self._spec.waves_of(labels)
        self._outcomes: dict[_Part, Object] = {}
        self._wanted: dict[_Part, Wanted] = {}
        self._unconfirmed: list[_Part] = []

    def run(self, author: Author) -> Object:
        self._find_members()
        self._find_leavers()
        planned = children.plan_each(self._subject, author, list(self._wanted.values()))
        self._outcomes |= {part: planned[part.ref] for part in self._wanted}
        self._unconfirmed = [part for part in self._unconfirmed if self._outcomes[part]["action"] == "delete"]
        for part in self._unconfirmed:
            self._outcomes[part]["notes"].insert(0, _UNCONFIRMED)
        order = {wave.name: index for index, wave in enumerate(self._spec.all_waves)}
        parts = sorted(self._outcomes, key=lambda part: (order[part.wave], part.is_leaving, part.ref.key))
        changing = [part for part in parts if self._outcomes[part]["action"] != "none"]
        groups = list(self._groups(changing))
        group_of = {part: index for index, (members, _) in enumerate(groups) for part in members}
        waves = [self._wave(wave, parts, group_of) for wave in self._spec.all_waves]
        waves = [wave for wave in waves if wave["clusters"] or wave["name"] in {one.name for one in self._spec.waves}]
        return {
            "notes": list(self._notes(waves)),
            "changes": [entries.for_child(part.ref, self._outcomes[part]) | {"wave": part.wave} for part in changing],
            "waves": waves,
            "groups": [group for _, group in groups],
        }

    def _find_members(self) -> None:
        members, template = self._members, Template(self._subject.resource.name, self._spec)
        for cluster, wave in self._waves_of.items():
            row = members.row_of(cluster)
            if problem := members.variant(cluster, self._generation).problem:
                whole = template.patched(template.overrides_for(self._clusters[cluster].labels))
                self._outcomes[_Part(wave, ref_of(whole, cluster))] = outcome("error", problem)
            elif row and not members.would_change(cluster, self._generation):
                self._outcomes[_Part(wave, row.ref)] = outcome("none")
            else:
                self._progress.assigned[cluster] = self._generation
                write = members.expect_write(cluster)()
                ref = ref_of(write.manifest, cluster)
                self._wanted[_Part(wave, ref)] = Wanted(ref, write.manifest, write.rolls_back_to)

    def _find_leavers(self) -> None:
        waves, staying = self._spec.all_waves, {part.ref.key for part in (*self._outcomes, *self._wanted)}
        refused = {part.ref.cluster for part, one in self._outcomes.items() if one["error"]}
        leavers = {}
        for row in self._members.rows:
            if row.ref.key not in staying and (cluster := row.ref.cluster) not in refused:
                placed = self._waves_of.get(cluster) or self._progress.placed.get(cluster)
                wave = next((one for one in waves if one.name == placed), waves[-1]).name
                leaver = Leaver(row.uid, cluster, wave, row.is_going, is_replaced=cluster in self._waves_of)
                leavers[leaver] = _Part(wave, row.ref, is_leaving=True)
        if self._spec.on_deselect == "Keep":
            note = "It stays, as a resource of its own, because onDeselect is Keep."
            self._outcomes |= {part: outcome("keep", notes=[note]) for part in leavers.values()}
        else:
            self._wanted |= {part: Wanted(part.ref, None) for part in leavers.values()}
            removal = retirement.next_removal(self._progress.retirement, [*leavers], len(self._members.rows), waves, 0)
            self._unconfirmed = [leavers[leaver] for leaver in removal.unconfirmed]

    def _groups(self, parts: list[_Part]) -> Iterator[tuple[list[_Part], Object]]:
        """Notes part no clusters. One that only some of a group have names them."""
        by_key = {str(index): part for index, part in enumerate(parts)}
        values, facts, keys = {}, {}, self._labels_in_use()
        for key, part in by_key.items():
            cluster = part.ref.cluster
            member = {field: value for field, value in subject_of(part.ref).items() if field != "cluster"}
            values[key] = self._outcomes[part] | {"member": member, "notes": []}
            labels = self._clusters[cluster].labels if cluster in self._clusters else {}
            facts[key] = {"cluster.name": cluster} | {f"cluster.labels.{k}": labels[k] for k in keys if k in labels}
        for alike, group in likeness.grouped(values, facts):
            members, noted = [by_key[key] for key in alike], defaultdict(list)
            for part in members:
                for note in self._outcomes[part]["notes"]:
                    noted[note].append(part.ref.cluster)
            notes = [
                note if len(some) == len(members) else f"{', '.join(some)}: {note}" for note, some in noted.items()
            ]
            yield members, {"clusters": [part.ref.cluster for part in members]} | group | {"notes": notes}

    def _labels_in_use(self) -> list[str]:
        """Also by the stored spec, since a diff has two sides."""
        fleet = self._subject.resource
        specs = [fleet.spec, *(row.spec for row in Resource.objects.filter(pk=fleet.pk).only("spec"))]
        return sorted({key for spec in specs for key in placeholders.labels_in(spec)})

    def _wave(self, rule: Wave, parts: list[_Part], group_of: dict[_Part, int]) -> Object:
        own = [part for part in parts if part.wave == rule.name]
        changes = any(self._outcomes[part]["action"] in _WRITES for part in own)
        state = self._progress.waves.get(rule.name)
        is_approved = state is not None and self._generation in state.approved
        gates = {key: value for key, value in rule.to_document().items() if key != "clusterSelector"}
        return gates | {
            "atOnce": rule.at_once(sum(not part.is_leaving for part in own) or len(own)),
            "awaitsApproval": rule.needs_approval and changes and not is_approved,
            "clusters": [self._cell(part, group_of.get(part)) for part in own],
        }

    def _cell(self, part: _Part, group: int | None) -> Object:
        cluster, action = part.ref.cluster, self._outcomes[part]["action"]
        obstacle = self._members.obstacle(cluster) if cluster in self._clusters and action != "keep" else ""
        return {"name": cluster, "action": action, "group": group} | ({"obstacle": obstacle} if obstacle else {})

    def _notes(self, waves: list[Object]) -> Iterator[str]:
        fleet = self._subject.resource
        if fleet.pause:
            yield f"It stays paused until it is resumed: {fleet.pause.reason}"
        if not (self._waves_of or fleet.deleted_at):
            yield "Its clusterSelector selects no cluster."
        if self._unconfirmed:
            share = f"{len(self._unconfirmed)} of its {len(self._members.rows)} members"
            yield f"{share} are deleted only after the action confirm."
        for wave in waves:
            if wave["awaitsApproval"]:
                yield f"Wave {wave['name']} waits for approval of generation {self._generation}."
            for cell in (cell for cell in wave["clusters"] if "obstacle" in cell):
                yield f"Wave {wave['name']} waits for {cell['name']}, unless it is skipped: {cell['obstacle']}"
