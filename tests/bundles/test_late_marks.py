"""A mark to keep counts however late in a pass it is set."""

import time
from itertools import count
from urllib.parse import urlsplit

import pytest

from controlplane.clusters import concurrency, overlap
from tests.support.objects import CONFIG_MAP, NAMESPACE, cluster_bundle, config_map, make

KEEP = {"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}}


@pytest.fixture(autouse=True)
def overlapping(monkeypatch):
    monkeypatch.setattr(concurrency, "WORTH_SECONDS", 1e-6)
    monkeypatch.setattr(overlap, "FRESH_SECONDS", 0.2)


def passed(harness, *objects):
    saved = harness.apply(cluster_bundle(*objects, namespace=harness.namespace, allowEmpty=True))
    harness.run_pass(saved)
    return saved


def frozen(value):
    replaceable = {"annotations": {"controlplane.internal/replace": "true"}}
    return [config_map(name, replaceable, key=value) | {"immutable": True} for name in "ab"]


def uid_of(harness, name):
    live = harness.cluster.get(CONFIG_MAP, name)
    return live and live["metadata"]["uid"]


def before(proxy, method, ending, action):
    def intercept(request):
        if request.method == method and urlsplit(request.path).path.endswith(ending):
            action()

    proxy.intercept = intercept


@pytest.mark.parametrize("then", [[], frozen("2")], ids=["pruned", "replaced"])
def test_one_that_is_set_while_the_deletion_travels(harness, proxy, then):
    passed(harness, *frozen("1"))
    a, b = uid_of(harness, "a"), uid_of(harness, "b")
    before(proxy, "DELETE", "/a", lambda: harness.cluster.patch(CONFIG_MAP, "a", KEEP))
    saved = passed(harness, *then)
    assert uid_of(harness, "a") == a
    assert uid_of(harness, "b") != b
    assert "resource-policy: keep" in str([harness.condition(saved), harness.runs(saved)[-1]])


def test_an_object_that_changes_all_the_time_still_goes(harness, proxy):
    passed(harness, config_map("a"))
    ticks = map(str, count())
    before(proxy, "DELETE", "/a", lambda: harness.cluster.patch(CONFIG_MAP, "a", {"data": {"tick": next(ticks)}}))
    passed(harness)
    assert uid_of(harness, "a") is None


@pytest.mark.parametrize("slow", ["other/secrets", "marked/deployments"])
def test_one_within_a_namespace_that_is_set_while_a_list_is_slow(harness, proxy, slow):
    marked, other = (f"{harness.namespace}-{name}" for name in ("marked", "other"))
    prunable = {"annotations": {"controlplane.internal/prune": "true"}}
    passed(harness, make(NAMESPACE, marked, prunable), make(NAMESPACE, other, prunable))
    harness.cluster.create(config_map("data", {"namespace": marked}))

    def mark():
        time.sleep(0.4)
        harness.cluster.patch(CONFIG_MAP, "data", KEEP, marked)

    before(proxy, "GET", slow, mark)
    passed(harness)
    assert [urlsplit(one.path).path.rpartition("/")[2] for one in proxy.writes if one.method == "DELETE"] == [other]
