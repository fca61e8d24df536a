"""Two real API servers: the running stack's sandbox, and that of the tests' own servers."""

import threading

from controlplane.administration import clusters
from controlplane.clusters.kubeconfig import read_kubeconfig
from reconcilers.firewall.sets import FIREWALL_SET
from reconcilers.testing import eventually
from reconcilers.testing.harness import TESTER
from tests.support.objects import ACCOUNT, cluster_bundle, config_map, example


def test_a_hanging_cluster_does_not_delay_the_other(stack, proxy):
    spec = {"server": proxy.endpoint.server, "token": proxy.endpoint.credentials.token}
    stack.call("POST", "/clusters", json={"metadata": {"name": "hanging"}, "spec": spec})
    released, hanging = threading.Event(), []

    def hang(request):
        # Its probes still succeed, so nothing spares the workers from trying.
        if request.method == "PATCH":
            hanging.append(request)
            released.wait()

    proxy.intercept = hang
    try:
        many = [cluster_bundle(config_map(f"hang-{n}"), name=f"hang-{n}") for n in range(200)]
        stack.call("POST", "/clusters/hanging/apply", json={"kind": "List", "items": many})
        eventually(lambda: len(hanging) >= 4)
        stack.call("POST", "/clusters/sandbox/apply", json=cluster_bundle(config_map("quick"), name="quick"))
        stack.await_ready("/clusters/sandbox/apis/controlplane.internal/v1/clusterbundles/quick")
        # No pass in the hanging cluster has even timed out by now.
        assert stack.call("GET", "/history?entry=run&cluster=hanging")["items"] == []
        stack.call("DELETE", "/clusters/hanging?confirm=hanging")
    finally:
        released.set()


def test_a_firewalls_shoot_access_goes_to_the_other_cluster(harness, definitions, stack, monkeypatch):
    shoot = clusters.register(TESTER, "shoot", read_kubeconfig(stack.directory / "kubeconfig")[1])
    monkeypatch.setenv("FIREWALL_SHOOT_CLUSTER", "shoot")
    resource = harness.until_ready(harness.apply(example("firewall")[0] | {"metadata": {"name": "far"}}))
    name = "firewall-controller-shoot-access-far"
    assert harness.cluster.get(ACCOUNT, name, "firewall") is None
    assert (
        shoot.server.rpartition(":")[2] in harness.cluster.find(FIREWALL_SET)[0]["spec"]["template"]["spec"]["userdata"]
    )

    clusters.set_paused(TESTER, shoot, "maintenance")
    stack.kubectl("delete", "clusterrole", name)
    harness.until(lambda: "maintenance" in harness.condition(resource, "RBACProvisioned")["message"])
    assert stack.live("clusterrole", name) is None
    clusters.set_paused(TESTER, shoot, "")
    harness.until(lambda: stack.live("clusterrole", name))
    harness.act("delete", resource)
    harness.until(lambda: harness.get(resource) is None)
    assert stack.live("serviceaccount", name, "-n", "firewall") is None
