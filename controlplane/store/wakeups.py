"""Celery messages that say "look in Postgres". A lost one costs time until the next sweep, nothing more."""

import time
from functools import cache
from typing import Any

import redis
import structlog
from django.conf import settings
from redis.backoff import NoBackoff
from redis.retry import Retry

from controlplane.celery_app import RECONCILE_QUEUE, WATCH_QUEUE, app

log = structlog.get_logger(__name__)

COALESCE_SECONDS = 1
_skip_until = 0.0


@cache
def _redis() -> redis.Redis:
    return redis.Redis.from_url(
        settings.REDIS_URL, socket_timeout=1, socket_connect_timeout=1, retry=Retry(NoBackoff(), 1)
    )


def _flag(task: str, *arguments: Any) -> str:
    return ":".join(["controlplane", "pending", task, *map(str, arguments)])


def _send(queue: str, task: str, *arguments: Any) -> None:
    """Send the message unless an equal one is still waiting."""
    global _skip_until
    if time.monotonic() < _skip_until:
        return
    try:
        if _redis().set(_flag(task, *arguments), 1, nx=True, ex=COALESCE_SECONDS):
            app.send_task(task, arguments, queue=queue, expires=10, ignore_result=True)
    except Exception as error:
        # Callers have saved their data already: they must not fail, nor each wait for a dead broker.
        _skip_until = time.monotonic() + COALESCE_SECONDS
        log.warning("cannot send a wake-up", error=str(error))


def received(task: str, *arguments: Any) -> None:
    """Called by a task before it looks, so that later work sends a new message."""
    try:
        _redis().delete(_flag(task, *arguments))
    except redis.RedisError as error:
        log.warning("cannot clear a wake-up", error=str(error))


def wake_reconcilers(cluster_id: int) -> None:
    _send(RECONCILE_QUEUE, "reconcile", cluster_id)


def wake_prober(cluster_id: int) -> None:
    _send(RECONCILE_QUEUE, "probe", cluster_id)


def wake_watchers() -> None:
    _send(WATCH_QUEUE, "claim_watches")
