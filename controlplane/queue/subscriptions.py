"""When each source is next looked at. Those with one address are claimed together, so one poll serves them all.

A transaction locks these rows after resources and before Work rows, in key order.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from uuid import UUID

from django.db import transaction

from controlplane.clusters.models import FLEET
from controlplane.db import as_json, query
from controlplane.documents.durations import seconds_in
from controlplane.documents.values import Object
from controlplane.queue import wakeups

LEASE_SECONDS = 12
# The interval of one that has no source to pin yet.
IDLE_SECONDS = 60
_UNTIL = f"now() + interval '{LEASE_SECONDS}s'"
_DUE = "(lease IS NULL AND due_at <= now() OR lease_until < now())"
_IN_ORDER = (
    "resource_id = ANY(ARRAY(SELECT resource_id FROM store_subscription WHERE {} ORDER BY 1 FOR NO KEY UPDATE {}))"
)


@dataclass(frozen=True)
class Claim:
    resource: UUID
    token: UUID
    # A digest of what the last look found. Empty if the next one is to start afresh.
    seen: str
    failures: int

    def ending(self, seen: str, failures: int = 0, again_in: float | None = None) -> Object:
        """For `finish`. The next look comes after the interval at the latest."""
        return {"resource": self.resource, "token": self.token, "found": seen, "failed": failures, "delay": again_in}


def record(sources: Mapping[UUID, Sequence[Object] | None]) -> None:
    """Each resource's `spec.source`, or those that it pins. They are looked at once the transaction commits."""
    if ended := [uid for uid, source in sources.items() if source is None]:
        locked = _IN_ORDER.format("resource_id = ANY(%(ids)s)", "")
        query(f"DELETE FROM store_subscription WHERE {locked}", {"ids": ended})
    if rows := [_row(uid, source) for uid, source in sorted(sources.items()) if source is not None]:
        query(
            """INSERT INTO store_subscription (resource_id, address, urls, seconds, due_at, seen, failures)
               SELECT resource_id, address, urls, seconds, now(), '', 0
               FROM jsonb_populate_recordset(NULL::store_subscription, %(rows)s::jsonb)
               ON CONFLICT (resource_id) DO UPDATE SET (address, urls, seconds, due_at, seen, failures)
                   = (excluded.address, excluded.urls, excluded.seconds, now(), '', 0)""",
            {"rows": as_json(rows)},
        )
        transaction.on_commit(wakeups.wake_pollers)


def readdress(resource: UUID, sources: Sequence[Object]) -> None:
    """For a look that found other sources to pin. It leaves the lease and the due time alone."""
    query(
        """UPDATE store_subscription SET (address, urls, seconds) = (%(address)s, %(urls)s::text[], %(seconds)s)
           WHERE resource_id = %(resource_id)s""",
        _row(resource, sources),
    )


def _row(uid: UUID, sources: Sequence[Object]) -> Object:
    gits, charts = ([one[section] for one in sources if one.get(section)] for section in ("git", "chart"))
    urls = [*(git["url"] for git in gits), *(f"{chart['repository'].rstrip('/')}/{chart['name']}" for chart in charts)]
    return {
        "resource_id": uid,
        "address": f"{gits[0]['url']} {gits[0]['ref']}" if gits else charts[0]["repository"] if charts else "",
        "urls": list(dict.fromkeys(urls)),
        "seconds": min((seconds_in(one["interval"]) for one in sources), default=IDLE_SECONDS),
    }


def mark_due(resources: Collection[UUID]) -> None:
    _mark("resource_id = ANY(%(among)s)", list(resources))


def mark_pinning() -> None:
    """Which sources they pin depends on the clusters and their labels."""
    pinning = """SELECT uid FROM store_resource JOIN clusters_cluster AS cluster ON cluster.id = cluster_id
                 WHERE cluster.name = ANY(%(among)s) AND origin ? 'pins'"""
    _mark(f"resource_id IN ({pinning})", [FLEET])


def look_now(covers: Callable[[str], bool]) -> int:
    """Poll the sources that have such a URL. Returns how many resources have one."""
    return _mark("urls && %(among)s::text[]", urls) if (urls := _urls(covers)) else 0


def resources_with(covers: Callable[[str], bool]) -> list[UUID]:
    """Those whose source has such a URL."""
    statement = "SELECT resource_id FROM store_subscription WHERE urls && %(urls)s::text[]"
    return [uid for (uid,) in query(statement, {"urls": _urls(covers)})]


def _urls(covers: Callable[[str], bool]) -> list[str]:
    return [url for (url,) in query("SELECT DISTINCT unnest(urls) FROM store_subscription") if covers(url)]


def _mark(where: str, among: Sequence[object]) -> int:
    statement = f"UPDATE store_subscription SET due_at = now(), seen = '' WHERE {_IN_ORDER.format(where, '')}"
    marked = query(f"{statement} RETURNING 1", {"among": among})
    transaction.on_commit(wakeups.wake_pollers)
    return len(marked)


def due_addresses() -> list[str]:
    """The longest due first."""
    rows = query(f"SELECT address FROM store_subscription WHERE {_DUE} GROUP BY address ORDER BY min(due_at)")
    return [address for (address,) in rows]


def claim(address: str, token: UUID) -> list[Claim]:
    """If one is due, all that are free. A claimed one has no due time, so any that it gets means one more look.

    A poll that died may have stored what it found, so the next starts afresh.
    """
    free = f"""address = %(address)s AND (lease IS NULL OR lease_until < now())
               AND EXISTS (SELECT FROM store_subscription WHERE address = %(address)s AND {_DUE})"""
    rows = query(
        f"""UPDATE store_subscription SET lease = %(token)s, lease_until = {_UNTIL}, due_at = NULL,
                seen = CASE WHEN lease IS NULL THEN seen ELSE '' END
            WHERE {_IN_ORDER.format(free, "SKIP LOCKED")} RETURNING resource_id, lease, seen, failures""",
        {"address": address, "token": token},
    )
    return [Claim(*row) for row in rows]


def renew(tokens: Collection[UUID]) -> None:
    held = _IN_ORDER.format("lease = ANY(%(tokens)s) AND lease_until < now() + interval '9s'", "SKIP LOCKED")
    query(f"UPDATE store_subscription SET lease_until = {_UNTIL} WHERE {held}", {"tokens": list(tokens)})


def finish(endings: Sequence[Object]) -> None:
    query(
        f"""UPDATE store_subscription SET lease = NULL, lease_until = NULL, failures = failed,
                seen = CASE WHEN due_at IS NULL THEN found ELSE '' END,
                due_at = coalesce(due_at, now() + least(delay, seconds) * interval '1s')
            FROM jsonb_to_recordset(%(endings)s::jsonb)
                AS ending(resource uuid, token uuid, found text, failed int, delay float)
            WHERE resource_id = resource AND lease = token AND {_IN_ORDER.format("resource_id = ANY(%(ids)s)", "")}""",
        {"endings": as_json(endings), "ids": [ending["resource"] for ending in endings]},
    )
