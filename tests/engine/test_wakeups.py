"""From a commit to a claim: the wake-up, the debounce, and what waits for the disk."""

import threading

import pytest
from django.db import transaction

from controlplane.db import query, release_connection, without_flush
from controlplane.engine.worker import batches, debounce, lanes
from controlplane.queue import leases, wakeups
from controlplane.store.models import Work
from tests.support.widgets import widget


def test_wakeups_for_one_cluster_merge_and_come_in_order(harness):
    wakeups._redis().delete(wakeups.CLUSTERS_KEY)
    for cluster_id in (-2, -1, -2, -3):
        wakeups.wake_reconcilers(cluster_id)
    woken = wakeups.woken_clusters(threading.Event())
    assert [next(woken) for _ in range(3)] == [-2, -1, -3]


@pytest.mark.parametrize(
    ("wakeup_count", "pass_seconds", "sizes"),
    [(debounce.BUSY_WAKEUPS, 0.001, [6]), (2, 0.001, [1] * 6), (debounce.BUSY_WAKEUPS, 100, [1] * 6)],
)
def test_only_quick_work_that_pours_in_is_gathered(harness, widgets, monkeypatch, wakeup_count, pass_seconds, sizes):
    def run_batch(cluster_id, batch, runner):
        seen.append(len(batch))
        return real(cluster_id, batch, runner)

    seen, real, state = [], batches.run_batch, lanes.of_cluster(harness.entry.pk).debounce
    monkeypatch.setattr(batches, "run_batch", run_batch)
    monkeypatch.setattr(debounce, "BUSY_SECONDS", 600)
    for number in range(6):
        harness.apply(widget(name=f"w{number}"))
    for _ in range(wakeup_count):
        assert not state.absorbs_wakeup()
    for _ in range(10):
        state.note_pace(pass_seconds)
    batches.drain(harness.entry.pk)
    assert seen == sizes


def test_work_whose_wakeup_was_absorbed_is_done(harness, widgets, monkeypatch):
    def arrive(seconds):
        if not absorbed:
            harness.apply(widget())
            absorbed.append(state.absorbs_wakeup())

    absorbed, state = [], lanes.of_cluster(harness.entry.pk).debounce
    monkeypatch.setattr(state, "worthwhile_batch", lambda: 8)
    monkeypatch.setattr(debounce, "sleep", arrive)
    batches.drain(harness.entry.pk)
    assert (absorbed, Work.objects.get().passes) == ([True], 1)


def test_a_fence_does_not_make_the_transaction_around_it_less_durable(harness, widgets):
    harness.apply(widget())
    [lease] = leases.claim(harness.entry.pk)
    assert query(f"SELECT {without_flush()}, current_setting('synchronous_commit')") == [("off", "off")]
    with transaction.atomic():
        lease.permit_write()
        assert query("SHOW synchronous_commit") == [("on",)]


def test_the_connection_last_used_is_used_next(harness):
    def hold():
        query("SELECT 1")
        everyone.wait()
        release_connection()

    harness.stop_watching()
    everyone = threading.Barrier(3)
    threads = [threading.Thread(target=hold) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    backends = []
    for _ in range(6):
        backends += query("SELECT pg_backend_pid()")
        release_connection()
    # Another thread of the process may take a turn in between.
    assert len(set(backends)) <= 2
