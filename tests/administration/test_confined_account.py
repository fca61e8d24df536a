"""The account that `controlplane rbac --bundles-in` prints."""

import io
import threading
from datetime import timedelta
from itertools import product

import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone

from controlplane.engine.inventory.coverage import CHILD_IS_WATCHED, Coverage
from controlplane.engine.models import InventoryItem, Orphan, Watch
from controlplane.engine.watching import polling, upkeep
from controlplane.engine.watching.children import ChildRecorder
from controlplane.queue import resyncs
from controlplane.store.models import Resource, Work
from reconcilers import ObjectType
from reconcilers.testing import eventually
from tests.support.objects import CONFIG_MAP, DEPLOYMENT, NAMESPACE, SECRET, bundle, config_map, make, secret, workload
from tests.support.people import api_as, person
from tests.support.rbac import grant, may, printed

RBAC = "rbac.authorization.k8s.io"
TRIGGER = ObjectType("controlplane.internal/v1", "RestartTrigger")


@pytest.fixture
def other(harness):
    harness.create_namespace(f"{harness.namespace}-b")
    return f"{harness.namespace}-b"


@pytest.fixture
def confine(harness, servers, api):
    """Gives the engine the account for the test's namespace. A later call changes the same account's rights."""
    given = []

    def run(*arguments):
        credentials = grant(servers, harness.namespace, *arguments, "--bundles-in", harness.namespace)
        if not given:
            given.append(api("PATCH", "/clusters/sandbox", {"spec": {"token": credentials.token}}))
            assert given[0].status_code == 200

    return run


def missing(api, kinds=""):
    return api("GET", f"/clusters/sandbox/check?kinds={kinds}").json()["missingPermissions"]


def is_covered(harness, namespace, object_type=CONFIG_MAP):
    return Coverage().is_live(harness.entry.pk, object_type, namespace)


def assert_healed(harness, app, namespace=""):
    harness.cluster.patch(CONFIG_MAP, "a", {"data": {"key": "tampered"}}, namespace)
    harness.until(lambda: harness.cluster.get(CONFIG_MAP, "a", namespace)["data"] == {"key": "1"}, 15)
    assert "child" in next(run for run in reversed(harness.runs(app)) if run["actions"])["triggers"]


@pytest.mark.parametrize("kinds", [["Bundle"], ["RestartTrigger", "ConfigMapPropagation"], []])
def test_it_has_no_rights_in_other_namespaces(harness, confine, kinds):
    confine(*kinds)
    client, account = harness.cluster.client, f"system:serviceaccount:kube-system:{harness.namespace}"
    contents = [("", "secrets"), ("", "configmaps"), ("apps", "deployments"), (RBAC, "rolebindings")]
    asked = [
        *product(["get", "list", "watch", "create", "patch", "delete"], contents, [""]),
        ("bind", (RBAC, "clusterroles"), "admin"),
        ("impersonate", ("", "users"), "controlplane:namespace:kube-system"),
        ("impersonate", ("", "groups"), "system:masters"),
        ("impersonate", ("", "serviceaccounts"), "default"),
    ]
    assert [
        (verb, resource)
        for verb, (group, resource), name in asked
        if may(client, account, namespace="kube-system", verb=verb, group=group, resource=resource, name=name)
    ] == []
    assert not may(client, account, verb="impersonate", resource="users", name="controlplane:namespace:default")


def test_its_bundles_are_applied_healed_pruned_and_deleted(harness, confine, api, proxy):
    confine("Bundle")
    assert missing(api, "Bundle") == []
    app = harness.until_ready(harness.apply(bundle(config_map("a", key="1"), secret("b", key="1"))))
    assert missing(api) == []
    harness.until(lambda: Watch.objects.live().count() == 3, 15)
    assert_healed(harness, app)

    harness.settle()
    proxy.requests.clear()
    harness.run_pass(app)
    assert [request.path for request in proxy.requests if not (request.is_watch or request.is_list)] == []
    Work.objects.update(passed_at=timezone.now() - timedelta(minutes=2))
    resyncs.mark_due(60, 3600, CHILD_IS_WATCHED)
    assert Work.objects.get(pk=app["metadata"]["uid"]).due_at is None

    harness.until_ready(harness.apply(bundle(config_map("a", key="1"))))
    assert harness.cluster.get(SECRET, "b") is None
    harness.act("delete", app)
    harness.until(lambda: not Resource.objects.exists())
    assert harness.cluster.get(CONFIG_MAP, "a") is None


def test_a_later_namespace_is_trusted_only_once_it_is_watched(harness, confine, other, proxy, monkeypatch):
    confine("Bundle", "--bundles-in", other)
    first = harness.until_ready(harness.apply(bundle(config_map("a", key="1"))))
    eventually(lambda: is_covered(harness, harness.namespace), 15)
    release = threading.Event()
    harness.callback(release.set)
    proxy.intercept = lambda seen: seen.is_list and f"{other}/configmaps" in seen.path and release.wait() and None
    second = harness.apply(bundle(config_map("a", key="1"), metadata={"namespace": other}))
    harness.until(lambda: harness.condition(second).get("status") == "True")
    harness.cluster.delete(CONFIG_MAP, "a", other)
    harness.run_pass(second)
    assert harness.cluster.get(CONFIG_MAP, "a", other)

    monkeypatch.setattr(polling, "GRACE_SECONDS", 0)
    monkeypatch.setattr(polling, "READY_SECONDS", 0)
    harness.until(lambda: not Work.objects.exclude(due_at=None).exists() and Watch.objects.live().count() >= 1)
    polling.poll_unwatched()
    due = {str(work.pk) for work in Work.objects.exclude(due_at=None)}
    assert (second["metadata"]["uid"] in due, first["metadata"]["uid"] in due) == (True, False)

    release.set()
    harness.until(lambda: is_covered(harness, other), 15)
    assert_healed(harness, second, other)
    assert harness.children(first)[0]["health"] == "Current"


def test_a_namespace_that_is_lost_troubles_no_other_and_its_bundle_can_go(harness, confine, other, api):
    confine("Bundle", "--bundles-in", other)
    kept, lost = (
        harness.until_ready(harness.apply(bundle(config_map("a", key="1"), metadata={"namespace": namespace})))
        for namespace in (harness.namespace, other)
    )
    harness.cluster.delete(NAMESPACE, other)
    eventually(lambda: harness.cluster.get(NAMESPACE, other) is None)
    harness.stop_watching()
    harness.start_watching()
    eventually(lambda: other in Watch.objects.get(kind="ConfigMap").problem and is_covered(harness, harness.namespace))
    assert not is_covered(harness, other)
    assert f"create rolebindings.{RBAC} in {other}" in missing(api)
    assert_healed(harness, kept)

    harness.act("delete", lost)
    harness.until(lambda: not Resource.objects.filter(namespace=other).exists(), 30)
    upkeep.match_watches_to_need()
    eventually(lambda: Watch.objects.live().count() == Watch.objects.count(), 15)


def test_a_namespace_is_followed_for_as_long_as_it_holds_an_orphan(harness, confine, other):
    confine("Bundle", "--bundles-in", other)
    harness.until_ready(harness.apply(bundle(config_map("a"))))
    app = harness.until_ready(harness.apply(bundle(config_map("a"), metadata={"namespace": other})))
    labels = harness.cluster.get(CONFIG_MAP, "a", other)["metadata"]["labels"]
    harness.cluster.create(config_map("stray", {"namespace": other, "labels": labels}))
    eventually(Orphan.objects.filter(name="stray").exists, 15)
    harness.act("delete", app)
    harness.until(lambda: harness.get(app) is None and not is_covered(harness, other), 15)
    harness.cluster.delete(CONFIG_MAP, "stray", other)
    eventually(lambda: not Orphan.objects.filter(name="stray").exists(), 5)


def test_one_watch_takes_over_once_the_whole_cluster_may_be_listed(harness, confine, servers):
    confine("Bundle")
    app = harness.until_ready(harness.apply(bundle(config_map("a", key="1"))))
    eventually(lambda: Watch.objects.get(kind="ConfigMap").namespaces == [harness.namespace], 15)
    grant(servers, harness.namespace, "Bundle")
    eventually(lambda: Watch.objects.live().filter(kind="ConfigMap", namespaces=None).exists(), 30)
    assert_healed(harness, app)


def test_a_namespaces_late_event_does_not_outlast_the_takeover(harness, confine, servers, monkeypatch):
    listed, narrow, late = ChildRecorder.listed, [], []

    def list_then_lag(recorder, names):
        listed(recorder, names)
        if recorder._watch.kind == "ConfigMap" and "namespace" in recorder._kind:
            narrow.append(recorder)
        elif recorder._watch.kind == "ConfigMap" and late:
            narrow[-1].changed({(harness.namespace, "a"): late.pop()})

    def stored():
        return InventoryItem.objects.get(kind="ConfigMap").observed["resourceVersion"]

    monkeypatch.setattr(ChildRecorder, "listed", list_then_lag)
    confine("Bundle")
    harness.until_ready(harness.apply(bundle(config_map("a"))))
    eventually(lambda: narrow, 15)
    late.append(harness.cluster.get(CONFIG_MAP, "a"))
    harness.cluster.patch(CONFIG_MAP, "a", {"data": {"more": "1"}})
    latest = harness.cluster.get(CONFIG_MAP, "a")["metadata"]["resourceVersion"]
    eventually(lambda: stored() == latest)
    grant(servers, harness.namespace, "Bundle")
    eventually(lambda: Watch.objects.live().filter(kind="ConfigMap", namespaces=None).exists(), 30)
    assert (late, stored()) == ([], latest)


def test_its_triggers_restart(harness, confine, api):
    confine("RestartTrigger")
    harness.cluster.create(secret("key", password="one"))
    harness.cluster.create(workload("web", replicas=0, container={"envFrom": [{"secretRef": {"name": "key"}}]}))
    harness.until_ready(harness.apply(make(TRIGGER, "web", spec={"targets": [{"kind": "Deployment", "name": "web"}]})))
    assert missing(api) == []
    harness.cluster.patch(SECRET, "key", {"stringData": {"password": "two"}})
    harness.until(lambda: harness.cluster.get(DEPLOYMENT, "web")["metadata"]["generation"] == 2, 15)


def test_a_namespace_grant_needs_the_account_to_see_all_bindings(harness, confine, api):
    def save():
        return editor("POST", f"/clusters/sandbox/apply?namespace={harness.namespace}", bundle())

    confine("Bundle")
    labels = {"pod-security.kubernetes.io/enforce": "baseline"}
    harness.cluster.patch(NAMESPACE, harness.namespace, {"metadata": {"labels": labels}})
    editor = api_as(person("eve", "edit", namespace=harness.namespace))
    refusal = save()
    assert (refusal.status_code, "--namespace-grants" in refusal.text) == (403, True)
    assert missing(api, "Bundle") == [f"list clusterrolebindings.{RBAC}", f"list rolebindings.{RBAC}"]
    confine("Bundle", "--namespace-grants")
    eventually(lambda: missing(api, "Bundle") == [], 15)
    assert save().status_code == 200


def test_a_kind_that_cannot_be_confined_is_named():
    warnings = io.StringIO()
    call_command("rbac", "Bundle", "Broker", "--bundles-in", "shop", stdout=io.StringIO(), stderr=warnings)
    assert ("Broker" in warnings.getvalue(), "Bundle" in warnings.getvalue()) == (True, False)


@pytest.mark.parametrize("namespace", ["shop,web", "", "Shop"])
def test_what_is_no_namespace_is_refused(namespace):
    with pytest.raises(CommandError, match="--bundles-in"):
        printed("Bundle", "--bundles-in", namespace)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [(["Bundle", "--bundles-in", "shop"], True), (["FirewallDeployment"], True), (["RestartTrigger"], False)],
)
def test_definitions_may_be_read_for_kinds_that_own_custom_objects(arguments, expected):
    [role] = [document for document in printed(*arguments) if document["kind"] == "ClusterRole"]
    readable = {resource for rule in role["rules"] if "get" in rule["verbs"] for resource in rule["resources"]}
    assert ({"customresourcedefinitions", "storageclasses"} <= readable) == expected
