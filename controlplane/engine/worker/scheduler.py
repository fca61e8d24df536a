"""A worker's periodic jobs. Beat prompts them; one that it has not prompted in time, the worker starts by itself."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from django.conf import settings

from controlplane.celery_app import PERIODS, WORKER_THREADS
from controlplane.engine.inventory import orphans
from controlplane.engine.inventory.coverage import CHILD_IS_WATCHED, is_any_opening
from controlplane.engine.jobs import run_job
from controlplane.engine.sources import pollers
from controlplane.engine.watching import polling, upkeep
from controlplane.engine.worker import batches, lanes, plugins, slow_passes
from controlplane.history import retention
from controlplane.monitoring import cluster_probes
from controlplane.notifications import delivering
from controlplane.pacing import Pace
from controlplane.queue import leases, resyncs

GRACE_SECONDS = 2
TICK_SECONDS = 0.25

# Beside Celery's own threads, which run only what comes through Redis.
_threads = ThreadPoolExecutor(WORKER_THREADS, thread_name_prefix="scheduler")
_resyncs, _polls = Pace(), Pace()


def _sweep() -> None:
    """Finds what no message announced: timers, retries, resyncs, lapsed leases and lost wake-ups."""
    # Until its watch has opened, a resync would read the cluster, and after a restart that is all of them.
    seconds = settings.RESYNC_SECONDS * (1.2 if is_any_opening() else 1)
    resyncs.mark_due(seconds, settings.DEEP_RESYNC_SECONDS, CHILD_IS_WATCHED, _resyncs)
    # What comes due before the next sweep starts on time. No timer is shorter than the period, so none is missed.
    for seconds in leases.seconds_until_due(within=PERIODS["sweep"] + TICK_SECONDS):
        alarm = threading.Timer(seconds, _start, [_start_passes])
        alarm.daemon = True
        alarm.start()
    _start_passes()
    pollers.renew_leases()
    pollers.start_due()
    _start(delivering.start_due)
    for cluster_id in cluster_probes.claim_due_probes():
        _start(cluster_probes.probe, cluster_id)


def _start_passes() -> None:
    for cluster_id in leases.clusters_with_work():
        batches.start(cluster_id)


def _poll() -> None:
    _polls.run(polling.poll_unwatched)
    orphans.report()


def _tidy() -> None:
    upkeep.match_watches_to_need()
    plugins.mark_affected()
    retention.forget_old()


_JOBS: dict[str, Callable[[], None]] = {"sweep": _sweep, "poll": _poll, "tidy": _tidy}
_running = {name: threading.Lock() for name in _JOBS}
_due_at = dict.fromkeys(_JOBS, 0.0)
_done_at = dict.fromkeys(_JOBS, time.monotonic())


def prompt(name: str) -> None:
    _due_at[name] = time.monotonic() + PERIODS[name] + GRACE_SECONDS
    _run_alone(name)


def _run_alone(name: str) -> None:
    """While the database hangs, runs do not pile up."""
    if _running[name].acquire(blocking=False):
        try:
            _JOBS[name]()
            _done_at[name] = time.monotonic()
        finally:
            _running[name].release()


def _start(function: Callable[..., object], *arguments: object) -> None:
    if not batches.stopping.is_set():
        # The threads may have been shut down since that check.
        with suppress(RuntimeError):
            _threads.submit(run_job, function, *arguments)


def _keep_time() -> None:
    while not batches.stopping.wait(TICK_SECONDS):
        for name in _JOBS:
            if _due_at[name] <= time.monotonic():
                _due_at[name] = time.monotonic() + PERIODS[name]
                _start(_run_alone, name)


def _refill_lanes() -> None:
    for cluster_id in lanes.free_lanes():
        # One at a time, since the next pass may well be slow too.
        batches.start(cluster_id, first_batch=1)


@contextmanager
def supervising() -> Iterator[None]:
    """Enforces time slices and deadlines, on separate threads so that no lane waits for the database."""
    ended = threading.Event()

    def repeat(job: Callable[[], None]) -> None:
        while not ended.wait(TICK_SECONDS):
            run_job(job)

    for job in (_refill_lanes, slow_passes.review):
        threading.Thread(target=repeat, args=[job], name="supervisor", daemon=True).start()
    try:
        yield
    finally:
        ended.set()


def problem() -> str:
    """Why this worker makes no progress, if so."""
    if time.monotonic() - _done_at["sweep"] > lanes.STUCK_SECONDS:
        return f"no search for work has finished for {lanes.STUCK_SECONDS} s"
    return lanes.problem()


@contextmanager
def running() -> Iterator[None]:
    """It ends once the passes that are under way have finished, or missed their deadline."""
    _done_at["sweep"] = time.monotonic()
    threading.Thread(target=_keep_time, name="scheduler", daemon=True).start()
    with supervising():
        try:
            yield
        finally:
            batches.stopping.set()
            _threads.shutdown(cancel_futures=True)
            lanes.wait_for_runners()
