"""Some aggregated APIs cannot create by an apply. The proxy makes ConfigMaps behave like their kinds."""

import pytest

from controlplane.clusters.client import ClusterClient
from controlplane.clusters.errors import ApiError
from controlplane.db import release_connection
from controlplane.store.models import Work
from tests.support.answers import status
from tests.support.objects import CONFIG_MAP, DEPLOYMENT, actions_of, bundle, cluster_bundle, config_map, workload

NO_VERSION = status(500, "error with field Metadata.ResourceVersion = '1' (field must not be set for a Create request)")
NO_OBJECT = status(404, 'configmaps "a" not found', "NotFound")


def refusing(answer, plural="configmaps"):
    return lambda seen: answer if f"/{plural}/" in seen.path and b'"resourceVersion":"1"' in seen.body else None


def managers(live):
    return [(entry["manager"], entry["operation"]) for entry in live["metadata"]["managedFields"]]


@pytest.mark.parametrize("answer", [NO_VERSION, NO_OBJECT])
def test_it_is_planned_created_and_ours_like_any_other(harness, proxy, answer):
    proxy.intercept = refusing(answer)
    wanted = bundle(config_map("a", kept="1", dropped="1"))
    assert [change["action"] for change in harness.plan(wanted)[0]["changes"]] == ["create"]
    assert harness.cluster.get(CONFIG_MAP, "a") is None
    app = harness.until_ready(harness.apply(wanted))
    assert managers(harness.cluster.get(CONFIG_MAP, "a")) == [("controlplane", "Apply")]
    harness.until_ready(harness.apply(bundle(config_map("a", kept="1"))))
    assert harness.cluster.get(CONFIG_MAP, "a")["data"] == {"kept": "1"}
    assert [action for action, _, _ in actions_of(harness.runs(app))] == ["created", "changed"]


def test_a_strangers_object_is_not_touched(harness, proxy):
    proxy.intercept = refusing(NO_VERSION)
    theirs = harness.cluster.create(config_map("a", key="theirs"))
    with pytest.raises(ApiError) as refusal:
        ClusterClient(proxy.endpoint).create(config_map("a", {"namespace": harness.namespace}, key="ours"))
    assert refusal.value.reason == "Conflict"
    assert harness.cluster.get(CONFIG_MAP, "a") == theirs


def test_a_creation_that_is_cut_short_is_finished_later(harness, proxy):
    app = harness.until_ready(harness.apply(bundle(config_map("a", kept="1", dropped="1"))))
    harness.cluster.delete(CONFIG_MAP, "a")
    denial, creation = status(403, "not now", "Forbidden"), refusing(NO_VERSION)
    proxy.intercept = lambda request: creation(request) or (denial if request.method == "PATCH" else None)
    made = harness.until(lambda: harness.cluster.get(CONFIG_MAP, "a"))
    assert harness.condition(app)["status"] == "False"
    proxy.intercept = creation
    harness.until_ready(harness.apply(bundle(config_map("a", kept="1"))))
    live = harness.cluster.get(CONFIG_MAP, "a")
    assert (live["metadata"]["uid"], live["data"]) == (made["metadata"]["uid"], {"kept": "1"})
    assert managers(live) == [("controlplane", "Apply")]


def test_the_servers_defaults_do_not_become_ours(harness, proxy):
    def our_fields():
        live = client.create(workload("web", metadata={"namespace": harness.namespace}))
        harness.cluster.delete(DEPLOYMENT, "web")
        return [entry["fieldsV1"] for entry in live["metadata"]["managedFields"] if not entry.get("subresource")]

    client = ClusterClient(proxy.endpoint)
    applied = our_fields()
    proxy.intercept = refusing(NO_VERSION, "deployments")
    assert our_fields() == applied
    assert "POST" in [request.method for request in proxy.writes]


@pytest.mark.parametrize("sent", [1, 2, 3, 4])
def test_a_lost_lease_ends_it_after_any_of_its_requests(harness, proxy, sent):
    def writes():
        return [request for request in proxy.writes if "/configmaps" in request.path]

    def take_the_lease(request):
        if len(writes()) == sent:
            Work.objects.update(lease=None)
            release_connection()
        return refusing(NO_VERSION)(request)

    proxy.intercept = take_the_lease
    harness.run_pass(harness.apply(cluster_bundle(config_map("a", key="1"), namespace=harness.namespace)))
    assert len(writes()) == sent
