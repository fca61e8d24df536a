"""Which watcher has which cluster. Each change is one statement, so a process that freezes holds no lock."""

import os
import socket
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from uuid import UUID

from controlplane.clusters.models import FLEET
from controlplane.db import as_json, query
from controlplane.documents.values import Object
from controlplane.engine.models import LAST_HEARD, LIVE_WATCHERS

_RELEASE = f"""
    WITH released AS (DELETE FROM engine_clusterlease AS lease WHERE {{}} RETURNING cluster_id, token)
    UPDATE engine_watch SET lease = NULL, watcher_id = NULL, heard_at = {LAST_HEARD}
    FROM released WHERE engine_watch.cluster_id = released.cluster_id AND lease = token
"""
_IS_OUTDATED = """NOT EXISTS (
    SELECT FROM clusters_cluster WHERE id = lease.cluster_id AND endpoint_version = lease.endpoint_version)"""
_CENSUS = f"""
    SELECT (SELECT count(*) FROM clusters_cluster WHERE name <> %(fleet)s),
           (SELECT count(*) FROM ({LIVE_WATCHERS}) AS live),
           count(*), count(*) FILTER (WHERE watcher_id = %(me)s)
    FROM engine_clusterlease
"""
_CLAIM = """
    INSERT INTO engine_clusterlease (cluster_id, watcher_id, token, endpoint_version, health, identity)
    SELECT id, %(me)s, gen_random_uuid(), endpoint_version, '', '' FROM clusters_cluster
    WHERE name <> %(fleet)s AND NOT EXISTS (SELECT FROM engine_clusterlease WHERE cluster_id = id)
    ORDER BY id LIMIT %(most)s ON CONFLICT DO NOTHING RETURNING cluster_id
"""
_OURS = "lease.watcher_id = %(me)s AND watch.cluster_id = lease.cluster_id"
# Nothing is trusted until this watcher has listed the kind itself.
_ADOPT = f"""
    UPDATE engine_watch AS watch
    SET lease = token, watcher_id = %(me)s, heard_at = NULL, namespaces = NULL, problem = ''
    FROM engine_clusterlease AS lease WHERE {_OURS} AND watch.lease IS DISTINCT FROM token RETURNING watch.id
"""
_STORE_STATES = """
    UPDATE engine_watch AS watch
    SET problem = new.problem, namespaces = new.namespaces, lists = new.lists,
        heard_at = CASE WHEN was_heard THEN now() ELSE heard_at END
    FROM jsonb_to_recordset(%(rows)s::jsonb)
        AS new(id bigint, lease uuid, problem text, namespaces text[], lists bigint, was_heard bool)
    WHERE watch.id = new.id AND watch.lease = new.lease AND watch.id = ANY(%(ids)s)
"""
_STORE_ANSWERS = """
    UPDATE engine_clusterlease AS lease
    SET health = new.health, identity = new.identity, changed_at = CASE WHEN is_change THEN now() ELSE changed_at END
    FROM jsonb_to_recordset(%(rows)s::jsonb) AS new(id bigint, lease uuid, health text, identity text, is_change bool)
    WHERE cluster_id = new.id AND token = new.lease AND cluster_id = ANY(%(ids)s)
"""
_NAMESPACES = """ARRAY(SELECT DISTINCT namespace FROM {} WHERE (cluster_id, "group", kind)
    = (watch.cluster_id, watch."group", watch.kind) {})"""
_NEEDS = f"""
    SELECT id,
        CASE WHEN everything THEN {_NAMESPACES.format("engine_watchedreference", "")}
             ELSE {_NAMESPACES.format("engine_inventoryitem", "AND NOT is_stored")} END,
        {_NAMESPACES.format("engine_orphan", "AND NOT everything")}
    FROM engine_watch AS watch WHERE id = ANY(%(ids)s)
"""


@dataclass(frozen=True)
class Census:
    clusters: int
    watchers: int
    leased: int
    ours: int

    @property
    def share(self) -> int:
        return -(-self.clusters // max(1, self.watchers))

    @property
    def free(self) -> int:
        return self.clusters - self.leased


def renew(me: UUID) -> None:
    """One row keeps all of a watcher's leases, and vouches for the stored state of all its watches."""
    query(
        """INSERT INTO engine_watcher (uid, name, renewed_at) VALUES (%(me)s, %(name)s, now())
           ON CONFLICT (uid) DO UPDATE SET renewed_at = now()""",
        {"me": me, "name": f"{socket.gethostname()}:{os.getpid()}"},
    )


def resign(me: UUID) -> None:
    query(_RELEASE.format("watcher_id = %(me)s"), {"me": me})
    query("DELETE FROM engine_watcher WHERE uid = %(me)s", {"me": me})


def release_lapsed() -> None:
    """Those of watchers that have gone, and of clusters that have gone or have a new endpoint."""
    query(_RELEASE.format(f"watcher_id NOT IN ({LIVE_WATCHERS}) OR {_IS_OUTDATED}"))
    query(f"DELETE FROM engine_watcher WHERE uid NOT IN ({LIVE_WATCHERS})")


def release(me: UUID, count: int) -> None:
    some = "SELECT cluster_id FROM engine_clusterlease WHERE watcher_id = %(me)s ORDER BY 1 DESC LIMIT %(count)s"
    query(_RELEASE.format(f"watcher_id = %(me)s AND cluster_id IN ({some})"), {"me": me, "count": count})


def census(me: UUID) -> Census:
    return Census(*query(_CENSUS, {"me": me, "fleet": FLEET})[0])


def claim(me: UUID, most: int) -> int:
    return len(query(_CLAIM, {"me": me, "fleet": FLEET, "most": most}))


def count_watches(me: UUID) -> tuple[int, int]:
    """Of this watcher's clusters: those that it has adopted, and all."""
    counts = "count(*) FILTER (WHERE watch.lease = token), count(*)"
    return query(f"SELECT {counts} FROM engine_clusterlease AS lease, engine_watch AS watch WHERE {_OURS}", {"me": me})[
        0
    ]


def adopt_watches(me: UUID) -> set[int]:
    return {key for (key,) in query(_ADOPT, {"me": me})}


def held(me: UUID) -> dict[UUID, tuple[int, list[int]]]:
    """By its token, each lease's cluster and adopted watches."""
    watches = f"ARRAY(SELECT id FROM engine_watch AS watch WHERE {_OURS} AND watch.lease = token)"
    rows = query(
        f"SELECT token, cluster_id, {watches} FROM engine_clusterlease AS lease WHERE watcher_id = %(me)s", {"me": me}
    )
    return {token: (cluster_id, keys) for token, cluster_id, keys in rows}


def store(states: Sequence[Object], answers: Sequence[Object]) -> None:
    """Of watches and of probes. Those under a lease that has ended are dropped."""
    for statement, rows in ((_STORE_STATES, states), (_STORE_ANSWERS, answers)):
        if rows:
            query(statement, {"rows": as_json(rows), "ids": [row["id"] for row in rows]})


def namespaces_of(watches: Collection[int]) -> dict[int, tuple[list[str], list[str]]]:
    """For each, the namespaces that rely on it, and those that hold orphans of its kind."""
    return {key: (needed, orphans) for key, needed, orphans in query(_NEEDS, {"ids": list(watches)})}
