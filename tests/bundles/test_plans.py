import json

import pytest

from controlplane.documents.values import dig
from controlplane.store.models import Resource
from reconcilers import ObjectType
from tests.support.database import dump
from tests.support.objects import (
    ACCOUNT,
    ADOPT,
    CLAIM,
    CONFIG_MAP,
    DEPLOYMENT,
    POD,
    ROLE,
    SERVICE,
    broker,
    bundle,
    cluster_bundle,
    config_map,
    container_of,
    definition,
    encoded,
    make,
    role_binding,
    secret,
    workload,
)

PAUSED = {"annotations": {"controlplane.internal/paused": "adopting"}}


def outline(plan):
    return {(change["action"], change["kind"], change["name"]) for change in plan["changes"]}


def test_a_plan_lists_everything_and_writes_nothing(harness, api, proxy):
    claim = make(CLAIM, "data", spec={"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}})
    app = harness.apply(
        bundle(workload("web"), config_map("same"), config_map("old"), claim, secret("s", a="old-password", b="same"))
    )
    harness.until_ready(app)
    harness.cluster.create(config_map("theirs"))
    harness.settle()
    harness.stop_watching()
    bad = make(SERVICE, "bad", spec={"ports": [{"port": 70000}]})
    objects = [
        workload("web", image="app:2"),
        config_map("same"),
        config_map("new"),
        secret("s", a="new-password", b="same"),
    ]
    api("GET", "/clusters")
    before = dump(), len(proxy.writes)

    def plan(*more):
        answer = api("POST", f"/clusters/sandbox/plan?namespace={harness.namespace}", bundle(*objects, *more))
        assert not [
            word for word in ("old-password", "new-password") if word in answer.text or encoded(word) in answer.text
        ]
        return answer.json()["items"][0]

    common = {("change", "Deployment", "web"), ("change", "Secret", "s"), ("create", "ConfigMap", "new")}
    clean = plan()
    assert outline(clean) == common | {("delete", "ConfigMap", "old"), ("keep", "PersistentVolumeClaim", "data")}
    diffs = {change["name"]: change.get("diff") for change in clean["changes"]}
    assert diffs["web"] == [{"field": "spec.template.spec.containers[name=app].image", "from": "app:1", "to": "app:2"}]
    assert diffs["s"] == [{"field": "data.a", "from": "[redacted]", "to": "[redacted]"}]
    failing = plan(config_map("theirs"), bad)
    assert outline(failing) == outline(clean) | {("conflict", "ConfigMap", "theirs"), ("error", "Service", "bad")}
    assert (clean["notes"], failing["notes"]) == ([], ["Nothing is pruned while an object fails."])
    assert (dump(), len(proxy.writes)) == before


def test_a_plan_looks_past_gates_and_is_empty_once_converged(harness):
    [plan] = harness.plan(broker())
    assert (plan["result"], len(plan["changes"])) == ("created", 6)
    assert plan["changes"][-1]["message"] == f"Deployment {harness.namespace}/orders-publisher would be created"
    harness.until_ready(harness.apply(broker()))
    [plan] = harness.plan(broker())
    assert (plan["result"], plan["changes"]) == ("unchanged", [])


def test_a_first_bundles_plan_finds_conflicts_and_says_what_it_could_not_check(harness):
    harness.cluster.create(config_map("theirs"))
    first, second = harness.plan(
        bundle(config_map("theirs"), config_map("both")), bundle(config_map("both"), name="rival")
    )
    assert outline(first) == {("conflict", "ConfigMap", "theirs"), ("create", "ConfigMap", "both")}
    assert "permissions" in first["changes"][0]["unchecked"]
    assert outline(second) == {("conflict", "ConfigMap", "both")}


@pytest.mark.parametrize("how", ["update", "apply"])
def test_adoption_restarts_nothing_and_a_dropped_field_then_leaves(harness, proxy, how):
    def web(**container):
        return workload("web", metadata={"namespace": harness.namespace}, container=container)

    made = web(env=[{"name": "DEBUG", "value": "1"}], workingDir="/srv")
    if how == "update":
        harness.cluster.create(made)
    else:
        path = f"/apis/apps/v1/namespaces/{harness.namespace}/deployments/web"
        harness.cluster.client.transport.request(
            "PATCH", path, {"fieldManager": "kubectl"}, json.dumps(made).encode(), "application/apply-patch+yaml"
        )

    app = harness.apply(bundle(made, metadata=PAUSED))
    harness.settle()
    assert outline(harness.plan(bundle(made))[0]) == {("conflict", "Deployment", "web")}
    [plan] = harness.plan(bundle(made, metadata=ADOPT))
    assert [(change["action"], change.get("diff")) for change in plan["changes"]] == [("adopt", None)]
    harness.apply(bundle(made, metadata=ADOPT))
    harness.settle()
    assert not [request for request in proxy.writes if "deployments" in request.path]

    harness.act("resume", app)
    harness.until_ready(app)
    assert harness.cluster.get(DEPLOYMENT, "web")["metadata"]["generation"] == 1
    harness.until_ready(harness.apply(bundle(web())))
    assert container_of(harness.cluster.get(DEPLOYMENT, "web")).keys().isdisjoint({"env", "workingDir"})


def test_an_adopted_secrets_old_copy_stays_out_of_the_plan(harness):
    copy = {
        "annotations": {"kubectl.kubernetes.io/last-applied-configuration": '{"stringData": {"a": "older-password"}}'}
    }
    harness.cluster.create(secret("s", copy, a="old-password"))
    changed = {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": "{}"}}
    [plan] = harness.plan(bundle(secret("s", changed, a="new-password"), metadata=ADOPT))
    assert "data.a" in [change["field"] for change in plan["changes"][0]["diff"]]
    assert "password" not in json.dumps(plan)


def test_an_adoption_that_never_arrived_gives_no_right_to_delete(harness, proxy):
    harness.cluster.create(config_map("a", key="theirs"))
    harness.until_ready(harness.apply(bundle(name="first")))
    proxy.intercept = lambda request: (401, {}, b"") if request.method == "PATCH" else None
    app = harness.apply(bundle(config_map("a", key="ours"), metadata=ADOPT))
    harness.run_pass(app)
    assert len(harness.children(app)) == 1
    proxy.intercept = lambda request: None
    harness.act("delete", app)
    harness.until(lambda: harness.get(app) is None)
    assert dig(harness.cluster.get(CONFIG_MAP, "a"), "data") == {"key": "theirs"}


def test_an_adoption_that_the_server_refuses_leaves_the_managers_as_they_were(harness):
    theirs = harness.cluster.create(make(SERVICE, "s", spec={"ports": [{"port": 80}]}))
    app = harness.apply(bundle(make(SERVICE, "s", spec={"ports": [{"port": 80, "targetPort": 70000}]}), metadata=ADOPT))
    harness.until(lambda: harness.condition(app, "Stalled")["status"] == "True")
    assert harness.cluster.get(SERVICE, "s") == theirs


def test_one_resource_that_cannot_be_planned_does_not_hide_the_others(harness, api):
    for name in "ab":
        harness.apply(broker(name))
    Resource.objects.filter(name="a").update(spec={"retired": 1})
    first, second = api("GET", "/clusters/sandbox/plan").json()["items"]
    assert ("no longer fits" in first["error"], len(second["changes"])) == (True, 6)


def test_what_needs_another_new_object_is_unchecked_and_hides_no_deletion(harness):
    harness.until_ready(harness.apply(bundle(config_map("old"))))
    binding = role_binding("b", "reader")
    binding["roleRef"]["kind"] = "Role"
    pod = make(POD, "p", spec={"serviceAccountName": "own", "containers": [{"name": "app", "image": "app:1"}]})
    [plan] = harness.plan(bundle(make(ROLE, "reader", rules=[]), binding, make(ACCOUNT, "own"), pod))
    assert [change["action"] for change in plan["changes"]] == ["create"] * 4 + ["delete"]
    assert {change["kind"]: change["unchecked"] for change in plan["changes"] if "unchecked" in change} == {
        "RoleBinding": f"Role {harness.namespace}/reader does not exist yet",
        "Pod": f"ServiceAccount {harness.namespace}/own does not exist yet",
    }


def test_a_field_that_comes_with_the_new_definition_is_unchecked(harness):
    group = f"{harness.namespace}.example"

    def app(**fields):
        schema = {"type": "object", "properties": {name: {"type": "string"} for name in fields}}
        gadget = make(ObjectType(f"{group}/v1", "Gadget"), "g", **fields)
        return cluster_bundle(definition(group, schema=schema), gadget, namespace=harness.namespace)

    harness.until_ready(harness.apply(app(old="a")))
    [plan] = harness.plan(app(old="a", new="b"))
    assert [(change["action"], change.get("unchecked")) for change in plan["changes"]] == [
        ("change", None),
        ("change", "its CRD has yet to change"),
    ]
