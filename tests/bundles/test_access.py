"""A namespace's first bundles, and the NamespaceAccess that comes with them."""

from controlplane.store.models import Resource, Work
from tests.support.objects import bundle, config_map


def test_a_first_pass_that_would_only_find_the_access_missing_leaves_no_trace(harness):
    apps = [harness.apply(bundle(config_map(name), name=name)) for name in ("one", "two")]
    for app in apps:
        harness.run_pass(app)
        assert harness.get(app) == app
    assert Resource.objects.filter(kind="NamespaceAccess").count() == 1

    for app in apps:
        harness.until_ready(app)
        [run] = harness.runs(app)
        assert run["outcome"] == "Ready"
        assert "edit" in run["triggers"]


def test_an_access_that_gets_no_pass_is_soon_named(harness):
    app = harness.apply(bundle(config_map("one")))
    harness.run_pass(app)
    assert Work.objects.get(pk=app["metadata"]["uid"]).due_at is not None

    harness.advance(6)
    harness.run_pass(app)
    assert harness.condition(app)["message"].startswith(f"NamespaceAccess {harness.namespace}/bundles is not Ready")


def test_another_dependency_is_named_at_once(harness):
    app = harness.apply(bundle(dependsOn=[{"name": "db"}]))
    harness.run_pass(app)
    assert f"Bundle {harness.namespace}/db does not exist" in harness.condition(app)["message"]
