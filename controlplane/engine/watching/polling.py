"""Where a watch stays down or misses a namespace, nothing tells us of a change, so resources there are polled."""

import time

from controlplane import db
from controlplane.clusters.models import Reachability
from controlplane.engine.inventory.coverage import Coverage
from controlplane.engine.models import IS_HEARD, LIVE_WATCHERS, Watch
from controlplane.engine.watching.upkeep import relying_on
from controlplane.queue import marking
from controlplane.store.models import State

# Longer than a start or a take-over needs, after which the watch's own list catches up more cheaply.
GRACE_SECONDS = 10
# The same for a watch that waits its turn with a running watcher, which may have a thousand clusters to list.
STARTING_SECONDS = 120
UNREADY_SECONDS = 10
READY_SECONDS = 60

_UNWATCHED = f"""
    NOT ({IS_HEARD} AND problem = '' AND namespaces IS NULL)
    AND cluster_id IN (SELECT id FROM clusters_cluster WHERE health <> ALL(%(down)s))
"""

_down_since: dict[int, float] = {}


def poll_unwatched() -> None:
    now, down = time.monotonic(), [Reachability.UNREACHABLE.value, Reachability.UNAUTHORIZED.value]
    watches = db.fetch(Watch, _UNWATCHED, {"down": down})
    for recovered in _down_since.keys() - {watch.pk for watch in watches}:
        _down_since.pop(recovered, None)
    coverage, has_watcher = Coverage(), bool(watches and db.query(LIVE_WATCHERS))
    for watch in watches:
        is_starting = has_watcher and not watch.problem and not (watch.lease and watch.heard_at)
        if now - _down_since.setdefault(watch.pk, now) >= (STARTING_SECONDS if is_starting else GRACE_SECONDS):
            whose = "resource" if watch.everything else "owner"
            covered = coverage.namespaces(watch.cluster_id, watch.type, watch.everything) - {""}
            rows = relying_on(watch).exclude(namespace__in=covered)
            states = dict(rows.values_list(whose, f"{whose}__state").distinct())
            marking.mark_stale([uid for uid, state in states.items() if state != State.READY], UNREADY_SECONDS)
            marking.mark_stale(list(states), READY_SECONDS)
