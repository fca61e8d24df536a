"""Clusters that join and leave, and members that go."""

import pytest

from controlplane.administration import clusters
from controlplane.clusters.models import Cluster
from controlplane.store.errors import Conflict
from controlplane.store.representation import manifest
from controlplane.store.targets import Target
from controlplane.store.writes import changes
from reconcilers.testing.harness import TESTER
from tests.fleets.support import CANARY, PROD, member
from tests.support.objects import bundle, config_map


def test_a_cluster_that_joins_gets_what_last_passed_its_wave(harness, sites):
    sites.label("west", tier=None)
    sites.ship(sites.fleet())
    fleet = harness.apply(sites.fleet("2", (CANARY, PROD | {"approval": "Required"})))
    sites.until_reason(fleet, "AwaitingApproval")
    sites.label("west")
    sites.until(lambda: sites.versions() == ("2", "1", "1"))
    sites.decide("approve", fleet, "prod", 2)
    sites.until_reason(fleet, "Reconciled")
    assert sites.versions() == ("2", "2", "2")


def test_a_label_that_one_cluster_lacks_fails_that_cluster_alone(harness, sites):
    sites.label("east", region=None)
    template = bundle(config_map("settings", version="${cluster.labels.region}", script="${HOME} $${cluster.name}"))
    fleet = harness.apply(sites.fleet(waves=({"name": "all", "maxConcurrent": 1},), template=template))
    sites.until(lambda: sites.versions() == ("lab", None, "eu"))
    assert "east (the cluster has no label region)" in sites.until_reason(fleet, "MemberRefused")
    assert member("west").spec["objects"][0]["data"]["script"] == "${HOME} ${cluster.name}"
    sites.label("east")
    sites.until_reason(fleet, "Reconciled")


def test_by_default_a_member_outlives_its_selection_and_its_fleet(harness, sites):
    fleet = sites.ship(sites.fleet())
    uid = member("west").pk
    sites.label("west", tier=None)
    sites.until(lambda: member("west").owner_id is None)
    sites.label("west")
    sites.until(lambda: member("west").owner_id)
    harness.act("delete", fleet)
    sites.until(lambda: harness.get(fleet) is None)
    assert (sites.versions(), member("west").pk, member("west").owner_id) == (("1", "1", "1"), uid, None)


def test_members_are_deleted_in_waves_and_more_than_half_only_after_confirm(harness, sites):
    waves = (CANARY | {"soak": "10m"}, PROD)
    sites.ship(sites.fleet())
    fleet = sites.ship(sites.fleet(waves=waves, onDeselect="Delete"))
    sites.label("west", tier=None)
    sites.until(lambda: member("west") is None)
    harness.act("delete", fleet)
    assert "2 of its 2 members" in sites.until_reason(fleet, "PruneNeedsConfirmation")
    assert sites.versions() == ("1", "1", None)
    harness.act("confirm", fleet)
    sites.until(lambda: member("sandbox") is None)
    sites.settle()
    assert sites.versions() == (None, "1", None)
    harness.advance(601)
    sites.until(lambda: harness.get(fleet) is None)
    assert sites.versions() == (None, None, None)


def test_a_confirmation_does_not_cover_those_that_leave_later(harness, sites):
    fleet = sites.ship(sites.fleet(onDeselect="Delete"))
    harness.act("confirm", fleet, 1)
    sites.settle()
    for name in ("east", "west"):
        sites.label(name, tier=None)
    sites.until_reason(fleet, "PruneNeedsConfirmation")
    assert sites.versions() == ("1", "1", "1")


def test_a_removed_cluster_is_forgotten_and_left_as_it_is(harness, sites):
    fleet = sites.ship(sites.fleet(onDeselect="Delete"))
    clusters.remove(TESTER, Cluster.objects.get(name="west"), is_confirmed=True)
    sites.until(lambda: harness.get(fleet)["status"]["clusters"] == 2)
    assert (harness.condition(fleet)["status"], sites.versions()) == ("True", ("1", "1", "1"))


def test_a_namesake_is_taken_only_on_request_and_a_hand_edit_points_to_the_fleet(harness, sites):
    harness.until_ready(harness.apply(bundle(config_map("settings", version="mine"), name="shop")))
    fleet = harness.apply(sites.fleet())
    sites.until(lambda: "not ours" in harness.condition(fleet)["message"])
    sites.settle()
    assert sites.versions() == ("mine", None, None)
    harness.act("annotate", fleet, {"controlplane.internal/adopt": "true"})
    sites.until_reason(fleet, "Reconciled")

    own = manifest(member("sandbox"))
    for action, *arguments in (("patch", {"spec": {"allowEmpty": True}}), ("rollback", 1), ("delete",)):
        with pytest.raises(Conflict, match="belongs to the Fleet shop"):
            harness.act(action, own, *arguments)
    with changes(TESTER) as batch:
        batch.abandon(Target.of(member("east")))
    sites.until(lambda: member("east"))
