"""The Celery tasks. Each is a wake-up that may come late, twice or not at all."""

from typing import Any

from celery.signals import setup_logging, worker_ready, worker_shutting_down
from django.conf import settings

from controlplane.celery_app import app
from controlplane.engine import batches, health, leases, plugins, resyncs, retention, vitals
from controlplane.engine.watching import holder, polling, upkeep
from controlplane.store import wakeups


@app.task(name="reconcile")
def reconcile(cluster_id: int) -> None:
    batches.drain(cluster_id)


@app.task(name="probe")
def probe(cluster_id: int) -> None:
    health.probe(cluster_id)


@app.task(name="claim_watches")
def claim_watches() -> None:
    wakeups.received("claim_watches")
    holder.nudged.set()


@app.task(name="sweep")
def sweep() -> None:
    """Finds what no message announced: timers, retries, resyncs, lapsed leases and lost wake-ups."""
    resyncs.mark_due(settings.RESYNC_SECONDS, settings.DEEP_RESYNC_SECONDS)
    for cluster_id in leases.clusters_with_work():
        wakeups.wake_reconcilers(cluster_id)
    for cluster_id in health.claim_due_probes():
        wakeups.wake_prober(cluster_id)


@app.task(name="poll")
def poll() -> None:
    vitals.pulse(vitals.SWEEP)
    polling.poll_unwatched()


@app.task(name="tidy")
def tidy() -> None:
    upkeep.match_watches_to_need()
    plugins.mark_affected()
    retention.forget_old()


@worker_ready.connect
def tidy_on_start(**signal_arguments: Any) -> None:
    tidy.delay()


@worker_shutting_down.connect
def finish_current_passes(**signal_arguments: Any) -> None:
    batches.stopping.set()


@setup_logging.connect
def keep_our_logging(**signal_arguments: Any) -> None:
    """Celery sets up no logging of its own while this signal has a receiver."""
