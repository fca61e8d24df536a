"""Marking work due, inside the transaction that causes it.

To rule out deadlocks, a transaction locks resources first, then Work rows in key order, then inventory.
"""

from collections.abc import Collection
from enum import StrEnum
from typing import Any
from uuid import UUID

from django.db import transaction

from controlplane.db import query
from controlplane.store import wakeups


class Trigger(StrEnum):
    """Why a pass is owed."""

    EDIT = "edit"
    DELETE = "delete"
    PAUSE = "pause"
    REQUEST = "request"
    CHILD = "child"
    CLUSTER = "cluster"
    RESYNC = "resync"
    DEEP_RESYNC = "deep-resync"
    RETRY = "retry"
    TIMER = "timer"

    @property
    def priority(self) -> int:
        """Lower goes first: people, then the cluster's own changes, then housekeeping."""
        if self in (Trigger.EDIT, Trigger.DELETE, Trigger.PAUSE, Trigger.REQUEST):
            return 0
        return 1 if self in (Trigger.CHILD, Trigger.TIMER) else 2


# Work that is due keeps its place in line. A mark overrides a timer, and with it the timer's priority.
_MARK = """
    UPDATE store_work SET
        priority = CASE WHEN due_at <= now() THEN least(priority, %(priority)s) ELSE %(priority)s END,
        due_at = least(due_at, now()),
        triggers = array_append(array_remove(triggers, %(trigger)s), %(trigger)s)
    WHERE resource_id IN (
        SELECT resource_id FROM store_work WHERE {where} ORDER BY resource_id FOR NO KEY UPDATE
    )
    RETURNING cluster_id
"""


def lock(resources: Collection[UUID]) -> None:
    query(
        "SELECT 1 FROM store_work WHERE resource_id = ANY(%(ids)s) ORDER BY resource_id FOR NO KEY UPDATE",
        {"ids": list(resources)},
    )


def mark_due(resources: Collection[UUID], trigger: Trigger) -> None:
    if resources:
        _mark("resource_id = ANY(%(ids)s)", trigger, ids=list(resources))


def mark_cluster_due(cluster_id: int) -> None:
    _mark("cluster_id = %(cluster)s", Trigger.CLUSTER, cluster=cluster_id)


def mark_resyncs(seconds: float, deep_seconds: float) -> None:
    """Only idle resources: a resync never cuts a backoff short."""
    idle = "(due_at IS NULL OR (due_at > now() AND failures = 0)) AND lease IS NULL"
    _mark(f"{idle} AND verified_at < now() - %(age)s * interval '1s'", Trigger.DEEP_RESYNC, age=deep_seconds)
    _mark(f"{idle} AND passed_at < now() - %(age)s * interval '1s'", Trigger.RESYNC, age=seconds)


def _mark(where: str, trigger: Trigger, **parameters: Any) -> None:
    rows = query(
        _MARK.format(where=where), {"trigger": trigger.value, "priority": trigger.priority, **parameters}
    )
    clusters = {cluster_id for (cluster_id,) in rows}

    def wake() -> None:
        for cluster_id in clusters:
            wakeups.wake_reconcilers(cluster_id)

    transaction.on_commit(wake)
