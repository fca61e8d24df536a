"""Situations that must end in progress, or in advice that holds."""

from controlplane.apply.labels import PRUNE
from controlplane.store.models import Resource
from tests.support.objects import (
    BINDING,
    CLAIM,
    CONFIG_MAP,
    NAMESPACE,
    bundle,
    cluster_bundle,
    config_map,
    secret,
    workload,
)


def test_a_bundle_in_a_terminating_namespace_says_so_and_can_be_deleted(harness):
    held = config_map("held", {"finalizers": ["test.example/held"]})
    app = harness.until_ready(harness.apply(bundle(config_map("a"), held)))
    harness.cluster.delete(NAMESPACE, harness.namespace)
    harness.until(lambda: not harness.cluster.find(BINDING) and not harness.cluster.get(CONFIG_MAP, "a"))
    harness.settle()
    assert "bind another role" not in harness.condition(app)["message"]
    harness.act("delete", app)
    harness.until(lambda: not Resource.objects.exists(), 20)
    harness.cluster.patch(CONFIG_MAP, "held", {"metadata": {"finalizers": None}})


def test_an_injection_holds_our_own_kinds(harness):
    harness.cluster.patch(NAMESPACE, harness.namespace, {"metadata": {"labels": {"test": harness.namespace}}})

    def injection(*objects):
        spec = {"namespaceSelector": {"matchLabels": {"test": harness.namespace}}, "objects": list(objects)}
        head = {"apiVersion": "controlplane.internal/v1", "kind": "NamespaceInjection", "metadata": {"name": "i"}}
        return head | {"spec": spec}

    inner = bundle(config_map("a", where="${namespace}"), secret("s", key="a long password"))
    assert [change["action"] for change in harness.plan(injection(inner))[0]["changes"]] == ["create"]
    saved = harness.until_ready(harness.apply(injection(inner)))
    assert [(child["kind"], child.get("stored")) for child in harness.children(saved)] == [("Bundle", True)]
    assert harness.until(lambda: harness.cluster.get(CONFIG_MAP, "a"))["data"] == {"where": harness.namespace}
    harness.apply(injection())
    harness.until(lambda: not Resource.objects.filter(kind="Bundle").exists())
    assert harness.cluster.get(CONFIG_MAP, "a") is None


def test_a_bundle_says_that_one_of_our_own_kinds_is_no_object(harness):
    app = harness.apply(
        cluster_bundle(bundle(config_map("a"), name="inner"), config_map("b", {"namespace": harness.namespace}))
    )
    harness.run_pass(app)
    assert "save it as a resource of its own" in harness.condition(app, "Stalled")["message"]


def test_raw_manifests_sent_as_resources_get_one_piece_of_advice(harness, api):
    answer = api("POST", "/clusters/sandbox/plan", {"kind": "List", "items": [config_map("a"), config_map("b")]})
    [cause] = answer.json()["details"]["causes"]
    assert "/objects" in cause["message"]


def test_a_claim_that_waits_for_its_pods_does_not_hold_back_their_older_workload(harness):
    web = workload("web", replicas=0)
    harness.until_ready(harness.apply(bundle(web)))
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    metadata = {"name": "data", "annotations": {PRUNE: "true"}, "finalizers": ["test.example/in-use"]}
    app = harness.apply(bundle(web, {"apiVersion": "v1", "kind": CLAIM.kind, "metadata": metadata, "spec": spec}))
    harness.run_pass(app)
    harness.act("delete", app)
    harness.run_pass(app)
    assert [child["name"] for child in harness.children(app)] == ["data"]
    harness.cluster.patch(CLAIM, "data", {"metadata": {"finalizers": None}})
