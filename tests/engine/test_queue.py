"""Postgres is the queue: order, leases and fencing."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from controlplane.clusters.models import Cluster
from controlplane.engine.inventory.coverage import CHILD_IS_WATCHED
from controlplane.engine.worker import batches, lanes
from controlplane.queue import leases, resyncs
from controlplane.store.models import Work
from controlplane.store.targets import Target
from controlplane.store.writes import changes
from reconcilers import Stall, Step
from reconcilers.testing import eventually
from reconcilers.testing.harness import TESTER
from tests.support.objects import CONFIG_MAP, config_map
from tests.support.widgets import widget, widget_provider


def lapse_leases():
    Work.objects.update(lease_until=timezone.now() - timedelta(seconds=1))


def closing(function, *arguments):
    try:
        return function(*arguments)
    finally:
        connection.close()


def test_work_is_marked_in_the_transaction_that_causes_it(harness, widgets):
    ready = harness.until_ready(harness.apply(widget()))
    with changes(TESTER, dry_run=True) as batch:
        batch.apply(harness.target(ready), widget(text="discarded"))
    assert leases.clusters_with_work() == []
    harness.apply(widget(text="kept"))
    assert leases.clusters_with_work() == [harness.entry.pk]


def test_an_edit_goes_ahead_of_a_resync_which_is_claimed_in_batches(harness, widgets):
    created = [harness.apply(widget(name=f"w{number}")) for number in range(40)]
    harness.run_due()
    resyncs.mark_due(0, 3600, CHILD_IS_WATCHED)
    harness.apply(widget(name="w39", text="urgent"))
    first, *rest = leases.claim(harness.entry.pk)
    assert (str(first.resource), first.triggers) == (created[39]["metadata"]["uid"], ["edit", "resync"])
    assert len(rest) > 1


def test_concurrent_claimers_never_share_work(harness, widgets):
    for number in range(60):
        harness.apply(widget(name=f"w{number}"))

    def claim_all():
        claimed = []
        while batch := leases.claim(harness.entry.pk):
            claimed += [lease.resource for lease in batch]
        return claimed

    with ThreadPoolExecutor(6) as pool:
        claimed = [uid for result in pool.map(closing, [claim_all] * 6) for uid in result]
    assert len(claimed) == len(set(claimed)) == 60


def test_a_resync_does_not_cut_a_backoff_short(harness):
    harness.install(widget_provider(Step("fail", render=lambda parent: 1 / 0)))
    harness.run_pass(harness.apply(widget()))
    Work.objects.update(due_at=timezone.now() + timedelta(minutes=1))
    resyncs.mark_due(0, 0, CHILD_IS_WATCHED)
    assert leases.claim(harness.entry.pk) == []


def test_a_new_kind_of_failure_starts_its_backoff_afresh(harness):
    problems = [Stall("mend it")]

    def fail(parent):
        raise problems[-1]

    def delay_after_a_pass():
        harness.run_pass(created)
        work = Work.objects.get()
        return (work.due_at - work.passed_at).total_seconds()

    harness.install(widget_provider(Step("fail", render=fail)))
    created = harness.apply(widget())
    assert [delay_after_a_pass() for _ in range(7)][-1] > 200
    problems.append(OSError("a passing fault"))
    delay_after_a_pass()
    assert Work.objects.get().failures == 1
    assert delay_after_a_pass() < 30


def test_a_deep_resync_finds_what_no_watch_reported(harness, widgets, proxy):
    ready = harness.until_ready(harness.apply(widget(config_map("a"))))
    proxy.silence_open_watches()
    harness.cluster.delete(CONFIG_MAP, "a")
    harness.run_pass(ready)
    assert harness.cluster.get(CONFIG_MAP, "a") is None
    resyncs.mark_due(3600, 0, CHILD_IS_WATCHED)
    harness.run_due()
    assert harness.cluster.get(CONFIG_MAP, "a")
    assert harness.runs(ready)[-1]["triggers"] == ["deep-resync"]


def test_a_dead_workers_claim_is_taken_over_with_its_cause(harness, widgets):
    created = harness.apply(widget(config_map("a")))
    assert leases.claim(harness.entry.pk)
    assert leases.claim(harness.entry.pk) == []
    lapse_leases()
    harness.run_due()
    assert harness.runs(created)[0]["triggers"] == ["edit"]


@pytest.mark.parametrize("has_child", [True, False])
def test_a_worker_that_wakes_after_its_lease_writes_nothing(harness, proxy, has_child):
    def overtaken(parent):
        parent.status.note = parent.spec.text
        if parent.spec.text == "stale":
            lapse_leases()
            harness.apply(widget(text="fresh"))
            harness.run_due()
            proxy.requests.clear()
        return config_map(parent.spec.text) if has_child else None

    harness.install(widget_provider(Step("only", render=overtaken)))
    created = harness.apply(widget(text="stale"))
    harness.run_pass(created)
    assert proxy.writes == []
    assert harness.get(created)["status"]["note"] == "fresh"
    assert [run["generation"] for run in harness.runs(created)] == [2]


def test_a_slow_pass_keeps_its_lease(harness):
    stolen = []

    def outlast_the_lease(parent):
        # As if most of the lease had run out already, with time left for two renewals.
        until = timezone.now() + timedelta(seconds=2 * leases.RENEW_SECONDS)
        Work.objects.update(lease_until=until)
        time.sleep((until - timezone.now()).total_seconds() + 0.1)
        stolen.extend(leases.claim(harness.entry.pk))

    harness.install(widget_provider(Step("slow", render=outlast_the_lease)))
    created = harness.apply(widget())
    harness.run_pass(created)
    assert stolen == []
    assert harness.condition(created)["status"] == "True"


def test_a_hanging_cluster_holds_only_its_own_threads(harness, proxy):
    release, hanging = threading.Event(), []

    def hang_if_slow(parent):
        if parent.cluster == "slow":
            hanging.append(parent.name)
            release.wait(60)

    harness.install(widget_provider(Step("only", render=hang_if_slow)))
    slow = Cluster(name="slow")
    slow.set_endpoint(proxy.endpoint)
    slow.save()
    with changes(TESTER) as batch:
        for document in (widget(name=f"w{number}") for number in range(100)):
            batch.create(Target.named_by(document, slow), document)

    with ThreadPoolExecutor(lanes.LANES + 1) as worker:
        try:
            for _ in range(10):
                worker.submit(closing, batches.drain, slow.pk)
            eventually(lambda: len(hanging) == lanes.LANES)
            healthy = harness.apply(widget())
            worker.submit(closing, batches.drain, harness.entry.pk).result(30)
            assert harness.condition(healthy)["status"] == "True"
        finally:
            release.set()


def test_a_hanging_pass_does_not_keep_the_rest_of_its_batch(harness):
    started, released = threading.Event(), threading.Event()

    def hang_once(resource):
        if not started.is_set():
            started.set()
            released.wait()

    harness.install(widget_provider(Step("hang", render=hang_once)))
    for number in range(24):
        harness.apply(widget(name=f"w{number}"))
    worker = threading.Thread(target=batches.drain, args=[harness.entry.pk])
    worker.start()
    try:
        started.wait()
        harness.until(lambda: Work.objects.filter(passes=0).count() == 1)
    finally:
        released.set()
        worker.join()


def test_a_deep_check_that_fails_stays_owed(harness, widgets, proxy):
    resource = harness.until_ready(harness.apply(widget(config_map("a", key="ours"))))
    proxy.silence_open_watches()
    harness.cluster.patch(CONFIG_MAP, "a", {"data": {"key": "theirs"}})
    proxy.intercept = lambda request: (500, {}, b"")
    harness.act("reconcile", resource)
    harness.run_due()
    proxy.intercept = lambda request: None
    harness.run_pass(resource)
    assert harness.cluster.get(CONFIG_MAP, "a")["data"] == {"key": "ours"}
