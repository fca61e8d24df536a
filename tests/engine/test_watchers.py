"""Watchers share whole clusters, cost nothing while idle, and spare workers their probes."""

import json
import threading
from datetime import timedelta
from uuid import uuid4

import pytest
from django.db import transaction
from django.db.models import Count
from django.utils import timezone

from controlplane import db
from controlplane.clusters import following
from controlplane.clusters.models import Cluster
from controlplane.engine.inventory.coverage import Coverage
from controlplane.engine.models import ClusterLease, InventoryItem, Watch, WatchedReference, Watcher
from controlplane.engine.watching import holder, probing
from controlplane.engine.watching.children import ChildRecorder
from controlplane.engine.watching.others import ReferenceRecorder
from controlplane.monitoring import cluster_probes
from controlplane.queue import marking
from controlplane.store.models import Work
from reconcilers.testing import eventually
from tests.support.answers import hang_up, status
from tests.support.objects import CONFIG_MAP, SECRET, config_map, secret
from tests.support.widgets import widget


@pytest.fixture
def ready(harness, widgets):
    resource = harness.until_ready(harness.apply(widget(config_map("a"))))
    harness.settle()
    return resource


def start(harness, probes=False):
    started = holder.WatchHolder(probes)
    started.start()
    harness.callback(started.stop)
    return started


def test_clusters_are_shared_evenly_and_taken_back(harness):
    def shares():
        return sorted(ClusterLease.objects.values_list("watcher").annotate(n=Count("pk")).values_list("n", flat=True))

    for number in range(9):
        cluster = Cluster(name=f"site-{number}")
        cluster.set_endpoint(harness.entry.endpoint)
        cluster.save()
    eventually(lambda: shares() == [10])
    second = start(harness)
    eventually(lambda: shares() == [5, 5])
    second.stop()
    eventually(lambda: shares() == [10])


def test_a_watcher_that_stops_renewing_is_not_trusted_and_loses_its_clusters(harness, ready):
    harness.stop_watching()
    dead = Watcher.objects.create(uid=uuid4(), name="dead", renewed_at=timezone.now())
    lease = ClusterLease.objects.create(cluster=harness.entry, watcher=dead, token=uuid4(), endpoint_version=1)
    Watch.objects.update(watcher=dead, lease=lease.token)
    old = ChildRecorder(Watch.objects.get(), threading.Event(), "", print)
    assert Coverage().is_live(harness.entry.pk, CONFIG_MAP, "")
    Watcher.objects.update(renewed_at=timezone.now() - timedelta(seconds=6))
    assert not Coverage().is_live(harness.entry.pk, CONFIG_MAP, "")

    harness.start_watching()
    eventually(Watch.objects.live().exists)
    before, live = InventoryItem.objects.get().observed, harness.cluster.get(CONFIG_MAP, "a")
    live["metadata"]["resourceVersion"] = "1"
    for late in (None, live):
        old.changed({(harness.namespace, "a"): late})
    assert (InventoryItem.objects.get().observed, Work.objects.get().due_at) == (before, None)


def test_a_watch_that_opens_during_a_batch_is_not_trusted_by_it(harness, ready):
    harness.stop_watching()
    coverage = Coverage()
    harness.start_watching()
    eventually(Watch.objects.live().exists)
    assert [one.is_live(harness.entry.pk, CONFIG_MAP, "") for one in (coverage, Coverage())] == [False, True]


def test_a_deletion_marks_its_owner_in_the_first_statement(harness, ready, monkeypatch):
    recorder, statements = ChildRecorder(Watch.objects.get(), threading.Event(), "", print), []

    def noting(*arguments):
        statements.append(threading.current_thread())
        return query(*arguments)

    query, marked_after = db.query, []
    for module in (db, marking):
        monkeypatch.setattr(module, "query", noting)
    monkeypatch.setattr(marking.wakeups, "wake_reconcilers", lambda _: marked_after.append(list(statements)))
    recorder.changed({(harness.namespace, "a"): None})
    assert [before.count(threading.current_thread()) for before in marked_after] == [1]
    assert (Work.objects.get().triggers, InventoryItem.objects.get().standing) == (["child"], "stale")


def test_a_watch_that_waits_for_the_database_holds_up_no_other_and_counts_as_down(harness, ready, monkeypatch):
    monkeypatch.setattr(following, "LONGEST_CALL_SECONDS", 0.3)
    other = harness.until_ready(harness.apply(widget(secret("b"), name="two")))
    with transaction.atomic():
        marking.lock([ready["metadata"]["uid"]])
        harness.cluster.delete(CONFIG_MAP, "a")
        eventually(lambda: "to be recorded" in Watch.objects.get(kind="ConfigMap").problem, 10)
        harness.cluster.delete(SECRET, "b")
        eventually(lambda: Work.objects.get(pk=other["metadata"]["uid"]).due_at, 10)
    harness.until(lambda: harness.cluster.get(CONFIG_MAP, "a") and Watch.objects.live().count() == 2)


def test_only_the_metadata_of_others_objects_is_asked_for(harness, ready, monkeypatch):
    seen = {}
    monkeypatch.setattr(ReferenceRecorder, "_record", lambda recorder, objects: seen.update(objects))
    harness.cluster.create(secret("listed", password="one"))
    kind = {"cluster": harness.entry, "api_version": "v1", "kind": "Secret"}
    WatchedReference.objects.create(resource_id=ready["metadata"]["uid"], **kind)
    Watch.objects.create(everything=True, **kind)
    eventually(lambda: (harness.namespace, "listed") in seen)
    harness.cluster.create(secret("watched", password="two"))
    eventually(lambda: (harness.namespace, "watched") in seen)
    assert {key for live in seen.values() if live for key in live} == {"apiVersion", "kind", "metadata"}


@pytest.fixture
def vouched(harness, ready, monkeypatch):
    monkeypatch.setattr(probing, "PROBE_EVERY_SECONDS", 0.05)
    harness.stop_watching()
    start(harness, probes=True)
    eventually(lambda: ClusterLease.objects.filter(health="Reachable").exists() and Watch.objects.live().exists())
    Cluster.objects.update(next_probe_at=timezone.now())


def test_an_idle_cluster_costs_no_probe_by_a_worker_and_no_row_write(vouched, harness, proxy):
    def versions():
        return [db.query(f"SELECT xmin::text FROM {model._meta.db_table}") for model in (Watch, ClusterLease, Cluster)]

    before, renewed = versions(), Watcher.objects.get().renewed_at
    proxy.requests.clear()
    eventually(lambda: Watcher.objects.get().renewed_at > renewed + timedelta(seconds=1.5) and len(proxy.requests) > 5)
    assert (cluster_probes.claim_due_probes(), versions()) == ([], before)
    Cluster.objects.update(next_probe_at=timezone.now() - timedelta(minutes=11))
    assert cluster_probes.claim_due_probes() == [harness.entry.pk]


@pytest.mark.parametrize(
    ("answer", "health"),
    [
        (hang_up, "Unreachable"),
        (lambda request: status(401, "Unauthorized"), "Unauthorized"),
        (lambda request: status(500, "etcdserver: no leader"), "Unreachable"),
        (lambda request: (200, {}, json.dumps({"metadata": {"uid": "another"}}).encode()), "Unreachable"),
    ],
)
def test_trouble_behind_open_watches_brings_a_probe_and_so_does_its_end(vouched, harness, proxy, answer, health):
    for intercept, expected in ((answer, health), (lambda request: None, "Reachable")):
        proxy.intercept = intercept
        cluster_probes.probe(*eventually(cluster_probes.claim_due_probes, 10))
        assert Cluster.objects.get().health == expected
        Cluster.objects.update(next_probe_at=timezone.now())
