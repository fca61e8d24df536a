"""Which resources a resync passes over."""

import pytest

from controlplane.engine.inventory.coverage import CHILD_IS_WATCHED
from controlplane.engine.models import InventoryItem, Watch
from controlplane.queue import resyncs
from controlplane.store.models import Resource, Work
from reconcilers.testing import eventually
from tests.support.objects import CONFIG_MAP, cluster_bundle, config_map
from tests.support.widgets import widget


def owed(deep_seconds=3600):
    Work.objects.update(passed_at="2020-01-01T00:00:00Z")
    resyncs.mark_due(600, deep_seconds, CHILD_IS_WATCHED)
    assert not Work.objects.filter(due_at=None, passed_at__year=2020).exists()
    return set(Work.objects.exclude(due_at=None).values_list("resource__name", flat=True))


def tampered(harness, change):
    """Until the watcher has stored it. The mark that it made is then lost."""
    change(harness.cluster)
    eventually(lambda: Work.objects.exclude(due_at=None).exists())
    Work.objects.update(due_at=None, triggers=[])


def replace_b(cluster):
    labels = cluster.get(CONFIG_MAP, "b")["metadata"]["labels"]
    cluster.delete(CONFIG_MAP, "b")
    cluster.create(config_map("b", {"labels": labels}))


@pytest.fixture
def converged(harness):
    for name, spec in (("a", {}), ("b", {"dependsOn": [{"name": "a"}]})):
        harness.until_ready(
            harness.apply(cluster_bundle(config_map(name, key="ours"), name=name, namespace=harness.namespace, **spec))
        )
    harness.settle()


def test_only_a_kind_that_renders_from_its_spec_is_passed_over_and_never_by_a_deep_resync(harness, widgets, converged):
    harness.until_ready(harness.apply(widget(name="w")))
    assert owed() == {"w"}
    assert owed(deep_seconds=0) == {"w", "a", "b"}


@pytest.mark.parametrize(
    ("disturb", "expected"),
    [
        (lambda: InventoryItem.objects.filter(name="b").update(standing="unready"), {"b"}),
        (lambda: InventoryItem.objects.filter(name="b").update(autoscaled=True), {"b"}),
        (lambda: Resource.objects.filter(name="a").update(state="Stalled"), {"a", "b"}),
        (lambda: Work.objects.update(passed_by="an older version"), {"a", "b"}),
        (lambda: Watch.objects.all().delete(), {"a", "b"}),
    ],
)
def test_any_difference_in_stored_state_brings_a_pass(converged, disturb, expected):
    assert owed() == set()
    disturb()
    assert owed() == expected


@pytest.mark.parametrize(
    "change",
    [
        lambda cluster: cluster.patch(CONFIG_MAP, "b", {"data": {"key": "theirs"}}),
        lambda cluster: cluster.delete(CONFIG_MAP, "b"),
        replace_b,
    ],
)
def test_a_child_that_is_not_as_applied_brings_a_pass(harness, converged, change):
    tampered(harness, change)
    assert owed() == {"b"}
