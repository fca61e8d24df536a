"""Messages that say "look in Postgres". A lost one costs time until the next sweep, nothing more.

Every edit and heal waits for a wake-up of the reconcilers, so that one is a member of a set in Redis, which takes one
round trip at each end. The others are Celery tasks.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any, cast

import redis
import structlog

from controlplane.celery_app import RECONCILE_QUEUE, SOURCES_QUEUE, WATCH_QUEUE, app

log = structlog.get_logger(__name__)

COALESCE_SECONDS = 1
RETRY_SECONDS = 1
# Within the socket's timeout, so that silence for longer means a dead connection.
LISTEN_SECONDS = 3
# The ids of clusters with new work, by the time of their first wake-up.
CLUSTERS_KEY = "controlplane:reconcile"
# Any of a process's threads may be sending.
_IMPATIENT = {"socket_timeout": 1, "socket_connect_timeout": 1, "max_connections": 1024}

# Held from a failure until Redis answers again.
_outage = threading.Lock()


def _connect(options: dict[str, int]) -> redis.Redis:
    """On a pool that Celery's transport made, so that it reaches the same server in the same way."""
    connection: Any = app.connection_for_write(transport_options=options)
    # Each address is tried once.
    connection.ensure_connection(max_retries=len(connection.alt[1:]))
    return redis.Redis(connection_pool=connection.channel().pool)


@cache
def _redis() -> redis.Redis:
    return _connect(_IMPATIENT)


def _unless_down(use: Callable[[], object]) -> None:
    """Callers have saved their data already: they must not fail, nor each wait for a dead broker."""
    if _outage.locked():
        return
    try:
        use()
    except Exception as error:
        if _outage.acquire(blocking=False):
            log.warning("cannot use Redis, so work waits for the next sweep", error=str(error))
            threading.Thread(target=_await_redis, name="await-redis", daemon=True).start()


def _await_redis() -> None:
    while True:
        time.sleep(RETRY_SECONDS)
        _redis.cache_clear()
        # A write, since a replica or a full server still answers a ping.
        with suppress(Exception):
            _redis().set(_flag("nothing"), 1, ex=COALESCE_SECONDS)
            break
    _outage.release()
    log.info("Redis answers again")


def _flag(task: str, *arguments: Any) -> str:
    return ":".join(["controlplane", "pending", task, *map(str, arguments)])


def _send(queue: str, task: str, *arguments: Any) -> None:
    """Send the message unless an equal one is still waiting."""

    def send() -> None:
        if _redis().set(_flag(task, *arguments), 1, nx=True, ex=COALESCE_SECONDS):
            app.send_task(task, arguments, queue=queue, expires=10, ignore_result=True)

    _unless_down(send)


def received(task: str) -> None:
    """Called by a task before it looks, so that later work sends a new message."""
    _unless_down(lambda: _redis().delete(_flag(task)))


def wake_reconcilers(cluster_id: int) -> None:
    _unless_down(lambda: _redis().zadd(CLUSTERS_KEY, {str(cluster_id): time.time()}, nx=True))


def woken_clusters(stop: threading.Event) -> Iterator[int]:
    """Each wake-up of the reconcilers goes to the one listener that has waited longest."""
    while not stop.is_set():
        # Celery's own consumer reports an outage.
        with suppress(Exception), _connect({}) as client:
            while not stop.is_set():
                if popped := cast(Any, client.bzpopmin([CLUSTERS_KEY], LISTEN_SECONDS)):
                    yield int(popped[1])
        stop.wait(RETRY_SECONDS)


def wake_prober(cluster_id: int) -> None:
    _send(RECONCILE_QUEUE, "probe", cluster_id)


def wake_watchers() -> None:
    _send(WATCH_QUEUE, "claim_watches")


def wake_pollers() -> None:
    _send(SOURCES_QUEUE, "poll_sources")
