from controlplane.monitoring import metrics
from tests.fleets.support import FLEET
from tests.support.objects import bundle, config_map, make


def test_a_pass_that_a_fleet_is_owed_shows_in_the_queues_metrics(harness):
    harness.apply(make(FLEET, "shop", spec={"clusterSelector": {}, "template": bundle(config_map("a"))}))
    lines = metrics.exposition().decode().splitlines()
    assert 'controlplane_queue_depth{cluster="(fleet)"} 1.0' in lines
    assert not [line for line in lines if line.startswith("controlplane_cluster_") and "(fleet)" in line]
