from typing import Any

from celery.signals import worker_shutdown

from controlplane import lifecycle
from controlplane.celery_app import WATCH_QUEUE, run_worker
from controlplane.commands import ServingCommand
from controlplane.engine.watching.holder import WatchHolder
from controlplane.monitoring import heartbeats
from controlplane.postgres import planning


class Command(ServingCommand):
    help = "Run a Celery worker that lists and watches clusters. Any number may run; they share the clusters."

    def handle(self, *args: Any, **options: Any) -> None:
        planning.reuse_plans_in_this_process()
        lifecycle.warm_up()
        # Started before the worker connects, because watching needs no Redis.
        holder = WatchHolder()
        holder.start()
        worker_shutdown.connect(lambda **signal_arguments: holder.stop(), weak=False)
        # Its probes move a counter of every cluster, which need not be a row write for each report.
        heartbeats.keep_reporting("watch", counters_every=12)
        run_worker([WATCH_QUEUE], threads=2)
