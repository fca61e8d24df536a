"""Children that are resources themselves follow the rules of any other child."""

import pytest

from controlplane.clusters.models import Cluster
from controlplane.engine.reconcile import cascades
from controlplane.store.models import Resource
from reconcilers import Apply, Owns, Step
from tests.support.objects import ADOPT, BUNDLE, actions_of, bundle
from tests.support.widgets import widget, widget_provider


@pytest.fixture(autouse=True)
def provider(harness):
    def render(parent):
        return [Apply(manifest, cluster=parent.spec.text) for manifest in parent.spec.objects]

    harness.install(
        widget_provider(Step("inner", render=render), owns=[Owns(BUNDLE.api_version, "Bundle", stored=True)])
    )


def bundles():
    return list(Resource.objects.filter(kind="Bundle", deleted_at=None).values_list("cluster__name", "name"))


def test_one_is_saved_in_the_cluster_that_is_named(harness):
    Cluster.objects.create(name="far", server="https://127.0.0.1:1", paused="never written to")
    owner = harness.apply(widget(bundle(name="inner"), text="far"))
    harness.run_pass(owner)
    assert bundles() == [("far", "inner")]
    assert [(child["cluster"], child["stored"]) for child in harness.children(owner)] == [("far", True)]
    harness.run_pass(harness.apply(widget()))
    assert bundles() == []


def test_a_strangers_is_a_conflict_until_it_is_adopted_and_a_marked_one_is_kept(harness):
    theirs = harness.apply(bundle(name="inner"))
    marked = bundle(name="inner", metadata={"annotations": {"helm.sh/resource-policy": "keep"}})
    owner = harness.apply(widget(marked))
    harness.run_pass(owner)
    assert (harness.condition(owner)["reason"], harness.get(theirs)["metadata"].get("annotations")) == (
        "Conflict",
        None,
    )

    harness.until_ready(harness.apply(widget(marked, metadata=ADOPT)))
    rival = harness.apply(widget(marked, name="rival", metadata=ADOPT))
    harness.run_pass(rival)
    assert "is owned by Widget" in harness.condition(rival)["message"]
    harness.act("abandon", rival)
    harness.until_ready(harness.apply(widget()))
    assert [action for action, _, _ in actions_of(harness.runs(owner))] == ["adopted", "kept"]
    assert bundles() == [("sandbox", "inner")]


def test_a_mark_that_is_set_just_before_the_deletion_counts(harness, monkeypatch):
    def mark(*arguments):
        harness.apply(bundle(name="inner", metadata={"annotations": {"helm.sh/resource-policy": "keep"}}))
        return []

    harness.until_ready(harness.apply(widget(bundle(name="inner"))))
    monkeypatch.setattr(cascades, "contents_of", mark)
    harness.run_pass(harness.apply(widget()))
    assert bundles() == [("sandbox", "inner")]


def test_one_that_is_edited_or_deleted_is_restored(harness):
    owner = harness.until_ready(harness.apply(widget(bundle(name="inner"))))
    harness.apply(bundle(name="inner", allowEmpty=True))
    harness.until(lambda: not Resource.objects.get(name="inner").spec["allowEmpty"])
    harness.act("delete", bundle(name="inner"))
    harness.until(lambda: bundles() == [("sandbox", "inner")])
    assert [action for action, _, _ in actions_of(harness.runs(owner))] == ["created", "changed", "healed"]
