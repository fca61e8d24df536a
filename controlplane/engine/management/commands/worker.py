from typing import Any

from controlplane.celery_app import RECONCILE_QUEUE, run_worker
from controlplane.commands import ConfiguredCommand
from controlplane.engine import vitals

# Threads start on demand and mostly wait on clusters, each of which gets only a few.
THREADS = 256


class Command(ConfiguredCommand):
    help = "Run a Celery worker that reconciles resources. Any number may run."

    def handle(self, *args: Any, **options: Any) -> None:
        vitals.keep_reporting("worker")
        run_worker(RECONCILE_QUEUE, THREADS)
