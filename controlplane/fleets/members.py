"""How each cluster stands for a generation's content. A manifest is built only where no stored digest answers."""

from collections.abc import Callable, Mapping, Sequence

from controlplane.clusters.references import ObjectRef
from controlplane.engine.reconcile.results import NO_PROGRESS
from controlplane.fleets import registry
from controlplane.fleets.generations import Generations
from controlplane.fleets.progress import Health, Progress, Variant, Written
from controlplane.fleets.registry import ClusterRow, MemberRow
from controlplane.fleets.rollout import Standing
from controlplane.fleets.templates import Unfit, ref_of
from controlplane.kinds.intents import Apply
from controlplane.sources.errors import Reason
from controlplane.store.installation import identity
from controlplane.store.models import State

MOST_EARLIER = 4
# These say nothing of the content, so only the deadline makes them failures.
_PASSING = (Reason.FETCH_FAILED, Reason.CLUSTER_FAILED)


def _key(ref: ObjectRef) -> tuple[str, str, str]:
    return ref.type.kind, ref.namespace, ref.name


class FleetMembers:
    def __init__(
        self,
        progress: Progress,
        generations: Generations,
        clusters: Mapping[str, ClusterRow],
        rows: Sequence[MemberRow],
    ) -> None:
        self.rows = rows
        self._progress = progress
        self._generations = generations
        self._clusters = clusters
        self._by_name = {(row.ref.cluster, _key(row.ref)): row for row in rows}
        self._labels = {name: identity().digest(cluster.labels)[:12] for name, cluster in clusters.items()}
        # In this pass, so their rows are out of date.
        self._just_written: set[str] = set()
        self._marks: dict[str, int] = {}

    def row_of(self, cluster: str) -> MemberRow | None:
        written = self._progress.written.get(cluster)
        return self._by_name.get((cluster, written.member)) if written else None

    def variant(self, cluster: str, generation: int) -> Variant:
        known, labels = self._progress.variants.setdefault(cluster, {}), self._labels[cluster]
        if generation not in known or known[generation].labels != labels:
            try:
                outline = self._generations.outline(generation, cluster, self._clusters[cluster].labels)
                known[generation] = Variant(labels, identity().digest(outline))
            except Unfit as unfit:
                known[generation] = Variant(labels, problem=str(unfit))
        return known[generation]

    def would_change(self, cluster: str, generation: int) -> bool:
        written, row = self._progress.written.get(cluster), self.row_of(cluster)
        is_there = cluster in self._just_written or (row and not row.is_going)
        return (
            not (is_there and written and written.manifest)
            or written.manifest != self.variant(cluster, generation).manifest
        )

    def obstacle(self, cluster: str) -> str:
        row = self.row_of(cluster)
        return self._clusters[cluster].obstacle or ("its member is paused" if row and row.is_paused else "")

    def can_take(self, cluster: str) -> bool:
        """What is written where nothing runs it would land later, also after a halt. A first member harms nothing."""
        return not (self.obstacle(cluster) and self.row_of(cluster))

    def standing(self, cluster: str, generation: int) -> Standing:
        is_owed, refusal = self.would_change(cluster, generation), self._progress.refused.get(cluster)
        if is_owed and (problem := self.variant(cluster, generation).problem):
            return Standing(Health.REFUSED, problem)
        if is_owed and refusal and refusal[0] == generation:
            return Standing(Health.REFUSED, refusal[1])
        if obstacle := self.obstacle(cluster):
            return Standing(Health.UNAVAILABLE, obstacle)
        if is_owed:
            return Standing(Health.PENDING, "it has yet to get this")
        if cluster in self._just_written or (row := self.row_of(cluster)) is None:
            return Standing(Health.PROGRESSING, "it has yet to apply this")
        return _standing(row, self._progress.written[cluster], self._scaling_mark)

    def _scaling_mark(self, row: MemberRow) -> int:
        """One query answers for all that are not as they last were, so that a large wave does not ask for each."""
        if row.uid not in self._marks:
            last = {cluster: written.last_ready for cluster, written in self._progress.written.items()}
            moved = (one for one in self.rows if not one.is_ready or one.ready_since != last.get(one.ref.cluster))
            self._marks |= registry.scaling_marks([row.uid, *(one.uid for one in moved)])
        return self._marks[row.uid]

    def owed(self) -> list[str]:
        """The clusters to write to now."""
        return [
            cluster
            for cluster, generation in self._progress.assigned.items()
            if self.would_change(cluster, generation)
            and self.can_take(cluster)
            and not self.variant(cluster, generation).problem
            and not ((row := self.row_of(cluster)) and row.is_going)
        ]

    def expect_write(self, cluster: str) -> Callable[[], Apply]:
        """Until it is recorded, nothing is known of what the member holds. Its manifest is built only in its turn."""
        progress, row = self._progress, self.row_of(cluster)
        generation, before = progress.assigned[cluster], progress.written.get(cluster)
        which = generation, cluster, self._clusters[cluster].labels
        name = _key(ref_of(self._generations.outline(*which), cluster))
        written = progress.written[cluster] = Written(before.generation if before else 0, name)
        if before and row and before.member == written.member:
            held = {before.manifest: row.revision} if before.manifest else {}
            written.earlier = dict(sorted((before.earlier | held).items(), key=lambda pair: pair[1])[-MOST_EARLIER:])
        # Its own revision has the very objects that ran, and needs no Git.
        goes_back = generation < written.generation or generation == progress.rolled_back_at
        revision = written.earlier.get(self.variant(cluster, generation).manifest, 0) if goes_back else 0
        return lambda: Apply(self._generations.member(*which), cluster=cluster, rolls_back_to=revision)

    def record_write(self, cluster: str, problem: str | None) -> None:
        progress, generation = self._progress, self._progress.assigned[cluster]
        if problem:
            progress.refused[cluster] = generation, problem
            return
        progress.refused.pop(cluster, None)
        written = progress.written[cluster]
        written.generation, written.manifest = generation, self.variant(cluster, generation).manifest
        self._just_written.add(cluster)

    def forget_unused(self) -> None:
        progress, with_member = self._progress, {row.ref.cluster for row in self.rows}
        for cluster, generation in progress.assigned.items():
            if not self.would_change(cluster, generation):
                progress.written[cluster].generation = generation
                progress.refused.pop(cluster, None)
        targets = {wave.target for wave in progress.waves.values()} | {self._generations.newest}
        progress.variants = {
            cluster: {
                number: one
                for number, one in known.items()
                if number in targets or number == progress.assigned.get(cluster)
            }
            for cluster, known in progress.variants.items()
            if cluster in self._clusters
        }
        kept = with_member | progress.assigned.keys()
        progress.written = {cluster: one for cluster, one in progress.written.items() if cluster in kept}
        progress.refused = {cluster: one for cluster, one in progress.refused.items() if cluster in progress.assigned}
        progress.placed = {cluster: one for cluster, one in progress.placed.items() if cluster in self._clusters}
        progress.skipped = {cluster: one for cluster, one in progress.skipped.items() if cluster in self._clusters}


def _standing(row: MemberRow, written: Written, mark_of: Callable[[MemberRow], int]) -> Standing:
    """A lapse that began with a change of a workload's size is no sign of ill health."""
    if row.is_ready:
        if written.last_ready != row.ready_since:
            mark = mark_of(row)
            written.steady_since = row.ready_since if written.scaling_mark in (None, mark) else written.steady_since
            written.scaling_mark, written.last_ready = mark, row.ready_since
        return Standing(Health.READY, ready_since=written.steady_since)
    # How long a member may take is for the Fleet's own deadline to say.
    is_slow = row.ready["reason"] == NO_PROGRESS
    if row.state == State.STALLED and row.source_problem not in _PASSING and not is_slow:
        return Standing(Health.FAILED, row.message)
    is_scaling = written.scaling_mark is not None and written.scaling_mark != mark_of(row)
    return Standing(Health.SCALING if is_scaling else Health.PROGRESSING, row.message)
