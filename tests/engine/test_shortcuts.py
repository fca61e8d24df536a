"""The cost of a pass follows the change, and its result is that of a whole pass."""

import pytest

from controlplane.engine.inventory.items import Inventory
from controlplane.store.models import Resource
from reconcilers import ObjectType
from tests.support.hooks import helm, stages_of, until_reason, wave
from tests.support.objects import CONFIG_MAP, NAMESPACE, bundle, cluster_bundle, config_map, definition, make


@pytest.fixture
def loaded(monkeypatch):
    """The kind and the number of children that each pass has loaded."""
    sizes, build = [], Inventory.__init__

    def counting(self, owner, writer, items, coverage):
        build(self, owner, writer, items, coverage)
        sizes.append((owner.kind, len(self.items())))

    monkeypatch.setattr(Inventory, "__init__", counting)
    return sizes


def status_after_a_whole_pass_is_the_same(harness, resource):
    before = harness.get(resource)["status"]
    harness.run_pass(resource)
    assert harness.get(resource)["status"] == before
    return before


@pytest.fixture
def gadgets(harness):
    """A Ready bundle of thirty, and a function that reports on one."""
    group = f"{harness.namespace}.example"
    harness.cluster.install_definition(definition(group))
    gadget = ObjectType(f"{group}/v1", "Gadget")

    def report(number, condition, status):
        conditions = [{"type": condition, "status": status, "message": f"says {number}"}]
        harness.cluster.patch(gadget, f"g{number}", {"status": {"conditions": conditions}})

    def save(*more):
        return harness.apply(
            cluster_bundle(*(make(gadget, f"g{n}") for n in range(30)), *more, namespace=harness.namespace)
        )

    app = harness.until_ready(save(config_map("old")))
    harness.settle()
    return app, report, save


def test_a_childs_status_change_loads_no_other_child(harness, gadgets, loaded):
    app, report, _ = gadgets
    changes = [
        ([(n, "Ready", "False") for n in range(9, 2, -1)], 24, "Progressing", "says 3; "),
        ([(20, "Stalled", "True")], 23, "ChildFailed", "says 20"),
        ([(n, "Ready", "True") for n in (20, *range(3, 10))], 31, "Reconciled", "every child is ready"),
    ]
    for reports, healthy, reason, words in changes:
        loaded.clear()
        for one in reports:
            report(*one)
        harness.until(lambda: harness.get(app)["status"]["healthy"] == healthy)  # noqa: B023
        assert loaded == []
        ready = status_after_a_whole_pass_is_the_same(harness, app)["conditions"][0]
        assert (ready["reason"], words in ready["message"]) == (reason, True)
    assert "Stalled" in [run["outcome"] for run in harness.runs(app)]


def test_drift_and_held_pruning_still_get_a_whole_pass(harness, gadgets):
    app, report, save = gadgets
    harness.cluster.delete(CONFIG_MAP, "old")
    harness.until(lambda: harness.cluster.get(CONFIG_MAP, "old"))

    report(0, "Ready", "False")
    harness.until(lambda: harness.condition(app)["status"] == "False")
    harness.run_pass(save())
    report(1, "Ready", "False")
    harness.until(lambda: "says 1" in harness.condition(app)["message"])
    assert "not pruned" in status_after_a_whole_pass_is_the_same(harness, app)["conditions"][0]["message"]
    report(0, "Ready", "True")
    report(1, "Ready", "True")
    harness.until(lambda: harness.cluster.get(CONFIG_MAP, "old") is None)


def test_a_new_namespace_loads_and_lists_no_other(harness, loaded, proxy):
    labels = {"test": harness.namespace}
    for number in range(0, 24, 2):
        harness.create_namespace(f"{harness.namespace}-{number:02}", labels)
    objects = [config_map("a"), bundle(name="inner")]
    spec = {"namespaceSelector": {"matchLabels": labels}, "objects": objects, "onDeselect": "Delete"}
    injection = make(ObjectType("controlplane.internal/v1", "NamespaceInjection"), "i", spec=spec)
    saved = harness.until_ready(harness.apply(injection))
    harness.settle()

    def changes_alone(change, check):
        loaded.clear()
        proxy.requests.clear()
        change()
        harness.until(check)
        harness.settle()
        assert max(size for kind, size in loaded if kind == "NamespaceInjection") <= len(objects)
        assert not [request for request in proxy.requests if request.is_list and "/namespaces?" in request.path]
        return status_after_a_whole_pass_is_the_same(harness, saved)

    new = f"{harness.namespace}-07"
    status = changes_alone(
        lambda: harness.create_namespace(new, labels), lambda: harness.cluster.get(CONFIG_MAP, "a", new)
    )
    assert (status["selected"], status["injected"], status["namespaces"][4]["name"]) == (13, 13, new)
    changes_alone(
        lambda: harness.cluster.delete(CONFIG_MAP, "a", new), lambda: harness.cluster.get(CONFIG_MAP, "a", new)
    )
    harness.cluster.patch(NAMESPACE, new, {"metadata": {"labels": {"test": None}}})
    harness.until(lambda: not Resource.objects.filter(namespace=new).exists())
    assert harness.cluster.get(CONFIG_MAP, "a", new) is None
    assert harness.until_ready(saved)["status"]["selected"] == 12


def test_a_status_change_in_the_midst_of_a_release_loads_no_other_child(harness, gadgets, loaded):
    app, report, save = gadgets
    for number in range(3):
        report(number, "Ready", "False")
    harness.until(lambda: harness.get(app)["status"]["healthy"] == 28)
    save(config_map("old", wave(1), version="2"), config_map("after", helm("post-upgrade")))
    until_reason(harness, app, "Progressing", "Step wave 0")
    harness.settle()
    loaded.clear()
    report(0, "Ready", "True")
    harness.until(lambda: harness.get(app)["status"]["healthy"] == 29)
    assert loaded == []
    status_after_a_whole_pass_is_the_same(harness, app)

    harness.cluster.delete(CONFIG_MAP, "old")
    assert not harness.until(lambda: harness.cluster.get(CONFIG_MAP, "old")).get("data")
    report(1, "Stalled", "True")
    harness.until(lambda: stages_of(harness, app)["wave 0"] == "Failed")
    report(1, "Ready", "False")
    harness.until(lambda: stages_of(harness, app)["wave 0"] == "Waiting")
    for number in (1, 2):
        report(number, "Ready", "True")
    harness.until(lambda: harness.cluster.get(CONFIG_MAP, "after"))
