"""Works through one cluster's queue in claimed batches."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import TypeVar

import structlog
from django.db import InterfaceError, OperationalError

from controlplane import db
from controlplane.engine.jobs import run_job
from controlplane.engine.worker import lanes, loading, slow_passes, storing
from controlplane.engine.worker.completions import Completion
from controlplane.engine.worker.lanes import Runner
from controlplane.engine.worker.passes import Pass
from controlplane.queue import leases, wakeups
from controlplane.queue.flows import Turn
from controlplane.queue.leases import Lease, LeaseLost
from controlplane.queue.marking import Trigger

log = structlog.get_logger(__name__)

T = TypeVar("T")

# After this long a batch's results are stored and its rest goes back, so nothing waits behind much claimed work.
BATCH_SECONDS = 0.4
# Nothing goes ahead of edits anyway, and a backlog of them is stored more cheaply in larger batches.
EDIT_BATCH_SECONDS = 2.0
# The share of a core from which more threads would only contend for the interpreter.
SATURATED = 0.7

stopping = threading.Event()


def drain(cluster_id: int) -> None:
    """Run passes until the cluster has no more work due."""
    runner = lanes.runner_for(cluster_id)
    if runner.take_lane():
        _drain(cluster_id, runner, leases.FIRST_BATCH)


def start(cluster_id: int, first_batch: int = leases.FIRST_BATCH) -> None:
    """`drain` on a thread of its own. Passes that hang would use up a pool, and keep the process from ending."""
    runner = lanes.runner_for(cluster_id)
    if not stopping.is_set() and runner.take_lane():
        job = [_drain, cluster_id, runner, first_batch]
        try:
            threading.Thread(target=run_job, args=job, name="passes", daemon=True).start()
        except RuntimeError:
            runner.leave()
            raise


def answer_wakeups() -> None:
    for cluster_id in wakeups.woken_clusters(stopping):
        if stopping.is_set():
            # For another worker.
            wakeups.wake_reconcilers(cluster_id)
        elif not lanes.of_cluster(cluster_id).debounce.absorbs_wakeup():
            run_job(start, cluster_id)


def _drain(cluster_id: int, runner: Runner, first_batch: int) -> None:
    try:
        batch = _next_batch(cluster_id, runner, first_batch, is_first=True)
        while batch:
            started, cpu = time.monotonic(), time.process_time()
            done = run_batch(cluster_id, batch, runner)
            runner.cluster.debounce.note_pace((time.monotonic() - started) / done)
            is_saturated = time.process_time() - cpu > SATURATED * (time.monotonic() - started)
            if stopping.is_set() or not runner.take_lane():
                break
            if is_saturated and all(lease.is_resync for lease in batch) and runner.leave_if_spare():
                break
            # As many as fit the time, going by the last batch.
            fitting = int(0.7 * done * _seconds_for(batch) / (time.monotonic() - started))
            batch = _next_batch(cluster_id, runner, max(1, min(fitting, 4 * len(batch))), is_first=False)
    finally:
        runner.leave()


def _seconds_for(batch: list[Lease]) -> float:
    return EDIT_BATCH_SECONDS if all(Trigger.EDIT in lease.triggers for lease in batch) else BATCH_SECONDS


def _next_batch(cluster_id: int, runner: Runner, most: int, *, is_first: bool) -> list[Lease]:
    cluster = runner.cluster
    if (least := cluster.debounce.worthwhile_batch()) > 1 and leases.count_owed(
        cluster_id, cluster.turn(), least
    ) < least:
        db.release_connection()
        if not cluster.debounce.wait():
            return []
    most, turn, answers_wakeup = max(most, least), cluster.turn(), is_first or least > 1
    batch = leases.claim(cluster_id, most, turn, least) if answers_wakeup else []
    batch = batch or _claim_if_owed(cluster_id, most, turn)
    # For resyncs, each sweep adds one more lane, which stays only if there is CPU for it.
    needs_help = not all(lease.is_resync for lease in batch) or len(cluster.in_lane) < lanes.COMPUTING_LANES
    if batch and answers_wakeup and needs_help and leases.count_owed(cluster_id, cluster.turn()):
        wakeups.wake_reconcilers(cluster_id)
    return batch


def _claim_if_owed(cluster_id: int, most: int, turn: Turn) -> list[Lease]:
    # A claim passes over a row that a watcher has locked for a moment, and no second wake-up would come.
    for delay in (0, 0.005, 0.02, 0.08):
        if not leases.count_owed(cluster_id, turn):
            break
        time.sleep(delay)
        if batch := leases.claim(cluster_id, most, turn):
            return batch
    return []


def run_batch(cluster_id: int, batch: list[Lease], runner: Runner | None = None) -> int:
    """Returns how many passes it ran."""
    runner = runner or lanes.runner_for(cluster_id)
    waiting, finished, count = deque(batch[1:]), deque[Completion](), 0
    # On a thread of its own, so that the others do not wait for a pass that hangs.
    timer = threading.Timer(_seconds_for(batch), _close_late, [cluster_id, waiting, finished])
    with leases.heartbeat.keeping(batch):
        try:
            passes = loading.load(cluster_id, batch)
            if waiting:
                timer.start()
            for lease in chain(batch[:1], _taken(waiting)):
                finished.extend(_run(*passes[lease.resource], lease, runner) if lease.resource in passes else [])
                count += 1
                if stopping.is_set() or runner in runner.cluster.aside:
                    break
        finally:
            timer.cancel()
            _close(cluster_id, waiting, finished)
    return count


def _taken(shared: deque[T]) -> Iterator[T]:
    """Safe from two threads: each item goes to one of them."""
    with suppress(IndexError):
        while True:
            yield shared.popleft()


def _close(cluster_id: int, waiting: deque[Lease], finished: deque[Completion]) -> None:
    if rest := list(_taken(waiting)):
        leases.give_back(rest)
        wakeups.wake_reconcilers(cluster_id)
    storing.store(list(_taken(finished)))


def _close_late(cluster_id: int, waiting: deque[Lease], finished: deque[Completion]) -> None:
    # Without a database the leases lapse instead.
    with suppress(OperationalError, InterfaceError):
        _close(cluster_id, waiting, finished)
    db.release_connection()


def _run(one: Pass, label: str, lease: Lease, runner: Runner) -> list[Completion]:
    with structlog.contextvars.bound_contextvars(resource=label, run=None):
        try:
            with runner.running(lease, label) as running:
                completion = one.run()
            return [slow_passes.overwriting_report(completion, running)]
        except LeaseLost:
            log.warning("the lease was lost, so the pass stored nothing")
        except (OperationalError, InterfaceError):
            raise
        except Exception:
            log.exception("a pass broke down")
            storing.fail(lease)
    return []
