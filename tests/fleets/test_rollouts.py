"""Waves, soaks, approvals and failures, over three real API servers."""

import pytest

from controlplane.administration import clusters
from controlplane.clusters.models import Cluster
from controlplane.store.errors import Conflict
from controlplane.store.models import FeedEntry, Revision
from controlplane.store.targets import Target
from controlplane.store.writes import changes
from reconcilers.testing.harness import TESTER
from tests.fleets.support import CANARY, PROD, member
from tests.support.answers import hang_up
from tests.support.objects import CONFIG_MAP, DEPLOYMENT, POD, bundle, config_map, workload

SOAKING = (CANARY | {"soak": "10m"}, PROD)
APPROVED = (CANARY, PROD | {"approval": "Required"})


def test_each_cluster_gets_a_member_of_its_own_and_then_all_is_silent(harness, sites):
    patch = {"metadata": {"labels": {"region": "${cluster.labels.region}"}}}
    fleet = sites.ship(sites.fleet(overrides=[{"clusterSelector": {"matchLabels": {"env": "prod"}}, "patch": patch}]))
    assert [one.get(CONFIG_MAP, "settings")["data"]["where"] for one in sites.outsiders.values()] == [
        "sandbox",
        "east",
        "west",
    ]
    assert [member(name).labels for name in sites.outsiders] == [{}, {"region": "us"}, {"region": "eu"}]
    assert [fleet["status"][count] for count in ("clusters", "updated", "ready")] == [3, 3, 3]
    assert str(member("east").owner_id) == fleet["metadata"]["uid"]
    sites.settle()
    before = FeedEntry.objects.count(), harness.runs(fleet), harness.events(fleet)
    harness.advance(3600)
    harness.run_pass(fleet)
    sites.settle()
    assert (FeedEntry.objects.count(), harness.runs(fleet), harness.events(fleet)) == before


def test_a_wave_waits_for_the_soak_of_the_newest_content_and_not_of_an_earlier_one(harness, sites):
    sites.ship(sites.fleet())
    fleet = harness.apply(sites.fleet("2", SOAKING))
    sites.until_reason(fleet, "Soaking")
    harness.advance(590)
    harness.apply(sites.fleet("3", SOAKING))
    sites.until_reason(fleet, "Soaking")
    harness.advance(590)
    sites.settle()
    assert sites.versions() == ("3", "1", "1")
    harness.advance(11)
    sites.until_reason(fleet, "Reconciled")
    assert sites.versions() == ("3", "3", "3")
    assert Revision.objects.filter(resource_uid=member("east").pk).count() == 2


def test_a_ready_of_earlier_content_passes_no_wave(harness, sites):
    sites.ship(sites.fleet())
    fleet = harness.apply(sites.fleet("2"))
    for _ in range(3):
        harness.run_pass(fleet)
    assert member("sandbox").condition("Ready")["status"] == "True"
    assert (member("sandbox").generation, member("east").generation) == (2, 1)


def test_an_approval_counts_for_its_generation_alone(harness, sites):
    sites.ship(sites.fleet())
    fleet = harness.apply(sites.fleet("2", APPROVED))
    assert "approval of generation 2" in sites.until_reason(fleet, "AwaitingApproval")
    harness.apply(sites.fleet("3", APPROVED))
    sites.until(lambda: "generation 3" in harness.condition(fleet)["message"] and sites.phases(fleet)[0] == "Passed")
    with pytest.raises(Conflict, match="is at generation 3, not 2"):
        sites.decide("approve", fleet, "prod", 2)
    sites.decide("approve", fleet, "prod", 3)
    sites.until_reason(fleet, "Reconciled")
    harness.apply(sites.fleet("4", APPROVED))
    sites.until_reason(fleet, "AwaitingApproval")
    assert sites.versions() == ("4", "3", "3")


def test_an_edit_that_changes_no_member_needs_no_soak_or_approval(sites):
    sites.ship(sites.fleet())
    sites.ship(sites.fleet(waves=(SOAKING[0], APPROVED[1])))
    assert member("east").revision == 1


def test_no_more_clusters_change_at_once_than_allowed(harness, sites):
    waves = ({"name": "all", "maxConcurrent": "50%"},)
    fleet = harness.apply(sites.fleet(waves=waves, image="app:1"))
    sites.until(lambda: sites.outsiders["east"].find(POD), starts_pods=False)
    assert (member("sandbox"), member("west")) == (None, None)
    sites.until_reason(fleet, "Reconciled")


@pytest.mark.parametrize("on_failure", ["Halt", "Undo"])
def test_a_member_that_misses_the_deadline_stops_the_rollout_until_a_fix_overtakes_it(harness, sites, on_failure):
    waves = (CANARY, PROD | {"maxConcurrent": 1})
    sites.ship(sites.fleet(waves=waves, image="app:1"))
    broken = bundle(config_map("settings", version="2"), workload("web", image="app:broken"))
    override = {"clusterSelector": {"matchLabels": {"env": "prod"}}, "patch": {"spec": broken["spec"]}}
    fleet = harness.apply(sites.fleet("2", waves, "app:1", overrides=[override], onFailure=on_failure))
    sites.until(lambda: sites.versions() == ("2", "2", "1"))
    harness.advance(601)
    message = sites.until_reason(fleet, {"Halt": "RolloutHalted", "Undo": "RolloutUndone"}[on_failure])
    assert "east is not Ready after 10m" in message
    sites.until(lambda: sites.versions() == {"Halt": ("2", "2", "1"), "Undo": ("1", "1", "1")}[on_failure])
    last = Revision.objects.filter(resource_uid=member("east").pk).latest("number")
    assert last.operation == {"Halt": "update", "Undo": "rollback"}[on_failure]
    sites.ship(sites.fleet("3", waves, "app:3"))
    assert sites.versions() == ("3", "3", "3")


def test_a_member_that_stalls_halts_at_once_and_goes_on_after_a_retry(harness, sites):
    harness.cluster.create(config_map("settings", version="theirs"))
    fleet = harness.apply(sites.fleet())
    assert "not ours" in sites.until_reason(fleet, "RolloutHalted")
    harness.cluster.delete(CONFIG_MAP, "settings")
    sites.until(lambda: member("sandbox").is_ready)
    sites.settle()
    assert sites.versions() == ("1", None, None)
    sites.decide("retry", fleet)
    sites.until_reason(fleet, "Reconciled")


def test_undo_by_hand_and_a_rollback_both_take_the_clusters_back(harness, sites):
    sites.ship(sites.fleet())
    fleet = sites.ship(sites.fleet("2"))
    sites.decide("undo", fleet)
    sites.until(lambda: sites.versions() == ("1", "1", "1"))
    assert "tester asked" in sites.until_reason(fleet, "RolloutUndone")
    assert {event["reason"] for event in harness.events(fleet) if event["type"] == "Warning"} == {"RolloutUndone"}
    sites.ship(sites.fleet("3"))
    harness.act("rollback", fleet, 2)
    sites.until_reason(fleet, "Reconciled")
    assert sites.versions() == ("2", "2", "2")


@pytest.mark.parametrize("trouble", ["unreachable", "paused", "its member is paused"])
def test_an_unavailable_cluster_is_named_fails_nothing_and_can_be_skipped(harness, sites, trouble):
    def set_trouble(is_on):
        if trouble == "unreachable":
            sites.proxies["east"].intercept = hang_up if is_on else lambda request: None
            sites.probe("east")
        elif trouble == "paused":
            clusters.set_paused(TESTER, Cluster.objects.get(name="east"), "maintenance" * is_on)
        else:
            with changes(TESTER) as batch:
                (batch.pause if is_on else batch.resume)(Target.of(member("east")))

    waves = ({"name": "first", "clusterSelector": {"matchLabels": {"env": "prod"}}},)
    sites.ship(sites.fleet(waves=waves))
    set_trouble(True)
    fleet = harness.apply(sites.fleet("2", waves, onFailure="Undo"))
    sites.until(lambda: sites.versions() == ("1", "1", "2") and member("west").is_ready)
    harness.advance(3600)
    harness.run_pass(fleet)
    message = sites.until_reason(fleet, "ClusterUnavailable")
    assert "east" in message
    assert trouble in message
    sites.decide("skip", fleet, "east")
    sites.until_reason(fleet, "ClusterSkipped")
    assert sites.versions() == ("2", "1", "2")
    set_trouble(False)
    sites.until_reason(fleet, "Reconciled")
    assert sites.versions() == ("2", "2", "2")


@pytest.mark.parametrize(("lapse", "reason"), [("scaling", "Reconciled"), ("a lost pod", "Soaking")])
def test_scaling_costs_a_soak_nothing_and_a_lost_pod_starts_it_again(harness, sites, lapse, reason):
    fleet = harness.apply(sites.fleet(waves=SOAKING, image="app:1"))
    sites.until_reason(fleet, "Soaking")
    harness.advance(500)
    if lapse == "scaling":
        harness.cluster.patch(DEPLOYMENT, "web", {"spec": {"replicas": 3}}, subresource="scale")
    else:
        harness.cluster.delete(POD, harness.cluster.find(POD)[0]["metadata"]["name"])
    sites.until(lambda: harness.get(fleet)["status"]["ready"] == 0, starts_pods=False)
    sites.until(lambda: harness.get(fleet)["status"]["ready"] == 1)
    harness.advance(101)
    sites.settle()
    sites.until_reason(fleet, reason)
    assert (member("east") is None) == (reason == "Soaking")


def test_a_crash_after_a_write_neither_repeats_nor_loses_it(harness, sites, crash):
    sites.ship(sites.fleet())
    fleet = harness.apply(sites.fleet("2", SOAKING))
    crash(harness, fleet)
    assert member("sandbox").generation == 2
    harness.act("rollback", fleet, 1)
    sites.until_reason(fleet, "Reconciled")
    assert (sites.versions(), member("sandbox").generation, member("east").generation) == (("1", "1", "1"), 3, 1)


def test_a_paused_fleet_goes_no_further(harness, sites):
    sites.ship(sites.fleet())
    fleet = harness.apply(sites.fleet("2", SOAKING))
    sites.until_reason(fleet, "Soaking")
    harness.act("pause", fleet)
    harness.advance(601)
    sites.settle()
    assert (sites.versions(), sites.phases(fleet)) == (("2", "1", "1"), ["Soaking", "Passed"])
    harness.act("resume", fleet)
    sites.until_reason(fleet, "Reconciled")


def test_a_members_cause_reaches_the_fleets_message(harness, sites):
    fleet = harness.apply(sites.fleet(image="app:broken"))

    def is_told():
        harness.advance(2)
        return "cannot pull the image app:broken" in harness.condition(fleet)["message"]

    sites.until(is_told)
    assert harness.condition(fleet)["reason"] == "Progressing"


def test_a_held_wave_names_the_clusters_that_hold_it(harness, sites):
    fleet = harness.apply(sites.fleet(waves=APPROVED))
    sites.until_reason(fleet, "AwaitingApproval")
    harness.cluster.patch(CONFIG_MAP, "settings", {"immutable": True, "data": {"version": "stuck"}})
    sites.until_reason(fleet, "MemberFailed")
    sites.decide("approve", fleet, "prod", 1)
    sites.until(lambda: [one.get("heldBy") for one in harness.get(fleet)["status"]["waves"]] == [None, ["sandbox"]])


def test_a_second_undo_does_not_take_back_what_the_first_restored(harness, sites):
    for version in "12":
        sites.ship(sites.fleet(version))
    fleet = harness.apply(sites.fleet("3", (CANARY, PROD | {"approval": "Required"})))
    sites.until_reason(fleet, "AwaitingApproval")
    sites.decide("undo", fleet)
    sites.until_reason(fleet, "RolloutUndone")
    with pytest.raises(Conflict, match="roll it back"):
        sites.decide("undo", fleet)
