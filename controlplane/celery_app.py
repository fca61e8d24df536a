"""The Celery application. Its messages are only wake-ups: Postgres records what is owed."""

from collections.abc import Sequence

from celery import Celery
from django.conf import settings

from controlplane import redis_url

RECONCILE_QUEUE = "reconcile"
SOURCES_QUEUE = "sources"
WATCH_QUEUE = "watch"
# Threads start on demand, and mostly wait for the probes of clusters. Passes have threads of their own.
WORKER_THREADS = 256
PERIODS = {"sweep": 1.0, "poll": 3.0, "tidy": 60.0}

app = Celery("controlplane", include=["controlplane.engine.worker.tasks"])
# On first use, so that commands which need no Redis need no URL.
app.add_defaults(lambda: redis_url.celery_settings(settings.REDIS_URL))
app.conf.update(
    broker_connection_retry_on_startup=True,
    broker_connection_max_retries=None,
    task_default_queue=RECONCILE_QUEUE,
    task_ignore_result=True,
    task_publish_retry=False,
    worker_prefetch_multiplier=1,
    worker_enable_remote_control=False,
    worker_cancel_long_running_tasks_on_connection_loss=True,
    worker_hijack_root_logger=False,
    beat_scheduler="celery.beat:Scheduler",
    beat_schedule={
        name: {"task": name, "schedule": seconds, "options": {"expires": max(seconds, 5)}}
        for name, seconds in PERIODS.items()
    },
)


def run_worker(queues: Sequence[str], threads: int) -> None:
    """On the threads pool: the work waits on sockets, and forking would triple the memory."""
    options = [f"--queues={','.join(queues)}", "--pool=threads", f"--concurrency={threads}"]
    app.start(["--quiet", "worker", *options, "--without-gossip", "--without-mingle", "--without-heartbeat"])
