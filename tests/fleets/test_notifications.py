"""What a rollout tells."""

from tests.fleets.support import CANARY, PROD
from tests.notifications.support import add, deliver
from tests.support.objects import CONFIG_MAP, config_map
from tests.support.receivers import Receiver


def test_a_rollout_tells_of_its_halt_its_approval_its_undoing_and_its_end_but_not_of_each_member(harness, sites):
    with Receiver() as receiver:
        add(receiver.url)
        harness.cluster.create(config_map("settings", version="theirs"))
        waves = (CANARY, PROD | {"approval": "Required"})
        fleet = harness.apply(sites.fleet(waves=waves))
        sites.until_reason(fleet, "RolloutHalted")
        harness.cluster.delete(CONFIG_MAP, "settings")
        harness.apply(sites.fleet("2", waves))
        sites.until_reason(fleet, "AwaitingApproval")
        sites.decide("approve", fleet, "prod", 2)
        sites.until_reason(fleet, "Reconciled")
        harness.apply(sites.fleet("3", waves))
        sites.until_reason(fleet, "AwaitingApproval")
        sites.decide("undo", fleet, 3)
        sites.until_reason(fleet, "RolloutUndone")
        deliver()
    told = [(body["data"]["subject"]["kind"], body["type"]) for body in receiver.bodies]
    expected = ["rolloutHalted", "approvalWanted", "recovered", "approvalWanted", "rolloutUndone"]
    assert [event for kind, event in told if kind == "Fleet"] == expected
    assert [event for kind, event in told if kind == "Bundle"] == ["stalled", "recovered"]
