"""`harness.settle()` is what lets a test say that nothing happened."""

import threading

import pytest

from controlplane.clusters import debounce
from controlplane.clusters.link import Events
from controlplane.clusters.wire.threads import on_own_thread
from tests.support.objects import CONFIG_MAP, config_map
from tests.support.widgets import widget

# Longer than any moment of quiet that could pass for the end.
DELAY_SECONDS = 1


@pytest.fixture
def delay_events(monkeypatch):
    """Once called, events take a while to leave the network."""
    flowing, read = threading.Event(), Events.read
    flowing.set()

    async def delayed(watch):
        events = await read(watch)
        if not flowing.is_set():
            await on_own_thread(flowing.wait)
        return events

    def delay():
        flowing.clear()
        threading.Timer(DELAY_SECONDS, flowing.set).start()

    monkeypatch.setattr(Events, "read", delayed)
    return delay


@pytest.fixture
def ready(delay_events, harness, widgets):
    resource = harness.until_ready(harness.apply(widget(config_map("a", key="ours"))))
    harness.settle()
    return resource


def test_an_event_that_a_busy_watch_holds_back_is_acted_on(harness, ready, monkeypatch):
    monkeypatch.setattr(debounce, "FEW", -1)
    monkeypatch.setattr(debounce, "PAUSE_SECONDS", 600)
    for _ in range(2):
        harness.cluster.patch(CONFIG_MAP, "a", {"data": {"key": "theirs"}})
        harness.settle()
        assert harness.cluster.get(CONFIG_MAP, "a")["data"] == {"key": "ours"}


def test_a_deletion_that_is_still_on_its_way_is_acted_on(harness, ready, delay_events):
    delay_events()
    harness.cluster.delete(CONFIG_MAP, "a")
    harness.settle()
    assert harness.cluster.get(CONFIG_MAP, "a")


def test_a_child_that_came_and_went_before_the_watch_heard_of_it_is_made_again(harness, ready, delay_events):
    delay_events()
    harness.apply(widget(config_map("b"), name="two"))
    harness.run_due()
    harness.cluster.delete(CONFIG_MAP, "b")
    harness.settle()
    assert harness.cluster.get(CONFIG_MAP, "b")


def test_the_engines_connection_carries_none_of_its_questions(harness, ready, proxy):
    proxy.requests.clear()
    harness.settle()
    assert [request for request in proxy.requests if not request.is_watch] == []
