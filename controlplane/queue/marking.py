"""Marking work due, inside the transaction that causes it.

To rule out deadlocks, a transaction locks resources first, then Work rows in key order, then inventory.
"""

from collections.abc import Collection, Mapping
from enum import StrEnum
from typing import Any
from uuid import UUID

from django.db import transaction

from controlplane.clusters.models import FLEET
from controlplane.db import query
from controlplane.queue import wakeups


class Trigger(StrEnum):
    """Why a pass is owed."""

    EDIT = "edit"
    DELETE = "delete"
    PAUSE = "pause"
    REQUEST = "request"
    TRANSFER = "transfer"
    NEEDED = "needed"
    CHILD = "child"
    WATCHED = "watched"
    RESOURCE = "resource"
    SOURCE = "source"
    PROVIDER = "provider"
    CLUSTER = "cluster"
    RESYNC = "resync"
    DEEP_RESYNC = "deep-resync"
    RETRY = "retry"
    TIMER = "timer"

    @property
    def priority(self) -> int:
        """Lower goes first: what others wait for, then people, then the cluster's own changes, then housekeeping."""
        if self == Trigger.NEEDED:
            return -1
        if self in (Trigger.EDIT, Trigger.DELETE, Trigger.PAUSE, Trigger.REQUEST, Trigger.TRANSFER):
            return 0
        return 1 if self in (Trigger.CHILD, Trigger.WATCHED, Trigger.RESOURCE, Trigger.SOURCE, Trigger.TIMER) else 2


# Work that is due keeps its place in line. A mark overrides a timer, and with it the timer's priority.
_MARK = """
    UPDATE store_work SET
        priority = CASE WHEN due_at <= now() THEN least(priority, %(priority)s) ELSE %(priority)s END,
        due_at = least(due_at, now()),
        triggers = array_append(array_remove(triggers, %(trigger)s), %(trigger)s)
    WHERE resource_id = ANY(ARRAY(
        SELECT resource_id FROM store_work WHERE {where} ORDER BY resource_id FOR NO KEY UPDATE
    ))
    RETURNING cluster_id
"""
# Past this many, a whole pass costs no more.
MOST_KEYS = 200
# Follows queries of which the last, `due`, gives resources and keys.
_MARK_KEYS = f"""
    UPDATE store_work SET
        priority = CASE WHEN due_at <= now() THEN least(priority, %(priority)s) ELSE %(priority)s END,
        due_at = least(due_at, now()),
        triggers = ARRAY(SELECT DISTINCT unnest(triggers || CASE
            WHEN greatest(cardinality(triggers) + 1, cardinality(causes)) <= {MOST_KEYS} THEN causes
            ELSE ARRAY[%(trigger)s::text] END))
    FROM (SELECT resource, array_agg(DISTINCT concat_ws(':', %(trigger)s::text, nullif(key, ''))) AS causes
          FROM due GROUP BY resource) AS marked
    WHERE resource_id = resource AND resource_id = ANY(ARRAY(SELECT resource FROM due)) RETURNING cluster_id
"""
_KEYS_OF_ONE = "due(resource, key) AS (SELECT %(id)s::uuid, unnest(%(keys)s::text[]))"
# A resync never cuts a backoff short.
_IDLE = "(due_at IS NULL OR (due_at > now() AND failures = 0)) AND lease IS NULL"
_AGO = "now() - %(age)s * interval '1s'"


def lock(resources: Collection[UUID]) -> None:
    query(
        "SELECT 1 FROM store_work WHERE resource_id = ANY(%(ids)s) ORDER BY resource_id FOR NO KEY UPDATE",
        {"ids": list(resources)},
    )


def enrol(resources: Mapping[UUID, int]) -> None:
    """Work rows for new resources, given with their clusters. They are due at once."""
    if resources:
        query(
            """INSERT INTO store_work
                   (resource_id, cluster_id, flow, due_at, priority, triggers, claimed_triggers, failures, passes)
               SELECT uid, cluster_id, (SELECT namespace || '/' || kind FROM store_resource WHERE uid = new.uid),
                   now(), %(priority)s, ARRAY[%(trigger)s], '{}', 0, 0
               FROM unnest(%(uids)s::uuid[], %(clusters)s::bigint[]) AS new(uid, cluster_id)""",
            {
                "uids": list(resources),
                "clusters": list(resources.values()),
                "trigger": Trigger.EDIT.value,
                "priority": Trigger.EDIT.priority,
            },
        )
        _wake_after_commit(set(resources.values()))


def mark_due(resources: Collection[UUID], trigger: Trigger) -> None:
    if resources:
        _mark("resource_id = ANY(%(ids)s)", trigger, ids=list(resources))


def mark_keys_due(keys: Mapping[UUID, Collection[str]], trigger: Trigger) -> None:
    """For causes that concern only some keys of a resource's `each` steps. An empty key stands for all."""
    narrow = {uid: some for uid, some in keys.items() if "" not in some and len(some) <= MOST_KEYS}
    mark_due(keys.keys() - narrow.keys(), trigger)
    for uid, some in sorted(narrow.items()):
        mark_selected(_KEYS_OF_ONE, {"id": uid, "keys": list(some)}, trigger)


def mark_selected(queries: str, parameters: Mapping[str, Any], trigger: Trigger) -> None:
    """In one statement with named queries that lock Work rows and define `due(resource, key)`."""
    rows = query(f"WITH {queries} {_MARK_KEYS}", {"trigger": trigger.value, "priority": trigger.priority, **parameters})
    _wake_after_commit({cluster_id for (cluster_id,) in rows})


def mark_cluster_due(cluster_id: int, others: Collection[UUID], trigger: Trigger) -> None:
    where = "cluster_id = %(cluster)s OR resource_id = ANY(%(ids)s)"
    _mark(where, trigger, cluster=cluster_id, ids=list(others))


def mark_clusterless_due() -> None:
    """For a change of the clusters or of someone's rights, on which any Fleet may turn."""
    _mark("cluster_id = (SELECT id FROM clusters_cluster WHERE name = %(fleet)s)", Trigger.WATCHED, fleet=FLEET)


def mark_unverified(seconds: float) -> None:
    _mark(f"{_IDLE} AND verified_at < {_AGO}", Trigger.DEEP_RESYNC, age=seconds)


def find_stale(seconds: float) -> list[UUID]:
    rows = query(f"SELECT resource_id FROM store_work WHERE {_IDLE} AND passed_at < {_AGO}", {"age": seconds})
    return [uid for (uid,) in rows]


def mark_stale(resources: Collection[UUID], seconds: float) -> None:
    """Those of the resources that have had no pass for so long."""
    where = f"resource_id = ANY(%(ids)s) AND {_IDLE} AND passed_at < {_AGO}"
    _mark(where, Trigger.RESYNC, ids=list(resources), age=seconds)


def _mark(where: str, trigger: Trigger, **parameters: Any) -> None:
    rows = query(_MARK.format(where=where), {"trigger": trigger.value, "priority": trigger.priority, **parameters})
    _wake_after_commit({cluster_id for (cluster_id,) in rows})


def _wake_after_commit(clusters: set[int]) -> None:
    def wake() -> None:
        for cluster_id in clusters:
            wakeups.wake_reconcilers(cluster_id)

    transaction.on_commit(wake)
