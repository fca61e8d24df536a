import threading
from datetime import timedelta

import pytest
from django.db.models import F

from controlplane.clusters import client, link
from controlplane.engine.models import InventoryItem, Watch, Watcher
from controlplane.engine.watching import polling, upkeep
from controlplane.engine.watching.holder import WatchHolder
from controlplane.store.models import Work
from reconcilers import Step
from reconcilers.testing import eventually
from tests.support.answers import status as refusal
from tests.support.objects import CONFIG_MAP, JOB, bundle, config_map, job
from tests.support.widgets import widget, widget_provider


@pytest.fixture
def ready(harness, widgets):
    return harness.until_ready(harness.apply(widget(config_map("a", key="1"))))


@pytest.fixture
def short_watches(monkeypatch, settings):
    settings.WATCH_SECONDS = 2
    monkeypatch.setattr(link, "GRACE_SECONDS", 1)


def test_a_silent_watch_is_reopened_and_the_drift_healed(short_watches, harness, ready, proxy, api):
    proxy.silence_open_watches()
    harness.cluster.patch(CONFIG_MAP, "a", {"data": {"key": "2"}})

    harness.until(lambda: harness.cluster.get(CONFIG_MAP, "a")["data"] == {"key": "1"})
    assert harness.runs(ready)[-1]["triggers"] == ["child"]
    [status] = api("GET", "/clusters/sandbox").json()["status"]["watches"]
    assert (status["lists"], status["ageSeconds"] < 5, status["holder"]) == (1, True, Watcher.objects.get().name)


def test_a_watch_whose_lists_keep_expiring_is_not_trusted(short_watches, harness, ready, proxy):
    eventually(Watch.objects.live().exists)
    proxy.intercept = lambda request: refusal(410, "too old", "Expired") if "/configmaps?" in request.path else None
    eventually(lambda: "too old" in Watch.objects.get().problem, 10)
    assert not Watch.objects.live().exists()
    proxy.intercept = lambda request: None
    eventually(Watch.objects.live().exists)


def test_how_one_job_ended_says_nothing_of_the_next_of_its_name(short_watches, harness, proxy):
    def expire_watches(request):
        if "/jobs?" in request.path and has_gone.wait(10) and request.is_watch:
            return refusal(410, "too old", "Expired")
        return None

    app = harness.apply(bundle(job("migrate", ttlSecondsAfterFinished=0)))
    harness.settle()
    harness.until_ready(app)
    harness.until(lambda: harness.cluster.get(JOB, "migrate") is None)
    harness.settle()
    harness.apply(bundle(job("migrate", image="app:2", ttlSecondsAfterFinished=0)))
    harness.settle()
    has_gone, proxy.intercept = threading.Event(), expire_watches
    proxy.silence_open_watches()
    harness.cluster.delete(JOB, "migrate")
    has_gone.set()
    eventually(lambda: InventoryItem.objects.get(kind="Job").observed is None)
    harness.run_due()
    assert "before we saw how it ended" in harness.condition(app)["message"]


def test_a_child_deleted_while_nobody_watches_is_back_with_the_watcher(harness, ready):
    harness.stop_watching()
    harness.cluster.delete(CONFIG_MAP, "a")
    assert Work.objects.get().due_at is None
    harness.start_watching()
    harness.until(lambda: harness.cluster.get(CONFIG_MAP, "a"))
    assert harness.runs(ready)[-1]["triggers"] == ["child"]


def test_without_a_watch_a_pass_asks_the_cluster(harness, ready):
    harness.stop_watching()
    harness.cluster.delete(CONFIG_MAP, "a")
    harness.run_pass(ready)
    assert harness.cluster.get(CONFIG_MAP, "a")


def test_a_list_of_several_pages_wakes_only_what_changed(harness, widgets, monkeypatch):
    monkeypatch.setattr(client, "PAGE_SIZE", 2)
    owners = [harness.until_ready(harness.apply(widget(config_map(name), name=name))) for name in "abcde"]
    harness.stop_watching()
    harness.cluster.delete(CONFIG_MAP, "e")
    harness.start_watching()
    eventually(lambda: Watch.objects.get().lists == 2)
    assert [str(work.pk) for work in Work.objects.exclude(due_at=None)] == [owners[4]["metadata"]["uid"]]


def test_a_cluster_stays_with_its_watcher_until_another_must_take_over(harness, ready, proxy):
    second = WatchHolder(probes=False)
    harness.callback(second.stop)
    second.start()
    lease, renewed = Watch.objects.values_list("lease", "watcher__renewed_at").get()
    eventually(lambda: Watcher.objects.filter(renewed_at__gt=renewed + timedelta(seconds=1.5)).count() == 2)
    assert (Watch.objects.get().lease, Watch.objects.get().lists) == (lease, 1)

    harness.stop_watching()
    eventually(lambda: Watch.objects.live().exclude(lease=lease).exists())
    harness.cluster.delete(CONFIG_MAP, "a")
    assert harness.until(lambda: harness.cluster.get(CONFIG_MAP, "a"))


def test_what_the_watcher_sees_during_a_pass_is_not_overwritten(harness):
    def delete_behind_its_back(parent):
        if parent.spec.text == "2" and not deleted:
            harness.cluster.delete(CONFIG_MAP, "a")
            deleted.append(eventually(lambda: InventoryItem.objects.get().observed is None))

    deleted = []
    first = Step("first", render=lambda parent: config_map("a", key=parent.spec.text))
    harness.install(widget_provider(first, Step("second", render=delete_behind_its_back)))
    ready = harness.until_ready(harness.apply(widget(text="1")))
    harness.apply(widget(text="2"))
    harness.run_pass(ready)
    assert harness.children(ready)[0]["health"] == "NotFound"
    harness.run_due()
    assert harness.cluster.get(CONFIG_MAP, "a")["data"] == {"key": "2"}


def test_watches_follow_the_inventory(harness, ready):
    Watch.objects.all().delete()
    upkeep.match_watches_to_need()
    assert [watch.kind for watch in Watch.objects.all()] == ["ConfigMap"]
    harness.act("abandon", ready)
    upkeep.match_watches_to_need()
    Watch.objects.update(needless_since=F("needless_since") - upkeep.LINGER)
    upkeep.match_watches_to_need()
    assert not Watch.objects.exists()


def test_resources_are_polled_while_their_watch_stays_down(harness, ready, monkeypatch):
    monkeypatch.setattr(polling, "READY_SECONDS", 0)
    harness.stop_watching()
    polling.poll_unwatched()
    assert Work.objects.get().due_at is None
    monkeypatch.setattr(polling, "GRACE_SECONDS", 0)
    polling.poll_unwatched()
    assert Work.objects.get().triggers == ["resync"]
