"""One pass over a Fleet: decide, store that, write the members that are owed, and retire those that leave."""

from collections.abc import Callable, Iterator
from typing import Any

from controlplane import clock
from controlplane.db import fetch, release_connection
from controlplane.documents.values import Object
from controlplane.fleets import registry, retirement
from controlplane.fleets.generations import Generations
from controlplane.fleets.members import FleetMembers
from controlplane.fleets.progress import Progress
from controlplane.fleets.registry import MemberRow
from controlplane.fleets.retirement import Leaver, Removal
from controlplane.fleets.rollout import Rollout
from controlplane.fleets.schema import FleetSpec, FleetStatus, Phase
from controlplane.kinds.context import Context
from controlplane.kinds.intents import Apply, Delete
from controlplane.store.models import Operation, Resource, Revision

Fleet = Context[FleetSpec, FleetStatus]
_TOLD = {
    Phase.AWAITING_APPROVAL: ("ApprovalWanted", "waits for approval of"),
    Phase.PASSED: ("WavePassed", "has passed"),
    Phase.HALTED: ("RolloutHalted", "has halted"),
    Phase.UNDONE: ("RolloutUndone", "has undone"),
}


class FleetPass:
    """Get it with `fleet.once(FleetPass)`."""

    def __init__(self, fleet: Fleet) -> None:
        [row] = fetch(Resource, "uid = %(uid)s", {"uid": fleet.uid}, ("spec", "memory", "status", "last_pass"))
        clusters, spec = registry.clusters(), fleet.spec
        self.fleet, self.now = fleet, clock.now().timestamp()
        self.progress, self.generations = Progress.of(fleet.memory), Generations(fleet, row)
        self.members = FleetMembers(self.progress, self.generations, clusters, registry.members_of(fleet.uid))
        self.waves_of = {} if fleet.deleting else spec.waves_of({name: one.labels for name, one in clusters.items()})
        self.rollout = Rollout(spec, self.progress, self.members, self.waves_of, self.now)
        self.leavers = {member.uid: member for member in self.members.rows if self._is_leaving(member)}
        self.removal = Removal()
        self.writes: dict[str, Callable[[], Apply]] = {}
        if not row.is_held:
            self._decide()
        release_connection()

    def remember(self) -> None:
        self.members.forget_unused()
        self.fleet.memory = self.progress.to_memory()

    def deletions(self) -> Iterator[Delete]:
        """Under `onDeselect: Keep`, `reason_to_keep` turns each into a release."""
        why = "its Fleet was deleted" if self.fleet.deleting else "its Fleet no longer wants it"
        uids = self.leavers if self.fleet.spec.on_deselect == "Keep" else (one.uid for one in self.removal.now)
        return (Delete(self.leavers[uid].ref, why) for uid in uids)

    def reason_to_keep(self, live: Object) -> str | None:
        is_kept = self.fleet.spec.on_deselect == "Keep" and live["metadata"]["uid"] in self.leavers
        return "onDeselect is Keep" if is_kept else None

    def _is_leaving(self, member: MemberRow) -> bool:
        cluster = member.ref.cluster
        return cluster not in self.waves_of or self.members.row_of(cluster) not in (None, member)

    def _decide(self) -> None:
        progress, spec = self.progress, self.fleet.spec
        before = {name: (wave.phase, wave.target) for name, wave in progress.waves.items()}
        for revision in self._new_revisions():
            self._take(*revision)
        self.rollout.advance(self.generations.newest)
        if spec.on_deselect == "Delete":
            counts = len(self.members.rows)
            self.removal = retirement.next_removal(
                progress.retirement, self._leavers(), counts, spec.all_waves, self.now
            )
        self.writes = {cluster: self.members.expect_write(cluster) for cluster in self.members.owed()}
        for name, wave in progress.waves.items():
            if wave.phase in _TOLD and (wave.phase, wave.target) != before[name]:
                reason, words = _TOLD[wave.phase]
                text = f"Wave {name} {words} generation {wave.target}{f': {wave.failure}' if wave.failure else ''}"
                self.fleet.event(reason, text, warning=bool(wave.failure))
        if self.writes or self.removal.now:
            self.remember()
            self.fleet.checkpoint()

    def _new_revisions(self) -> list[tuple[int, str, int, str, Any]]:
        revisions = Revision.objects.filter(resource_uid=self.fleet.uid, number__gt=self.progress.revision)
        known = revisions.filter(generation__lte=self.fleet.generation).order_by("number")
        return list(known.values_list("number", "operation", "generation", "author", "details"))

    def _take(self, number: int, operation: str, generation: int, author: str, details: Any) -> None:
        self.progress.revision = number
        match operation:
            case Operation.APPROVE:
                self.rollout.approve(details["wave"], details["generation"])
            case Operation.SKIP:
                self.rollout.skip(details["cluster"], generation)
            case Operation.RETRY:
                self.rollout.retry()
            case Operation.UNDO:
                self.rollout.undo(details["generation"], f"{author} asked for that")
            case Operation.ROLLBACK:
                self.progress.rolled_back_at = generation
            case Operation.CONFIRM if generation == self.fleet.generation:
                retirement.confirm(self.progress.retirement, self._leavers())

    def _leavers(self) -> list[Leaver]:
        return [
            Leaver(
                uid,
                cluster := member.ref.cluster,
                self.progress.placed.get(cluster, ""),
                member.is_going,
                is_replaced=cluster in self.waves_of,
                is_skipped=self.rollout.is_skipped(cluster, self.fleet.generation),
            )
            for uid, member in self.leavers.items()
        ]
