"""Whether the processes are doing their work, judged by that work."""

import itertools
import socket
import threading
import time
from collections.abc import Callable
from datetime import timedelta

import orjson
import structlog
from django.db import DatabaseError
from django.db.models import Q
from django.db.models.functions import Now
from django.utils import timezone

from controlplane import counters
from controlplane.clusters.models import Reachability
from controlplane.db import query, release_connection
from controlplane.engine.models import Heartbeat, Watch
from controlplane.queue import backlog

log = structlog.get_logger(__name__)

REPORT_SECONDS = 5
LONGEST_SILENCE = timedelta(seconds=30)
SWEEP = "sweep"
ROLES = ("worker", "watch", "beat")

_ADD = """
    INSERT INTO engine_counter (name, labels, value)
    SELECT * FROM unnest(%(names)s::text[], %(labels)s::jsonb[], %(values)s::float[])
    ON CONFLICT (name, labels) DO UPDATE SET value = engine_counter.value + excluded.value
"""


def beat(role: str) -> None:
    query(
        """INSERT INTO engine_heartbeat (role, host, time) VALUES (%(role)s, %(host)s, now())
           ON CONFLICT (role, host) DO UPDATE SET time = now()""",
        {"role": role, "host": socket.gethostname()},
    )


def store_counters() -> None:
    if counts := sorted(counters.take().items()):
        labels = [orjson.dumps(dict(pairs)).decode() for (_, pairs), _ in counts]
        query(_ADD, {"names": [name for (name, _), _ in counts], "labels": labels, "values": [n for _, n in counts]})


def report(role: str, problem: str, with_counters: bool = True) -> None:
    """A process that makes no progress sends no heartbeat, so its health check fails."""
    try:
        if problem:
            log.error("this process makes no progress", why=problem)
        else:
            beat(role)
        if with_counters:
            store_counters()
    except DatabaseError as error:
        log.warning("cannot report to the database", error=str(error))
    finally:
        release_connection()


def keep_reporting(role: str, find_problem: Callable[[], str] = lambda: "", counters_every: int = 1) -> None:
    """Counters go with every so many reports."""

    def repeat() -> None:
        for number in itertools.count():
            report(role, find_problem(), with_counters=number % counters_every == 0)
            time.sleep(REPORT_SECONDS)

    threading.Thread(target=repeat, name="heartbeat", daemon=True).start()


def is_alive_here(role: str) -> bool:
    return Heartbeat.objects.filter(role=role, host=socket.gethostname(), time__gt=Now() - LONGEST_SILENCE).exists()


def warnings() -> list[str]:
    """In plain words, for the dashboard."""
    limit, found = timezone.now() - LONGEST_SILENCE, []
    alive = set(Heartbeat.objects.filter(time__gt=limit).values_list("role", flat=True))
    if "worker" not in alive:
        found.append("No worker is running, or none makes progress, so nothing is applied and no status is up to date.")
    elif backlog.is_standing_still(since=limit):
        found.append("Work is waiting, but the workers have finished none for 30 s. Check their logs.")
    elif SWEEP not in alive:
        found.append("Beat is not getting through, so workers poll the database for work. Check it and Redis.")
    if "watch" not in alive:
        found.append("No watch process is running, so drift is noticed late.")
    else:
        down = Watch.objects.described().filter(is_live=False, cluster__health=Reachability.REACHABLE)
        if count := down.filter(~Q(problem="") | Q(last_heard__lt=limit)).count():
            found.append(f"Watches that are down: {count}. Drift in those kinds is noticed late.")
    return found
