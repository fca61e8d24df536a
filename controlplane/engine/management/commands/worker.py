import threading
from typing import Any

from controlplane import lifecycle
from controlplane.celery_app import RECONCILE_QUEUE, SOURCES_QUEUE, WORKER_THREADS, run_worker
from controlplane.commands import ServingCommand
from controlplane.engine.worker import batches, scheduler
from controlplane.monitoring import heartbeats
from controlplane.postgres import planning


class Command(ServingCommand):
    help = "Run a Celery worker that reconciles resources and renders their sources. Any number may run."

    def handle(self, *args: Any, **options: Any) -> None:
        planning.reuse_plans_in_this_process()
        heartbeats.keep_reporting("worker", scheduler.problem)
        lifecycle.warm_up()
        # Started before the worker connects, because finding work needs no Redis.
        with scheduler.running():
            threading.Thread(target=batches.answer_wakeups, name="wake-ups", daemon=True).start()
            run_worker([RECONCILE_QUEUE, SOURCES_QUEUE], WORKER_THREADS)
