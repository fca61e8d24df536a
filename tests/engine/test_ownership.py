"""Only what is ours is written, and removal is careful."""

import pytest

from controlplane.accounts.access import EVERYWHERE, Access
from controlplane.clusters.client import ClusterClient
from controlplane.clusters.errors import ApiError
from controlplane.engine.models import InventoryItem
from controlplane.store.errors import Forbidden
from controlplane.store.models import Work
from controlplane.store.revisions import Author
from controlplane.store.writes import changes
from reconcilers import Step
from tests.support.objects import (
    CLAIM,
    CLUSTER_BINDING,
    CONFIG_MAP,
    NAMESPACE,
    actions_of,
    config_map,
    last_acting,
    make,
)
from tests.support.widgets import widget, widget_provider

ADOPT = "controlplane.internal/adopt"
PRUNE = "controlplane.internal/prune"
INSTALLATION = "controlplane.internal/installation"


def adopting(value="true"):
    return {"annotations": {ADOPT: value}}


def claim(name, metadata=None):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    return make(CLAIM, name, metadata, spec=spec)


def test_the_server_honours_create_only_and_update_only_applies(harness, cluster_endpoint):
    client, manifest = ClusterClient(cluster_endpoint), config_map("a", {"namespace": harness.namespace})
    uid = client.create(manifest)["metadata"]["uid"]
    with pytest.raises(ApiError) as exists:
        client.create(manifest | {"data": {"key": "1"}})
    harness.cluster.delete(CONFIG_MAP, "a")
    with pytest.raises(ApiError) as absent:
        client.update(manifest, uid)
    assert (exists.value.reason, absent.value.reason) == ("Conflict", "Conflict")
    assert harness.cluster.get(CONFIG_MAP, "a") is None


def test_awkward_characters_reach_the_cluster_unchanged(harness, widgets):
    text = '😀 \u0085 \u2028 \x7f \x9f \ufffe é \t " \\ 0755'
    harness.until_ready(harness.apply(widget(config_map("a", key=text))))
    assert harness.cluster.get(CONFIG_MAP, "a")["data"] == {"key": text}


def test_a_strangers_object_is_a_conflict_and_is_never_touched(harness, widgets, proxy):
    theirs = harness.cluster.create(config_map("a", key="theirs"))
    created = harness.apply(widget(config_map("a", key="ours"), config_map("b")))
    harness.run_pass(created)
    stalled = harness.condition(created, "Stalled")
    assert (stalled["status"], stalled["reason"]) == ("True", "Conflict")
    assert f"ConfigMap {harness.namespace}/a exists and is not ours" in stalled["message"]
    assert [child["name"] for child in harness.children(created)] == ["b"]

    proxy.requests.clear()
    harness.run_pass(created)
    assert proxy.writes == []
    harness.act("delete", created)
    harness.until(lambda: harness.get(created) is None)
    assert harness.cluster.get(CONFIG_MAP, "a") == theirs


def test_adoption_keeps_the_object(harness, widgets):
    theirs = harness.cluster.create(config_map("a", key="theirs"))
    ready = harness.until_ready(harness.apply(widget(config_map("a", key="ours"), metadata=adopting())))
    live = harness.cluster.get(CONFIG_MAP, "a")
    assert (live["metadata"]["uid"], live["data"]) == (theirs["metadata"]["uid"], {"key": "ours"})
    assert "ownerReferences" not in live["metadata"]
    assert actions_of(harness.runs(ready)) == [("adopted", "ConfigMap", "a")]


@pytest.mark.parametrize("permission", ["true", "takeover"])
def test_another_resources_object_is_never_taken(harness, widgets, permission):
    harness.until_ready(harness.apply(widget(config_map("a", key="first"))))
    before = harness.cluster.get(CONFIG_MAP, "a")
    rival = harness.apply(widget(config_map("a", key="second"), name="two", metadata=adopting(permission)))
    for _ in range(2):
        harness.run_pass(rival)
        assert f"is owned by Widget {harness.namespace}/one" in harness.condition(rival, "Stalled")["message"]
    harness.act("delete", rival)
    harness.until(lambda: harness.get(rival) is None)
    assert harness.cluster.get(CONFIG_MAP, "a") == before


def test_another_installations_object_needs_a_superusers_takeover(harness, widgets):
    theirs = harness.cluster.create(config_map("a", {"labels": {INSTALLATION: "other"}}))
    created = harness.apply(widget(config_map("a"), metadata=adopting()))
    harness.run_pass(created)
    assert "another controlplane installation" in harness.condition(created)["message"]
    assert harness.cluster.get(CONFIG_MAP, "a") == theirs

    takeover = widget(config_map("a"), metadata=adopting("takeover"))
    with pytest.raises(Forbidden), changes(Author("bob", "test", Access((EVERYWHERE,)))) as batch:
        batch.apply(harness.target(takeover), takeover)
    harness.until_ready(harness.apply(takeover))
    assert harness.cluster.get(CONFIG_MAP, "a")["metadata"]["labels"][INSTALLATION] != "other"


def test_an_object_taken_over_by_another_installation_is_given_up(harness, widgets):
    ready = harness.until_ready(harness.apply(widget(config_map("a"))))
    taken = harness.cluster.patch(CONFIG_MAP, "a", {"metadata": {"labels": {INSTALLATION: "other"}}})
    harness.until(lambda: harness.condition(ready)["reason"] == "Conflict")
    assert harness.children(ready) == []
    assert harness.cluster.get(CONFIG_MAP, "a") == taken


@pytest.mark.parametrize("then", ["resync", "delete"])
def test_a_namesake_with_copied_labels_is_not_ours(harness, widgets, then):
    ready = harness.until_ready(harness.apply(widget(config_map("a", key="ours"))))
    labels = harness.cluster.get(CONFIG_MAP, "a")["metadata"]["labels"]
    harness.cluster.delete(CONFIG_MAP, "a")
    theirs = harness.cluster.create(config_map("a", {"labels": labels}, key="theirs"))
    harness.act("reconcile" if then == "resync" else "delete", ready)
    harness.run_due()
    assert ("released", "ConfigMap", "a") in actions_of(harness.runs(ready))
    assert harness.cluster.get(CONFIG_MAP, "a") == theirs


def test_removed_labels_are_drift_not_absence(harness, widgets):
    ready = harness.until_ready(harness.apply(widget(config_map("a"))))
    before = harness.cluster.get(CONFIG_MAP, "a")["metadata"]
    harness.cluster.patch(CONFIG_MAP, "a", {"metadata": {"labels": None}})
    harness.until(lambda: len(harness.runs(ready)) == 2)
    after = harness.cluster.get(CONFIG_MAP, "a")["metadata"]
    assert (after["uid"], after["labels"]) == (before["uid"], before["labels"])


def test_other_peoples_additions_are_not_drift(harness, widgets, proxy):
    ready = harness.until_ready(harness.apply(widget(config_map("a", key="1"))))
    harness.cluster.patch(CONFIG_MAP, "a", {"metadata": {"annotations": {"note": "x"}}, "data": {"more": "2"}})
    proxy.requests.clear()
    harness.act("reconcile", ready)
    harness.run_due()
    assert proxy.writes == []
    harness.until_ready(harness.apply(widget(config_map("a", other="3"))))
    assert harness.cluster.get(CONFIG_MAP, "a")["data"] == {"more": "2", "other": "3"}


def test_a_creation_whose_answer_was_lost_is_recognised(harness, widgets, proxy, servers):
    def create_and_fail(request):
        if request.method == "PATCH":
            [item] = InventoryItem.objects.all()
            labels = {"controlplane.internal/owner": str(item.owner_id)}
            harness.cluster.create(config_map("a", {"labels": labels}))
            return 502, {}, b"Bad Gateway"
        return None

    proxy.intercept = create_and_fail
    created = harness.apply(widget(config_map("a")))
    harness.run_pass(created)
    proxy.intercept = lambda request: None
    uid = harness.cluster.get(CONFIG_MAP, "a")["metadata"]["uid"]
    harness.until_ready(created)
    assert [child["uid"] for child in harness.children(created)] == [uid]


def test_what_is_no_longer_rendered_is_pruned(harness, widgets):
    ready = harness.until_ready(harness.apply(widget(config_map("a"), config_map("b"))))
    harness.until_ready(harness.apply(widget(config_map("a"))))
    assert harness.cluster.get(CONFIG_MAP, "b") is None
    assert actions_of([last_acting(harness.runs(ready))]) == [("deleted", "ConfigMap", "b")]


@pytest.mark.parametrize("trouble", ["raises", "gated", "refused"])
def test_nothing_is_pruned_unless_every_step_rendered(harness, trouble):
    def first(parent):
        if parent.spec.text == "raises":
            raise RuntimeError
        return config_map("first", **{"bad key" if parent.spec.text == "refused" else "key": "1"})

    gate = Step("first", render=first, ready=lambda parent, child: parent.spec.text != "gated")
    harness.install(widget_provider(gate, Step("second", render=lambda parent: parent.spec.objects)))
    ready = harness.until_ready(harness.apply(widget(config_map("a"))))
    harness.apply(widget(text=trouble))
    harness.run_pass(ready)
    assert harness.condition(ready)["status"] == "False"
    assert harness.cluster.get(CONFIG_MAP, "a")
    harness.until_ready(harness.apply(widget()))
    assert harness.cluster.get(CONFIG_MAP, "a") is None


def test_data_is_kept_released_and_can_be_adopted_again(harness, widgets):
    kept = [
        make(NAMESPACE, f"{harness.namespace}-x"),
        config_map("pinned", {"annotations": {PRUNE: "false"}}),
    ]
    created = harness.apply(widget(*kept, claim("data"), claim("scratch", {"annotations": {PRUNE: "true"}})))
    harness.run_due()
    harness.act("delete", created)
    harness.until(lambda: harness.get(created) is None)

    assert {entry for entry in actions_of(harness.runs(created)) if entry[0] != "created"} == {
        ("kept", "Namespace", f"{harness.namespace}-x"),
        ("kept", "ConfigMap", "pinned"),
        ("kept", "PersistentVolumeClaim", "data"),
        ("deleted", "PersistentVolumeClaim", "scratch"),
    }
    [survivor] = harness.cluster.find(CLAIM)
    assert (survivor["metadata"]["name"], survivor["metadata"].get("labels")) == ("data", None)
    assert len(harness.children(harness.until_ready(harness.apply(widget(*kept, metadata=adopting()))))) == 2


def test_a_binding_is_recreated_when_its_role_changes(harness, widgets):
    def binding(role):
        reference = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role}
        return make(CLUSTER_BINDING, harness.namespace, roleRef=reference)

    harness.until_ready(harness.apply(widget(binding("one"))))
    ready = harness.until_ready(harness.apply(widget(binding("two"))))
    assert harness.cluster.get(CLUSTER_BINDING, harness.namespace)["roleRef"]["name"] == "two"
    assert ("replaced", "ClusterRoleBinding", harness.namespace) in actions_of(harness.runs(ready))


def test_a_childs_finalizer_blocks_deletion_until_it_is_abandoned(harness, widgets, proxy):
    ready = harness.until_ready(harness.apply(widget(config_map("a"))))
    harness.cluster.patch(CONFIG_MAP, "a", {"metadata": {"finalizers": ["example.com/hold"]}})
    harness.act("delete", ready)
    proxy.requests.clear()
    for _ in range(4):
        harness.run_pass(ready)
    message = harness.condition(ready)["message"]
    assert f"ConfigMap {harness.namespace}/a is held by the finalizer example.com/hold" in message
    work = Work.objects.get()
    assert (work.due_at - work.passed_at).total_seconds() > 5
    assert [request.method for request in proxy.writes] == ["DELETE"]

    harness.act("abandon", ready)
    assert harness.get(ready) is None
    assert not InventoryItem.objects.exists()
    assert harness.cluster.get(CONFIG_MAP, "a")["metadata"]["finalizers"] == ["example.com/hold"]


def test_deletion_finishes_as_soon_as_the_finalizer_goes(harness, widgets):
    ready = harness.until_ready(harness.apply(widget(config_map("a", {"finalizers": ["example.com/hold"]}))))
    harness.act("delete", ready)
    harness.run_pass(ready)
    Work.objects.update(failures=20, due_at=None)
    harness.cluster.patch(CONFIG_MAP, "a", {"metadata": {"finalizers": None}})
    harness.until(lambda: harness.get(ready) is None)
    assert harness.runs(ready)[-1]["triggers"] == ["child"]


def test_an_abandoned_object_can_be_adopted(harness, widgets):
    harness.act("abandon", harness.until_ready(harness.apply(widget(config_map("a")))))
    uid = harness.cluster.get(CONFIG_MAP, "a")["metadata"]["uid"]
    again = harness.apply(widget(config_map("a")))
    harness.run_due()
    assert harness.condition(again)["reason"] == "Conflict"
    harness.until_ready(harness.apply(widget(config_map("a"), metadata=adopting())))
    assert [child["uid"] for child in harness.children(again)] == [uid]


def test_a_labelled_namesake_is_not_ours_after_a_refused_recreation(harness, widgets, proxy):
    resource = harness.until_ready(harness.apply(widget(config_map("a", key="ours"))))
    labels = harness.cluster.get(CONFIG_MAP, "a")["metadata"]["labels"]
    proxy.intercept = lambda request: (403, {}, b"") if request.method == "PATCH" else None
    harness.cluster.delete(CONFIG_MAP, "a")
    harness.until(lambda: harness.condition(resource)["status"] == "False")
    theirs = harness.cluster.create(config_map("a", {"labels": labels}, key="theirs"))
    proxy.intercept = lambda request: None
    harness.until(lambda: harness.condition(resource)["reason"] == "Conflict")
    assert harness.cluster.get(CONFIG_MAP, "a") == theirs


def test_a_takeover_is_spent_once_it_is_done(harness, widgets):
    elsewhere = {"labels": {"controlplane.internal/installation": "another"}}
    harness.cluster.create(config_map("a", elsewhere))
    takeover = {"annotations": {"controlplane.internal/adopt": "takeover"}}
    resource = harness.until_ready(harness.apply(widget(config_map("a"), metadata=takeover)))
    assert "annotations" not in resource["metadata"]
    taken_back = harness.cluster.patch(CONFIG_MAP, "a", {"metadata": elsewhere})
    harness.until(lambda: harness.condition(resource)["reason"] == "Conflict")
    assert harness.cluster.get(CONFIG_MAP, "a") == taken_back


@pytest.mark.parametrize("name", ["x" * 8000, "a\N{LINE SEPARATOR}b"], ids=["long", "unprintable"])
def test_a_name_that_cannot_be_one_stalls_its_resource_alone(harness, widgets, name):
    resource = harness.apply(widget(config_map(name)))
    harness.run_due()
    assert harness.condition(resource, "Stalled")["status"] == "True"
