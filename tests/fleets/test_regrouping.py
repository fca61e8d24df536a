"""The state machine when waves are renamed, reordered or emptied, and when a failed canary moves on."""

import pytest

from controlplane.fleets.progress import Health
from controlplane.fleets.schema import Phase
from tests.fleets.test_state_machine import SOAK, World, rolled_out


def rename(world, old, new):
    waves = [wave.model_copy(update={"name": new}) if wave.name == old else wave for wave in world.spec.waves]
    world.spec = world.spec.model_copy(update={"waves": waves})
    world.waves_of = {cluster: new if wave == old else wave for cluster, wave in world.waves_of.items()}


def test_renaming_a_wave_does_not_spare_it_its_soak():
    world = rolled_out()
    world.newest = 2
    world.flourish(2, seconds=1)
    rename(world, "canary", "first")
    world.flourish(3, seconds=1)
    assert (world.phase("first"), world.holds["middle-1"]) == (Phase.SOAKING, 1)


def test_a_new_wave_can_go_back_to_what_its_clusters_had_passed():
    world = rolled_out("Undo")
    world.newest = 2
    rename(world, "canary", "first")
    world.run_pass()
    world.report("canary-1", Health.FAILED)
    world.run_pass()
    assert set(world.holds.values()) == {1}


def test_a_write_that_is_owed_does_not_follow_a_cluster_into_a_wave_that_has_passed_nothing():
    world = World()
    world.run_pass(writes=0)
    world.waves_of["canary-1"] = "prod"
    world.flourish(8)
    assert "canary-1" not in world.holds


def test_a_wave_that_is_moved_to_the_front_holds_those_behind_it():
    world = rolled_out()
    world.newest, world.down = 2, {"middle-1"}
    world.flourish(4)
    canary, middle, prod = world.spec.waves
    world.spec = world.spec.model_copy(update={"waves": [middle, canary, prod]})
    world.decisions.append(("approve", "prod", 2))
    world.flourish(2)
    assert world.holds["prod-1"] == 1


@pytest.mark.parametrize("on_failure", ["Halt", "Undo"])
def test_emptying_a_wave_that_failed_lets_nothing_through_until_a_retry(on_failure):
    world = rolled_out(on_failure)
    world.newest = 2
    world.run_pass()
    world.report("canary-1", Health.FAILED)
    world.run_pass()
    del world.waves_of["canary-1"], world.waves_of["canary-2"]
    world.flourish(2)
    assert world.holds["middle-1"] == 1
    world.decisions.append(("retry",))
    world.run_pass()
    assert world.holds["middle-1"] == 2


def test_what_a_canary_failed_on_stays_held_while_the_canary_tries_the_fix():
    world = rolled_out()
    world.newest = 2
    world.flourish(6)
    world.report("canary-1", Health.FAILED)
    world.decisions.append(("approve", "prod", 2))
    world.run_pass()
    world.newest, seen = 3, set()
    world.run_pass()
    for _ in range(12):
        world.flourish(seconds=SOAK / 2)
        seen.add(world.holds["prod-1"])
    assert (seen, world.phase("prod"), world.memory["waves"]["prod"]["target"]) == ({1}, Phase.AWAITING_APPROVAL, 3)


def test_pausing_a_failed_canary_lifts_no_hold_and_its_recovery_does():
    world = rolled_out()
    world.newest = 2
    world.flourish(6)
    world.report("canary-1", Health.FAILED)
    world.run_pass()
    world.down.add("canary-1")
    world.decisions.append(("approve", "prod", 2))
    assert world.run_pass().held_by == {"prod": ["canary-1"]}
    world.down.clear()
    world.flourish()
    assert world.holds["prod-1"] == 2
