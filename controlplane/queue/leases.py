"""Claiming work under fenced leases. All times are the database's.

Claims and renewals do not wait for the disk. If a crash of Postgres loses one, the work is still due, and the next
fence stops a holder whose token has gone.
"""

import threading
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID, uuid4

import structlog
from django.db import DatabaseError

from controlplane.db import as_json, query, release_connection, without_flush
from controlplane.documents.values import Object
from controlplane.health.installation import rules_digest
from controlplane.kinds.registry import installed
from controlplane.queue.flows import CANDIDATES, CLAIMABLE, ELIGIBLE, Turn
from controlplane.queue.marking import Trigger

log = structlog.get_logger(__name__)

LEASE_SECONDS = 12
RENEW_SECONDS = 3
FIRST_BATCH = 8
LARGEST_BATCH = 200
# A batch takes this share of the backlog, so a short queue is spread over all threads one by one.
BATCH_SHARE = 4

INTERRUPTING = frozenset({Trigger.PAUSE, Trigger.DELETE, Trigger.TRANSFER})

_PRIORITIES = as_json({trigger.value: trigger.priority for trigger in Trigger})
_ANY_TURN = Turn()
_UNTIL = f"clock_timestamp() + interval '{LEASE_SECONDS}s'"


class LeaseLost(BaseException):
    """Another worker has the resource now, or it was abandoned. No hook may catch this."""


class Interrupted(BaseException):
    """The resource changed during the pass, which must write no more."""


class Activity:
    """What a pass is doing, for other threads to read."""

    def __init__(self) -> None:
        self.now: tuple[float, tuple[object, ...]] = time.monotonic(), ()

    def begin(self, *subjects: object) -> None:
        """From the general to the particular, as in a step, its key and an object. They become text only if asked."""
        # What comes next may hang, and the pool is small.
        release_connection()
        self.now = time.monotonic(), subjects


@dataclass(frozen=True)
class Lease:
    resource: UUID
    token: UUID
    triggers: Sequence[str]
    failures: int
    # The keys of `each` steps that its causes concern, or None if some cause concerns the whole resource.
    keys: frozenset[str] | None = None
    flow: str = ""
    activity: Activity = field(default_factory=Activity, compare=False)

    @property
    def is_deep(self) -> bool:
        """Whether the pass reads the cluster itself rather than what was last seen."""
        return Trigger.REQUEST in self.triggers or Trigger.DEEP_RESYNC in self.triggers

    @property
    def is_resync(self) -> bool:
        """Whether only time has brought the pass, which then usually finds nothing to do."""
        return list(self.triggers) == [Trigger.RESYNC]

    def hold(self) -> list[str]:
        """Renew the lease and lock its row. Returns the triggers that came since the claim."""
        rows = query(
            f"""UPDATE store_work SET lease_until = {_UNTIL}
                WHERE resource_id = %(resource)s AND lease = %(token)s RETURNING triggers, {without_flush()}""",
            {"resource": self.resource, "token": self.token},
        )
        if not rows:
            raise LeaseLost
        triggers: list[str] = rows[0][0]
        return triggers

    def permit_write(self) -> None:
        """The fence before each change to a cluster."""
        if INTERRUPTING.intersection(self.hold()):
            raise Interrupted

    def permit_removal(self) -> None:
        """A newer spec may want the object again."""
        if {*INTERRUPTING, Trigger.EDIT}.intersection(self.hold()):
            raise Interrupted

    def run_if_permitted(self, statement: str, parameters: Object) -> list[tuple[Any, ...]]:
        """`permit_write` and a statement that reads from `permit` and returns rows, in one round trip."""
        rows = query(
            f"""WITH fence AS (
                    UPDATE store_work SET lease_until = {_UNTIL} WHERE resource_id = %(resource)s AND lease = %(token)s
                    RETURNING triggers && %(interrupting)s::text[] AS is_interrupted
                ), permit AS (SELECT FROM fence WHERE NOT is_interrupted), done AS ({statement})
                SELECT is_interrupted, done.* FROM fence LEFT JOIN done ON true""",
            parameters | {"resource": self.resource, "token": self.token, "interrupting": list(map(str, INTERRUPTING))},
        )
        if not rows:
            raise LeaseLost
        if rows[0][0]:
            raise Interrupted
        return [row[1:] for row in rows if row[1] is not None]

    def broken_ending(self, again_in: float) -> Object:
        """For a pass that came to no result. What it was to do is unknown, so the next one must be a whole one."""
        ending = self.ending(failures=self.failures + 1, again_in=again_in, is_complete=False)
        return ending | {"still_owed": [*ending["still_owed"], Trigger.RETRY.value]}

    def ending(self, *, failures: int, again_in: float | None, is_complete: bool) -> Object:
        """For `finish`. A deep check that did not complete stays owed."""
        return {
            "resource": self.resource,
            "token": self.token,
            "delay": again_in,
            "next_priority": (Trigger.RETRY if failures else Trigger.TIMER).priority,
            "failed_passes": failures,
            "verified": self.is_deep and is_complete,
            "still_owed": [Trigger.DEEP_RESYNC.value] if self.is_deep and not is_complete else [],
        }


def code_in_force() -> str:
    """A pass that other code ran, or that judged by other rules, is not relied on."""
    return f"{installed().versions}, health rules {rules_digest()}"


def lock(leases: Sequence[Lease], others: Collection[UUID]) -> set[UUID]:
    """Lock all their Work rows in one go. Returns the resources whose lease is still ours."""
    rows = query(
        "SELECT resource_id, lease FROM store_work WHERE resource_id = ANY(%(ids)s) ORDER BY 1 FOR NO KEY UPDATE",
        {"ids": [*(lease.resource for lease in leases), *others]},
    )
    return {resource for resource, _ in {(lease.resource, lease.token) for lease in leases}.intersection(rows)}


def finish(endings: Sequence[Object]) -> None:
    """Give up leases whose rows are locked. Work that was marked during a pass stays due."""
    query(
        """UPDATE store_work SET
               due_at = CASE WHEN triggers <> '{}' THEN now() ELSE clock_timestamp() + delay * interval '1s' END,
               priority = coalesce(
                   (SELECT min((%(priorities)s::jsonb ->> split_part(cause, ':', 1))::int)
                    FROM unnest(triggers) AS cause), next_priority),
               failures = failed_passes,
               verified_at = CASE WHEN verified THEN now() ELSE verified_at END,
               claimed_triggers = still_owed, lease = NULL, lease_until = NULL,
               passes = passes + 1, passed_at = now(), passed_by = %(code)s
           FROM jsonb_to_recordset(%(endings)s::jsonb) AS ending(
               resource uuid, token uuid, delay float, next_priority int, failed_passes int, verified bool,
               still_owed text[])
           WHERE resource_id = resource AND lease = token AND resource_id = ANY(%(ids)s)""",
        {
            "endings": as_json(endings),
            "ids": [ending["resource"] for ending in endings],
            "priorities": _PRIORITIES,
            "code": code_in_force(),
        },
    )


def claim(cluster_id: int, most: int = LARGEST_BATCH, turn: Turn = _ANY_TURN, least: int = 1) -> list[Lease]:
    """The work of one cluster whose turn it is. Work under a lapsed lease is claimed like any other."""
    token, most = uuid4(), min(most, LARGEST_BATCH)
    # Without OFFSET, the planner may look each row up by scanning an index of all that is owed.
    rows = query(
        f"""WITH RECURSIVE {CANDIDATES}, batch AS MATERIALIZED (
                SELECT free.resource_id, position FROM (SELECT * FROM candidates ORDER BY position) AS line, LATERAL (
                    SELECT resource_id, {CLAIMABLE} AS is_claimable FROM store_work
                    WHERE resource_id = line.resource_id OFFSET 0 FOR NO KEY UPDATE SKIP LOCKED) AS free
                WHERE is_claimable ORDER BY position
                LIMIT (SELECT greatest(%(least)s::int, least(%(most)s, count(*) / {BATCH_SHARE})) FROM candidates)
            ), claimed AS (
                UPDATE store_work SET
                    lease = %(token)s, lease_until = {_UNTIL}, triggers = '{{}}',
                    claimed_triggers = ARRAY(SELECT DISTINCT unnest(claimed_triggers || triggers) ORDER BY 1)
                WHERE resource_id = ANY(ARRAY(SELECT resource_id FROM batch))
                RETURNING resource_id, claimed_triggers, failures, flow, {without_flush()}
            )
            SELECT resource_id, claimed_triggers, failures, flow FROM claimed
            ORDER BY array_position(ARRAY(SELECT resource_id FROM batch ORDER BY position), resource_id)""",
        {"cluster": cluster_id, "token": token, "most": most, "least": least, "enough": most * BATCH_SHARE}
        | vars(turn),
    )
    return [_lease(token, *row) for row in rows]


def _lease(token: UUID, resource: UUID, causes: Sequence[str], failures: int, flow: str) -> Lease:
    parts = [cause.partition(":") for cause in causes or [Trigger.RETRY if failures else Trigger.TIMER]]
    triggers, keys = sorted({trigger for trigger, _, _ in parts}), frozenset(key for _, _, key in parts)
    return Lease(resource, token, triggers, failures, None if "" in keys else keys, flow)


def give_back(leases: Sequence[Lease]) -> None:
    """Return unstarted work to its place in line."""
    if leases:
        _update_batch(leases, "lease = NULL, lease_until = NULL", "")


def count_owed(cluster_id: int, turn: Turn, up_to: int = 1) -> int:
    chosen = {"cluster": cluster_id, "barred": turn.barred, "up_to": up_to}
    return len(query(f"SELECT 1 FROM store_work WHERE {ELIGIBLE} LIMIT %(up_to)s", chosen))


def clusters_with_work() -> list[int]:
    rows = query(
        f"""SELECT id FROM clusters_cluster AS cluster
            WHERE EXISTS (SELECT FROM store_work WHERE cluster_id = cluster.id AND {CLAIMABLE})"""
    )
    return [cluster_id for (cluster_id,) in rows]


def seconds_until_due(within: float) -> list[float]:
    """For the timers and retries that come due so soon. Rounded up to a twentieth of a second, so there are few."""
    rows = query(
        """SELECT DISTINCT ceil(extract(epoch FROM due_at - now()) * 20)::float / 20 FROM store_work
           WHERE due_at > now() AND due_at <= now() + %(within)s * interval '1s'""",
        {"within": within},
    )
    return [seconds for (seconds,) in rows]


def _update_batch(leases: Sequence[Lease], assignments: str, when_locked: str) -> None:
    query(
        f"""UPDATE store_work SET {assignments} WHERE resource_id = ANY(ARRAY(
                SELECT resource_id FROM store_work
                WHERE resource_id = ANY(%(resources)s) AND lease = ANY(%(tokens)s)
                ORDER BY resource_id FOR NO KEY UPDATE {when_locked}))""",
        {"resources": [lease.resource for lease in leases], "tokens": list({lease.token for lease in leases})},
    )


class _Heartbeat:
    """Keeps this process's leases alive through slow steps. A frozen or dead process loses them."""

    def __init__(self) -> None:
        self._batches: dict[UUID, Sequence[Lease]] = {}
        self._thread = threading.Thread(target=self._run, name="lease-heartbeat", daemon=True)
        self._starting = threading.Lock()

    @contextmanager
    def keeping(self, leases: Sequence[Lease]) -> Iterator[None]:
        with self._starting:
            if not self._thread.is_alive():
                self._thread.start()
        self._batches[leases[0].token] = leases
        try:
            yield
        finally:
            del self._batches[leases[0].token]

    def _run(self) -> None:
        while True:
            time.sleep(RENEW_SECONDS)
            try:
                if leases := [lease for batch in list(self._batches.values()) for lease in batch]:
                    _update_batch(leases, f"lease_until = {_UNTIL}", "SKIP LOCKED")
            except DatabaseError as error:
                log.warning("cannot renew leases", error=str(error))
            finally:
                release_connection()


heartbeat = _Heartbeat()
