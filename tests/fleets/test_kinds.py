"""Templates of kinds other than bundles, through an upgrade and its undoing."""

import pytest

from controlplane.documents.values import dig, merge_patch
from controlplane.fleets import decisions
from controlplane.kinds.registry import installed
from controlplane.stack.simulator import simulators
from controlplane.store.writes import changes
from reconcilers.testing.harness import TESTER
from tests.fleets.support import FLEET, member
from tests.support.objects import make, workload

UPGRADES = {
    "RestartTrigger": {"minInterval": "1m"},
    "Broker": {"dispatcher": {"replicas": 3}},
    "FirewallDeployment": {"template": {"spec": {"controllerVersion": "v2.4.0"}}},
}


@pytest.mark.parametrize("kind", UPGRADES)
def test_a_member_of_any_kind_is_upgraded_in_place_and_taken_back(harness, definitions, kind):
    provider = installed().by_name(kind)
    harness.cluster.create(workload("web"))
    template = {"apiVersion": provider.parent.api_version, "kind": kind, "metadata": {"namespace": harness.namespace}}

    def ship(spec):
        return harness.apply(make(FLEET, "shop", spec={"clusterSelector": {}, "template": template | {"spec": spec}}))

    def member_at(fleet, generation):
        def is_there():
            harness.cluster.simulate([simulator.type for simulator in simulators(harness.cluster.client)])
            cells = [cell for wave in dig(harness.get(fleet), "status", "waves") or () for cell in wave["clusters"]]
            return [(cell["state"], cell.get("generation")) for cell in cells] == [("Ready", generation)]

        harness.until(is_there)
        return member("sandbox")

    first = member_at(ship(provider.example), 1)
    fleet = ship(merge_patch(provider.example, UPGRADES[kind]))
    second = member_at(fleet, 2)
    # A Broker's generated uuid is among what stays.
    assert (second.pk, second.spec) == (first.pk, merge_patch(first.spec, UPGRADES[kind]))
    with changes(TESTER) as batch:
        decisions.undo(batch, harness.target(fleet))
    assert member_at(fleet, 1).spec == first.spec
