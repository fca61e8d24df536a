"""How many requests a plan and a deletion make."""

from collections import Counter

from tests.support.answers import status
from tests.support.objects import CONFIG_MAP, cluster_bundle, config_map

COUNT = 20


def app(harness, name="app", value="1"):
    objects = (config_map(f"map{number:02}", key=value) for number in range(COUNT))
    return cluster_bundle(*objects, name=name, namespace=harness.namespace)


def sent(proxy, harness):
    own = [request for request in proxy.requests if f"/{harness.namespace}/configmaps" in request.path]
    proxy.requests.clear()
    return Counter("LIST" if request.is_list else request.method for request in own)


def actions(entries):
    return {change["name"]: change["action"] for change in entries[0]["changes"]}


def test_a_first_plan_asks_once_about_each_object_and_still_finds_what_is_in_the_way(harness, proxy):
    harness.cluster.create(config_map("map03"))
    harness.until_ready(harness.apply(cluster_bundle(config_map("map04"), name="rival", namespace=harness.namespace)))
    proxy.requests.clear()
    planned = actions(harness.plan(app(harness)))
    assert {name for name, action in planned.items() if action != "create"} == {"map03", "map04"}
    assert planned["map03"] == planned["map04"] == "conflict"
    requests = sent(proxy, harness)
    assert (len(planned), requests["PATCH"]) == (COUNT, COUNT - 1)
    assert requests["GET"] <= 3


def test_one_list_stands_in_for_a_plans_reads_except_of_what_it_lacks(harness, proxy):
    harness.until_ready(harness.apply(app(harness)))
    harness.cluster.delete(CONFIG_MAP, "map01")
    harness.cluster.patch(CONFIG_MAP, "map02", {"metadata": {"labels": None}})
    harness.cluster.patch(CONFIG_MAP, "map03", {"data": {"key": "edited"}})
    expected = {"map01": "change", "map02": "change", "map03": "change"}
    proxy.requests.clear()
    assert actions(harness.plan(app(harness))) == expected
    assert sent(proxy, harness) == {"LIST": 1, "GET": 2, "PATCH": 3}

    proxy.intercept = lambda request: status(403, "no lists") if request.is_list else None
    assert actions(harness.plan(app(harness))) == expected
    assert sent(proxy, harness) == {"LIST": 1, "GET": COUNT, "PATCH": 3}


def test_a_deletion_looks_again_only_at_what_has_not_gone_at_once(harness, proxy):
    saved = harness.until_ready(harness.apply(app(harness)))
    harness.cluster.patch(CONFIG_MAP, "map07", {"metadata": {"finalizers": ["test.example/held"]}})
    harness.act("delete", saved)
    proxy.requests.clear()
    harness.run_pass(saved)
    assert sent(proxy, harness) == {"GET": COUNT + 1, "DELETE": COUNT}
    assert [child["name"] for child in harness.children(saved)] == ["map07"]
    assert "map07" in harness.condition(saved)["message"]
