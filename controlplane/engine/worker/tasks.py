"""The Celery tasks. Each is a wake-up that may come late, twice or not at all."""

from typing import Any

from celery.signals import setup_logging, worker_shutting_down

from controlplane.celery_app import app
from controlplane.engine.jobs import run_job
from controlplane.engine.sources import pollers
from controlplane.engine.watching import holder
from controlplane.engine.worker import batches, scheduler
from controlplane.monitoring import cluster_probes, heartbeats
from controlplane.queue import wakeups


@app.task(name="poll_sources")
def poll_sources() -> None:
    wakeups.received("poll_sources")
    run_job(pollers.start_due)


@app.task(name="probe")
def probe(cluster_id: int) -> None:
    cluster_probes.probe(cluster_id)


@app.task(name="claim_watches")
def claim_watches() -> None:
    wakeups.received("claim_watches")
    holder.nudged.set()


@app.task(name="sweep")
def sweep() -> None:
    scheduler.prompt("sweep")


@app.task(name="poll")
def poll() -> None:
    heartbeats.beat(heartbeats.SWEEP)
    scheduler.prompt("poll")


@app.task(name="tidy")
def tidy() -> None:
    scheduler.prompt("tidy")


@worker_shutting_down.connect
def finish_current_passes(**signal_arguments: Any) -> None:
    batches.stopping.set()


@setup_logging.connect
def keep_our_logging(**signal_arguments: Any) -> None:
    """Celery sets up no logging of its own while this signal has a receiver."""
