"""The state machine of a rollout. It only says which generation each cluster is to hold, and reads and writes nothing.

Waves form a pipeline: each takes the newest generation that the one before it has passed.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from controlplane.documents.durations import seconds_in
from controlplane.documents.wording import listing
from controlplane.fleets.progress import Health, Progress, WaveProgress
from controlplane.fleets.regrouping import regroup
from controlplane.fleets.schema import FleetSpec, Phase, Wave

# After a retry, a member that had failed gets this long to look again.
GRACE_SECONDS = 30
MOST_LOST_SOAKS = 3


@dataclass(frozen=True)
class Standing:
    health: Health
    message: str = ""
    # When it last became Ready, where that is known. It shows a lapse that no pass saw.
    ready_since: float = 0


class Members(Protocol):
    def standing(self, cluster: str, generation: int) -> Standing: ...

    def would_change(self, cluster: str, generation: int) -> bool:
        """Whether that generation's content for the cluster differs from what it holds."""

    def can_take(self, cluster: str) -> bool:
        """False while it has a member and is unavailable."""


class Rollout:
    def __init__(
        self, spec: FleetSpec, progress: Progress, members: Members, waves_of: Mapping[str, str], now: float
    ) -> None:
        self.progress = progress
        self.clusters: dict[str, list[str]] = defaultdict(list)
        # By wave: the clusters of earlier waves that have failed on its target since they passed.
        self.held_by: dict[str, list[str]] = {}
        self._spec = spec
        self._members = members
        self._waves_of = waves_of
        self._now = now
        self._has_more_to_take = False
        self._deadline = seconds_in(spec.progress_deadline)
        for cluster, wave in waves_of.items():
            self.clusters[wave].append(cluster)
        regroup(progress, {rule.name: self.clusters[rule.name] for rule in spec.all_waves}, members.would_change)

    def approve(self, wave: str, generation: int) -> None:
        if state := self.progress.waves.get(wave):
            state.approved = [*(one for one in state.approved if one >= state.target), generation]

    def skip(self, cluster: str, generation: int) -> None:
        self.progress.skipped[cluster] = generation
        wave = self.progress.waves.get(self._waves_of.get(cluster, ""))
        if wave and wave.phase == Phase.HALTED:
            self._resume(wave)
        elif wave and wave.phase == Phase.UNDONE:
            self.retry()

    def retry(self) -> None:
        self.progress.fallen = {}
        for wave in self.progress.waves.values():
            if wave.phase == Phase.HALTED:
                self._resume(wave)
                wave.retried_at = self._now
            elif wave.phase == Phase.UNDONE:
                wave.phase, wave.target = Phase.PASSED if wave.passed else Phase.PENDING, wave.passed

    def undo(self, generation: int, why: str) -> None:
        """Each wave goes back to the last other generation that passed it. One that has none keeps what it has."""
        for name, wave in self.progress.waves.items():
            if wave.passed == generation:
                wave.passed, wave.before = wave.before, 0
            if wave.target == generation:
                wave.phase, wave.failure, wave.awaited = Phase.UNDONE, why, {}
            for cluster in self.clusters[name] if wave.passed else ():
                if self.progress.assigned.get(cluster) == generation:
                    self.progress.assigned[cluster] = wave.passed

    def advance(self, newest: int) -> None:
        """`newest` is the Fleet's generation, or 0 while its source is unresolved."""
        self._place()
        self._note_fallen()
        offered, earlier, passed = newest, list[str](), list[int]()
        for rule in self._spec.all_waves:
            wave, clusters = self.progress.waves[rule.name], self.clusters[rule.name]
            if not clusters and wave.is_stopped and offered <= wave.target and len(earlier) < len(self._waves_of):
                # Taking its clusters away does not mend what failed there.
                offered = 0
                continue
            if not clusters:
                # It proves nothing and holds nothing up. It starts afresh once a cluster joins it.
                wave.phase, wave.target, wave.cohort, wave.awaited = Phase.PENDING, wave.passed, [], {}
                continue
            wave.cohort = [cluster for cluster in wave.cohort if self._waves_of.get(cluster) == rule.name]
            if self._may_take(rule, wave, offered, earlier):
                self._take(wave, offered, clusters)
            if not (wave.passed and wave.cohort):
                wave.cohort = list(clusters)
            if wave.phase == Phase.AWAITING_APPROVAL and not self._lacks_approval(rule, wave, wave.target):
                wave.phase = Phase.PROGRESSING
            if wave.is_under_way:
                self._work(rule, wave, earlier)
            # One that has just passed or failed may have a newer generation waiting, of which nothing else tells.
            self._has_more_to_take |= not wave.is_under_way and offered > wave.target
            # A wave can be ahead of one that was filled, or moved before it, since.
            passed.append(wave.passed)
            offered = wave.passed if wave.passed == min(passed) else 0
            earlier += clusters
        self._catch_up()

    def next_time(self) -> float | None:
        """When something is due if nothing else happens."""
        if self._has_more_to_take:
            return self._now
        times = []
        for rule in self._spec.all_waves:
            if (wave := self.progress.waves[rule.name]).is_under_way:
                times += [since + self._deadline for since in wave.awaited.values()]
                times += [wave.soaking_since + rule.soak_seconds, wave.retried_at + GRACE_SECONDS]
        return min((time for time in times if time > self._now), default=None)

    def is_skipped(self, cluster: str, generation: int) -> bool:
        return self.progress.skipped.get(cluster, 0) >= max(generation, 1)

    def _place(self) -> None:
        progress = self.progress
        for cluster in progress.assigned.keys() - self._waves_of.keys():
            del progress.assigned[cluster]
        for cluster, name in self._waves_of.items():
            if progress.placed.get(cluster) != name:
                progress.assigned.pop(cluster, None)
                if passed := progress.waves[name].passed:
                    progress.assigned[cluster] = passed
            progress.placed[cluster] = name

    def _note_fallen(self) -> None:
        """A failure stands until the cluster is Ready on that same generation, whatever else it gets meanwhile."""
        progress, fallen = self.progress, {}
        current = {number for wave in progress.waves.values() for number in (wave.target, wave.passed)}
        for cluster, held in progress.assigned.items():
            generations = current.intersection(progress.fallen.get(cluster, ()))
            health = self._members.standing(cluster, held).health
            if health == Health.FAILED:
                generations.add(held)
            elif health == Health.READY:
                generations.discard(held)
            if generations:
                fallen[cluster] = sorted(generations)
        progress.fallen = fallen

    def _fallen_on(self, generation: int, clusters: list[str]) -> list[str]:
        fallen = (one for one in clusters if generation in self.progress.fallen.get(one, ()))
        return [one for one in fallen if not self.is_skipped(one, generation)]

    def _catch_up(self) -> None:
        """For those that joined, or were skipped."""
        for cluster, name in self._waves_of.items():
            if self.progress.assigned.get(cluster, 0) < (passed := self.progress.waves[name].passed):
                self.progress.assigned[cluster] = passed

    def _may_take(self, rule: Wave, wave: WaveProgress, offered: int, earlier: list[str]) -> bool:
        """A fix overtakes what is under way, but not twice running, or frequent changes would let nothing pass."""
        if offered <= wave.target or not wave.is_under_way or self._fallen_on(wave.target, earlier):
            return offered > wave.target
        is_rollback = wave.target < self.progress.rolled_back_at <= offered
        return is_rollback or not (wave.has_overtaken or self._lacks_approval(rule, wave, offered))

    def _take(self, wave: WaveProgress, generation: int, clusters: list[str]) -> None:
        wave.has_overtaken, wave.target, wave.cohort = wave.is_under_way, generation, list(clusters)
        self._resume(wave)
        wave.phase = Phase.AWAITING_APPROVAL

    def _resume(self, wave: WaveProgress) -> None:
        wave.phase, wave.failure, wave.awaited = Phase.PROGRESSING, "", {}
        wave.soaking_since = wave.lost_soaks = 0

    def _lacks_approval(self, rule: Wave, wave: WaveProgress, generation: int) -> bool:
        """What changes none of its clusters needs none."""
        is_asked = rule.needs_approval and generation not in wave.approved
        return is_asked and any(self._members.would_change(cluster, generation) for cluster in self.clusters[rule.name])

    def _work(self, rule: Wave, wave: WaveProgress, earlier: list[str]) -> None:
        assigned, target = self.progress.assigned, wave.target
        cohort = [cluster for cluster in wave.cohort if not self.is_skipped(cluster, target)]
        for cluster in cohort:
            if assigned.get(cluster) != target and not self._members.would_change(cluster, target):
                assigned[cluster] = target
        standings = {one: self._members.standing(one, target) for one in cohort if assigned.get(one) == target}
        self._keep_time(wave, standings)
        if failures := self._failures(wave, standings):
            self._fail(wave, listing(failures))
        elif waiting := [cluster for cluster in cohort if cluster not in standings]:
            busy = sum(one.health not in (Health.READY, Health.REFUSED) for one in standings.values())
            self._start(rule, wave, waiting, rule.at_once(len(wave.cohort)) - busy, earlier)
        else:
            self._soak(rule, wave, list(standings.values()))

    def _keep_time(self, wave: WaveProgress, standings: Mapping[str, Standing]) -> None:
        """The deadline runs only while a cluster could become Ready."""
        resting = (Health.READY, Health.UNAVAILABLE, Health.REFUSED)
        awaited = (cluster for cluster, standing in standings.items() if standing.health not in resting)
        wave.awaited = {cluster: wave.awaited.get(cluster, self._now) for cluster in awaited}

    def _failures(self, wave: WaveProgress, standings: Mapping[str, Standing]) -> list[str]:
        failures, is_lenient = [], self._now < wave.retried_at + GRACE_SECONDS and wave.retried_at
        for cluster, since in wave.awaited.items():
            standing = standings[cluster]
            if standing.health == Health.FAILED and not is_lenient:
                failures.append(f"{cluster} has failed: {standing.message}")
            elif self._now >= since + self._deadline:
                failures.append(f"{cluster} is not Ready after {self._spec.progress_deadline}: {standing.message}")
        return failures

    def _fail(self, wave: WaveProgress, why: str) -> None:
        wave.phase, wave.failure, wave.awaited = Phase.HALTED, why, {}
        for cluster in wave.cohort:
            # A write that is still owed must not land later.
            if self.progress.assigned.get(cluster) == wave.target and self._members.would_change(cluster, wave.target):
                del self.progress.assigned[cluster]
        if self._spec.on_failure == "Undo":
            self.undo(wave.target, why)

    def _start(self, rule: Wave, wave: WaveProgress, waiting: list[str], room: int, earlier: list[str]) -> None:
        wave.phase, wave.soaking_since, target = Phase.PROGRESSING, 0, wave.target
        if fallen := self._fallen_on(target, earlier):
            self.held_by[rule.name] = fallen
            return
        for cluster in list(filter(self._members.can_take, waiting))[: max(room, 0)]:
            self.progress.assigned[cluster], wave.awaited[cluster], wave.needs_soak = target, self._now, True

    def _soak(self, rule: Wave, wave: WaveProgress, standings: list[Standing]) -> None:
        """A cluster that was refused fails alone. But a wave of only those has proved nothing."""
        tried = [one for one in standings if one.health != Health.REFUSED]
        healths = {one.health for one in tried}
        if wave.phase == Phase.SOAKING:
            is_steady = all(one.ready_since <= wave.soaking_since for one in tried)
            if not (is_steady and healths <= {Health.READY, Health.SCALING}):
                wave.phase, wave.soaking_since = Phase.PROGRESSING, 0
                wave.lost_soaks += Health.UNAVAILABLE not in healths
        if wave.lost_soaks >= MOST_LOST_SOAKS:
            self._fail(wave, f"its members lost their readiness {MOST_LOST_SOAKS} times during the soak")
        elif healths <= {Health.READY} and (tried or not standings):
            if wave.phase != Phase.SOAKING:
                wave.phase, wave.soaking_since = Phase.SOAKING, self._now
            if not wave.needs_soak or self._now >= wave.soaking_since + rule.soak_seconds:
                wave.before, wave.passed = wave.passed, wave.target
                wave.phase, wave.needs_soak, wave.has_overtaken = Phase.PASSED, False, False
