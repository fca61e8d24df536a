"""Marks resyncs due. Where a pass could only repeat the last one, one query compares the stored state instead."""

from uuid import UUID

from controlplane.db import as_json, query
from controlplane.kinds.registry import installed
from controlplane.pacing import Pace
from controlplane.queue import marking
from controlplane.queue.leases import code_in_force

# Their rows are locked meanwhile, which a heal may have to wait for.
_AT_ONCE = 200
_CONFIRM = """
    UPDATE store_work SET passed_at = now() WHERE resource_id = ANY(ARRAY(
        SELECT resource_id FROM store_work AS work JOIN store_resource AS resource ON resource.uid = resource_id
        WHERE resource_id = ANY(%(ids)s) AND due_at IS NULL AND passed_by = %(code)s
          AND resource.kind = ANY(%(kinds)s) AND resource.state = 'Ready'
          AND NOT EXISTS (
              SELECT FROM engine_inventoryitem AS item
              WHERE item.owner_id = resource.uid AND (
                  standing = 'settled' AND NOT autoscaled AND NOT is_stored
                  AND {watched}) IS NOT TRUE)
          AND NOT EXISTS (
              SELECT FROM store_dependency AS need WHERE need.resource_id = resource.uid AND (
                  SELECT state FROM store_resource WHERE (cluster_id, "group", kind, namespace, name)
                      = (need.cluster_id, %(groups)s::jsonb ->> need.kind, need.kind, need.namespace, need.name)
                  ) IS DISTINCT FROM 'Ready')
        FOR NO KEY UPDATE OF work SKIP LOCKED))
    RETURNING resource_id
"""


def mark_due(seconds: float, deep_seconds: float, watched: str, pace: Pace | None = None) -> None:
    """`watched` is a condition on the inventory row `item`: that its stored state can be trusted."""
    stale = (pace or Pace()).run(_search, seconds, deep_seconds) or []
    for start in range(0, len(stale), _AT_ONCE):
        some = stale[start : start + _AT_ONCE]
        if rest := set(some) - _confirm(some, watched):
            marking.mark_stale(rest, seconds)


def _search(seconds: float, deep_seconds: float) -> list[UUID]:
    """Both read the whole table. Indexes on these times would cost every pass instead."""
    marking.mark_unverified(deep_seconds)
    return marking.find_stale(seconds)


def _confirm(resources: list[UUID], watched: str) -> set[UUID]:
    providers = installed().all()
    parameters = {
        "ids": resources,
        "code": code_in_force(),
        "kinds": [provider.parent.name for provider in providers if provider.renders_from_spec],
        "groups": as_json({provider.parent.name: provider.parent.group for provider in providers}),
    }
    return {uid for (uid,) in query(_CONFIRM.format(watched=watched), parameters)}
