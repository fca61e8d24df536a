"""The rollout's state machine under edits, failures, decisions, joins, departures and crashes in any order."""

from collections import defaultdict

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from controlplane.documents.values import clone
from controlplane.fleets.progress import Health, Progress
from controlplane.fleets.rollout import Rollout, Standing
from controlplane.fleets.schema import FleetSpec, Phase

WAVES = ["canary", "middle", "prod"]
CLUSTERS = [f"{wave}-{number}" for wave in WAVES for number in (1, 2)]
SOAK = 60


def spec_for(on_failure="Halt"):
    extras = [{"soak": f"{SOAK}s"}, {"maxConcurrent": 1}, {"approval": "Required"}]
    waves = [
        {"name": name, "clusterSelector": {"matchLabels": {"wave": name}}, **extra}
        for name, extra in zip(WAVES, extras, strict=True)
    ]
    return FleetSpec.from_document({"clusterSelector": {}, "template": {}, "waves": waves, "onFailure": on_failure})


class World:
    """Clusters that hold a generation, and a pass that stores its progress before it writes."""

    def __init__(self, on_failure="Halt"):
        self.spec, self.memory, self.now, self.newest = spec_for(on_failure), {}, 1000.0, 1
        self.waves_of = {cluster: cluster.split("-")[0] for cluster in CLUSTERS}
        self.holds, self.health, self.ready_since, self.down, self.decisions = {}, {}, {}, set(), []

    def standing(self, cluster, generation):
        if cluster in self.down:
            return Standing(Health.UNAVAILABLE)
        if self.holds.get(cluster) != generation:
            return Standing(Health.PENDING)
        return Standing(self.health[cluster], ready_since=self.ready_since.get(cluster, 0))

    def would_change(self, cluster, generation):
        return self.holds.get(cluster) != generation

    def can_take(self, cluster):
        return cluster not in self.down or cluster not in self.holds

    def report(self, cluster, health):
        if health == Health.READY and self.health.get(cluster) not in (Health.READY, Health.SCALING):
            self.ready_since[cluster] = self.now
        self.health[cluster] = health

    def run_pass(self, writes=None):
        rollout = Rollout(self.spec, Progress.of(self.memory), self, self.waves_of, self.now)
        for name, *arguments in self.decisions:
            getattr(rollout, name)(*arguments)
        rollout.advance(self.newest)
        self.memory, self.decisions = clone(rollout.progress.to_memory()), []
        owed = [
            pair for pair in rollout.progress.assigned.items() if self.would_change(*pair) and self.can_take(pair[0])
        ]
        for cluster, generation in owed[:writes]:
            self.write(cluster, generation)
        return rollout

    def write(self, cluster, generation):
        self.holds[cluster], self.health[cluster] = generation, Health.PROGRESSING

    def flourish(self, rounds=1, seconds=SOAK):
        for _ in range(rounds):
            for cluster in self.holds:
                self.report(cluster, Health.READY)
            self.run_pass()
            self.now += seconds

    def phase(self, wave):
        return self.memory["waves"][wave]["phase"]


class CheckedWorld(World):
    """It keeps its own record of what each wave has proved, from the clusters alone."""

    def __init__(self, on_failure):
        super().__init__(on_failure)
        self.proved, self.approved, self.skipped = defaultdict(set), set(), {}
        self.steady_since = {}

    def note_proofs(self):
        for wave in WAVES:
            for generation in range(1, self.newest + 1):
                mine = [
                    one for one in self.waves_of if self.waves_of[one] == wave and self.skipped.get(one, 0) < generation
                ]
                tried = [one for one in mine if self.holds.get(one) == generation]
                soak = SOAK if wave == "canary" else 0
                # One that joined after the generation had reached the wave is not waited for.
                cohort = self.memory.get("waves", {}).get(wave, {})
                owed = [one for one in mine if cohort.get("target") == generation and one in cohort["cohort"]]
                is_steady = all(
                    self.health[one] == Health.READY and self.now - self.ready_since[one] >= soak
                    for one in tried
                    if one in owed
                )
                if not mine or (
                    is_steady and set(owed) <= set(tried) and (tried or cohort.get("target") == generation)
                ):
                    self.proved[wave].add(generation)

    def run_pass(self, writes=None):
        self.note_proofs()
        before = self.memory.get("assigned", {})
        failed = [
            (WAVES.index(wave), self.holds[one])
            for one, wave in self.waves_of.items()
            if one in self.holds.keys() - self.down
            and self.health[one] == Health.FAILED
            and self.skipped.get(one, 0) < self.holds[one] == before.get(one)
        ]
        is_undoing = any(name == "undo" for name, *_ in self.decisions)
        rollout = super().run_pass(writes)
        for cluster, generation in rollout.progress.assigned.items():
            wave = self.waves_of[cluster]
            if generation > max(before.get(cluster, 0), rollout.progress.waves[wave].passed) and not is_undoing:
                fallen = [one for one in failed if one[0] < WAVES.index(wave) and one[1] == generation]
                assert not fallen, f"{cluster} was given {generation}, on which an earlier wave has failed"
        return rollout

    def write(self, cluster, generation):
        wave = self.waves_of[cluster]
        self.note_proofs()
        for earlier in WAVES[: WAVES.index(wave)]:
            assert generation in self.proved[earlier], f"{cluster} got {generation}, which {earlier} has not passed"
        assert wave != "prod" or generation in self.approved, f"{cluster} got {generation} without an approval"
        super().write(cluster, generation)


class Rollouts(RuleBasedStateMachine):
    @initialize(on_failure=st.sampled_from(["Halt", "Undo"]), head_start=st.integers(0, 8))
    def begin(self, on_failure, head_start):
        self.world = CheckedWorld(on_failure)
        if head_start > 4:
            self.approve(0)
        self.world.flourish(head_start)

    @rule()
    def edit(self):
        self.world.newest += 1

    @rule(writes=st.none() | st.integers(0, 2))
    def run_a_pass_that_may_crash(self, writes):
        self.world.run_pass(writes)

    @rule(rounds=st.integers(1, 4))
    def flourish(self, rounds):
        self.world.flourish(rounds)

    @rule(cluster=st.sampled_from(CLUSTERS), health=st.sampled_from([Health.READY, Health.FAILED, Health.PROGRESSING]))
    def report(self, cluster, health):
        self.world.now += 1
        if cluster in self.world.holds:
            self.world.report(cluster, health)

    @rule(cluster=st.sampled_from(CLUSTERS[:2]))
    def ship_and_lapse_unseen_in_the_soak(self, cluster):
        self.edit()
        self.world.flourish(2, seconds=SOAK / 2)
        self.report(cluster, Health.PROGRESSING)
        self.world.flourish(3, seconds=SOAK / 2)

    @rule(cluster=st.sampled_from(CLUSTERS[:4]))
    def ship_and_fail_before_the_approval(self, cluster):
        self.edit()
        self.world.flourish(6)
        self.report(cluster, Health.FAILED)
        self.approve(0)
        self.world.run_pass()

    @rule(seconds=st.sampled_from([1, SOAK, 700]))
    def wait(self, seconds):
        self.world.now += seconds

    @rule(age=st.integers(0, 2))
    def approve(self, age):
        self.world.approved.add(self.world.newest - age)
        self.world.decisions.append(("approve", "prod", self.world.newest - age))

    @rule()
    def retry(self):
        self.world.decisions.append(("retry",))

    @rule(age=st.integers(0, 1))
    def undo(self, age):
        self.world.decisions.append(("undo", max(1, self.world.newest - age), "asked"))

    @rule(cluster=st.sampled_from(CLUSTERS))
    def skip(self, cluster):
        self.world.skipped[cluster] = self.world.newest
        self.world.decisions.append(("skip", cluster, self.world.newest))

    @rule(cluster=st.sampled_from(CLUSTERS))
    def join_or_depart(self, cluster):
        if self.world.waves_of.pop(cluster, None):
            self.world.holds.pop(cluster, None)
        else:
            self.world.waves_of[cluster] = cluster.split("-")[0]

    @rule(cluster=st.sampled_from(CLUSTERS))
    def go_down_or_come_back(self, cluster):
        self.world.down ^= {cluster}

    @invariant()
    def no_more_change_at_once_than_allowed(self):
        world, middle = self.world, self.world.memory.get("waves", {}).get("middle", {})
        if middle.get("phase") == Phase.PROGRESSING and not world.skipped:
            assert (
                sum(
                    world.holds.get(one) == middle["target"] and one not in world.ready_since
                    for one in middle["cohort"]
                )
                <= 1
            )

    def teardown(self):
        """Whatever went before, a good change that is approved reaches every cluster."""
        if world := getattr(self, "world", None):
            world.down.clear()
            self.edit()
            self.approve(0)
            world.flourish(16)
            assert {cluster: world.holds.get(cluster) for cluster in world.waves_of} == dict.fromkeys(
                world.waves_of, world.newest
            )


TestRollouts = Rollouts.TestCase
TestRollouts.settings = settings(max_examples=150, stateful_step_count=40, deadline=None)


def rolled_out(on_failure="Halt"):
    world = World(on_failure)
    world.decisions.append(("approve", "prod", 1))
    world.flourish(8)
    assert set(world.holds.values()) == {1}
    return world


def test_changes_that_come_faster_than_a_soak_still_reach_later_waves():
    world = rolled_out()
    for _ in range(30):
        world.newest += 1
        world.flourish(seconds=SOAK / 4)
    assert world.holds["middle-2"] > 20


def test_a_fix_overtakes_a_change_that_soaks_so_that_it_never_passes():
    world = rolled_out()
    world.newest, seen = 2, set()
    world.flourish(2, seconds=1)
    assert world.phase("canary") == Phase.SOAKING
    world.newest = 3
    for _ in range(8):
        world.flourish()
        seen.add(world.holds["middle-1"])
    assert seen == {1, 3}


def test_a_lapse_between_two_passes_starts_the_soak_again_and_scaling_does_not():
    for health, phase in ((Health.PROGRESSING, Phase.SOAKING), (Health.SCALING, Phase.PASSED)):
        world = rolled_out()
        world.newest = 2
        world.flourish(2, seconds=SOAK / 2)
        world.report("canary-1", health)
        world.flourish(2, seconds=SOAK / 2)
        assert world.phase("canary") == phase


def test_undo_takes_back_earlier_waves_too_and_retry_starts_over():
    world = rolled_out("Undo")
    world.newest = 2
    world.flourish(3)
    assert (world.holds["canary-1"], world.holds["middle-1"], world.holds["middle-2"]) == (2, 2, 1)
    world.report("middle-1", Health.FAILED)
    world.run_pass()
    world.flourish(3)
    assert (set(world.holds.values()), world.phase("canary")) == ({1}, Phase.UNDONE)
    world.decisions.append(("retry",))
    world.run_pass()
    assert (world.holds["canary-1"], world.holds["middle-1"]) == (2, 1)


def test_a_canary_that_fails_after_it_passed_holds_an_approved_wave():
    world = rolled_out()
    world.newest = 2
    world.flourish(6)
    world.report("canary-1", Health.FAILED)
    world.decisions.append(("approve", "prod", 2))
    assert world.run_pass().held_by == {"prod": ["canary-1"]}
    assert world.holds["prod-1"] == 1


def test_a_wave_that_fails_while_a_newer_change_waits_for_it_asks_for_another_pass():
    world = rolled_out()
    world.newest = 2
    world.decisions.append(("approve", "prod", 2))
    while world.holds["prod-1"] != 2:
        world.flourish()
    world.newest = 3
    while world.memory["waves"]["middle"]["passed"] != 3:
        world.report("prod-1", Health.PROGRESSING)
        for cluster in CLUSTERS[:4]:
            world.report(cluster, Health.READY)
        world.run_pass()
        world.now += SOAK
    world.report("prod-1", Health.FAILED)
    assert (world.run_pass().next_time(), world.phase("prod")) == (world.now, Phase.HALTED)
    assert (world.run_pass().next_time(), world.phase("prod")) == (None, Phase.AWAITING_APPROVAL)
