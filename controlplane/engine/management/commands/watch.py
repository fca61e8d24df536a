from typing import Any

from celery.signals import worker_shutdown

from controlplane import lifecycle
from controlplane.celery_app import WATCH_QUEUE, run_worker
from controlplane.commands import ServingCommand
from controlplane.engine.watching.holder import WatchHolder
from controlplane.monitoring import heartbeats
from controlplane.postgres import planning


class Command(ServingCommand):
    help = "Run a Celery worker that lists and watches clusters. Any number may run; each kind has one holder."

    def handle(self, *args: Any, **options: Any) -> None:
        planning.reuse_plans_in_this_process()
        lifecycle.warm_up()
        # Started before the worker connects, because watching needs no Redis.
        holder = WatchHolder()
        holder.start()
        worker_shutdown.connect(lambda **signal_arguments: holder.stop(), weak=False)
        heartbeats.keep_reporting("watch")
        run_worker([WATCH_QUEUE], threads=2)
