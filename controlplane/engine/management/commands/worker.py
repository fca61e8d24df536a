from typing import Any

from controlplane import lifecycle
from controlplane.celery_app import RECONCILE_QUEUE, SOURCES_QUEUE, WORKER_THREADS, run_worker
from controlplane.commands import ServingCommand
from controlplane.engine.worker import scheduler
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
            run_worker([RECONCILE_QUEUE, SOURCES_QUEUE], WORKER_THREADS)
