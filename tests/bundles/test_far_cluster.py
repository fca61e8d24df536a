"""Over a slow link, objects that need nothing of each other are worked on at the same time."""

import threading
import time
from itertools import pairwise
from urllib.parse import urlsplit

import pytest

from controlplane.clusters import concurrency, overlap
from controlplane.db import release_connection
from controlplane.store.models import Work
from tests.support.answers import status
from tests.support.objects import (
    ACCOUNT,
    CONFIG_MAP,
    SERVICE,
    actions_of,
    cluster_bundle,
    config_map,
    make,
    role_binding,
    workload,
)
from tests.support.widgets import widget

DELAY = 0.04


class Link:
    """Delays each request, and notes which others about named objects were waiting when it came."""

    def __init__(self):
        self.before = lambda request, name: None
        self.arrivals = []
        self._waiting, self._lock = [], threading.Lock()

    def __call__(self, request):
        name = urlsplit(request.path).path.rpartition("/")[2]
        if not name[-1].isdigit() or name.startswith(("v", "test-")):
            return time.sleep(DELAY)
        with self._lock:
            self.arrivals.append((name, [*self._waiting]))
            self._waiting.append(name)
        try:
            time.sleep(DELAY)
            return self.before(request, name)
        finally:
            self._waiting.remove(name)

    @property
    def most_at_once(self):
        return 1 + max(len(others) for _, others in self.arrivals)


@pytest.fixture
def link():
    return Link()


@pytest.fixture
def cluster_endpoint(proxy, link):
    proxy.intercept = link
    return proxy.endpoint


def maps(count, value="1", metadata=None):
    return [config_map(f"map{number:02}", metadata, key=value) for number in range(count)]


def app(harness, *objects):
    return cluster_bundle(*objects, namespace=harness.namespace, allowEmpty=True)


def passed(harness, resource):
    saved = harness.apply(resource)
    harness.run_pass(saved)
    return saved


def names_in(harness):
    return {
        one["metadata"]["name"]
        for page in harness.cluster.client.pages(CONFIG_MAP, harness.namespace)
        for one in page["items"]
    } - {"kube-root-ca.crt"}


def test_installs_plans_upgrades_and_pruning_overlap_up_to_the_limit(harness, link, proxy, monkeypatch):
    monkeypatch.setattr(concurrency, "PER_PASS", 4)
    for work in (
        lambda: harness.plan(app(harness, *maps(12))),
        lambda: passed(harness, app(harness, *maps(12))),
        lambda: passed(harness, app(harness, *maps(12, "2"))),
        lambda: passed(harness, app(harness)),
    ):
        link.arrivals.clear()
        work()
        assert link.most_at_once == 4
    assert not names_in(harness)
    assert len({request.client_port for request in proxy.writes}) <= 6


def test_tiers_keep_their_order_and_are_removed_in_reverse(harness, link):
    tiers = {
        "account": lambda name: make(ACCOUNT, name),
        "binding": lambda name: role_binding(name, "view"),
        "map": config_map,
        "service": lambda name: make(SERVICE, name, spec={"clusterIP": "None"}),
        "workload": lambda name: workload(name, replicas=0),
    }
    objects = [build(f"{tier}{number}") for number in range(3) for tier, build in reversed(tiers.items())]

    def order_seen():
        assert all(other[:-1] == name[:-1] for name, others in link.arrivals for other in others)
        assert {name[:-1] for name, others in link.arrivals if others} == set(tiers)
        seen = ["", *(name[:-1] for name, _ in link.arrivals)]
        return [tier for before, tier in pairwise(seen) if tier != before]

    saved = passed(harness, app(harness, *objects))
    assert order_seen() == list(tiers)
    link.arrivals.clear()
    harness.act("delete", saved)
    harness.run_pass(saved)
    assert order_seen() == list(reversed(tiers))


def test_a_kind_without_tiers_and_services_that_name_ports_go_one_by_one(harness, widgets, link):
    passed(harness, widget(*maps(4)))
    services = [
        make(SERVICE, f"service{n}", spec={"type": "NodePort", "ports": [{"port": 80, "nodePort": 30801 + n}]})
        for n in range(4)
    ]
    assert len(harness.plan(app(harness, *services))[0]["changes"]) == 4
    assert link.most_at_once == 1


def test_what_is_told_does_not_depend_on_the_order_of_answers(harness, link):
    def earlier_ones_later(request, name):
        time.sleep(0.03 * (8 - int(name[-2:])))
        return status(400, f"no to {name}") if name in ("map02", "map05") else None

    link.before = earlier_ones_later
    saved = passed(harness, app(harness, *maps(8)))
    assert [name for _, _, name in actions_of(harness.runs(saved))] == [f"map0{n}" for n in (0, 1, 3, 4, 6, 7)]
    message = harness.condition(saved)["message"]
    assert message.index("no to map02") < message.index("no to map05")
    assert link.most_at_once > 1


def test_a_worker_that_lost_its_lease_sends_only_what_was_under_way(harness, link, proxy):
    saved = passed(harness, app(harness, *maps(40)))
    harness.apply(app(harness, *maps(40, "2")))
    proxy.requests.clear()

    def take_the_lease(request, name):
        if request.method == "PATCH":
            Work.objects.update(lease=None)
            release_connection()

    link.before = take_the_lease
    harness.run_pass(saved)
    assert 1 < len(proxy.writes) <= concurrency.PER_PASS
    assert len(harness.runs(saved)) == 1


def test_writes_under_way_are_recorded_when_a_pause_ends_the_pass(harness, link):
    saved = passed(harness, app(harness, *maps(40)))
    harness.apply(app(harness, *maps(40, "2")))

    def pause(request, name):
        if (request.method, name) == ("PATCH", "map00"):
            harness.act("pause", saved, "wait")
            release_connection()

    link.before = pause
    harness.run_pass(saved)
    written = [
        name for name in sorted(names_in(harness)) if harness.cluster.get(CONFIG_MAP, name)["data"]["key"] == "2"
    ]
    assert 1 < len(written) < 40
    assert [name for _, _, name in actions_of(harness.runs(saved)[1:])] == written


def test_a_mark_that_is_set_while_a_slow_neighbour_holds_up_the_pass_still_counts(harness, link, monkeypatch):
    monkeypatch.setattr(overlap, "FRESH_SECONDS", 0.2)
    saved = passed(harness, app(harness, *maps(3)))

    def mark_meanwhile(request, name):
        if (request.method, name) == ("GET", "map02"):
            time.sleep(0.4)
            harness.cluster.patch(
                CONFIG_MAP, "map00", {"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}}
            )

    link.before = mark_meanwhile
    harness.act("delete", saved)
    harness.run_pass(saved)
    assert names_in(harness) == {"map00"}


def test_after_a_429_requests_go_one_at_a_time(harness, link, monkeypatch):
    monkeypatch.setattr(concurrency, "REGAIN_SECONDS", 60)
    link.before = lambda request, name: (429, {"Retry-After": "0"}, b"slow down") if name == "map03" else None
    saved = passed(harness, app(harness, *maps(6)))
    assert link.most_at_once > 1
    assert "429" in harness.condition(saved)["message"]
    link.before = lambda request, name: None
    link.arrivals.clear()
    passed(harness, app(harness, *maps(6, "2")))
    assert link.most_at_once == 1
    assert len(names_in(harness)) == 6
