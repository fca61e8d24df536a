"""Where a watch stays down, nothing tells us of a change, so the resources that rely on it are polled."""

import time

from django.db.models import Q

from controlplane.engine.models import Interest, InventoryItem, Watch
from controlplane.store import queue
from controlplane.store.models import State

# Longer than a start or a take-over needs, after which the watch's own list catches up more cheaply.
GRACE_SECONDS = 10
UNREADY_SECONDS = 10
READY_SECONDS = 60

_down_since: dict[int, float] = {}


def poll_unwatched() -> None:
    now, live = time.monotonic(), Watch.objects.live().values("pk")
    down = {watch.pk: watch for watch in Watch.objects.exclude(pk__in=live).select_related("cluster")}
    for recovered in _down_since.keys() - down.keys():
        _down_since.pop(recovered, None)
    for watch in down.values():
        if now - _down_since.setdefault(watch.pk, now) >= GRACE_SECONDS and not watch.cluster.is_down:
            kind = Q(cluster=watch.cluster_id, group=watch.group, kind=watch.kind)
            rows, whose = (Interest, "resource") if watch.everything else (InventoryItem, "owner")
            states = dict(rows._default_manager.filter(kind).values_list(whose, f"{whose}__state").distinct())
            queue.mark_stale([uid for uid, state in states.items() if state != State.READY], UNREADY_SECONDS)
            queue.mark_stale(list(states), READY_SECONDS)
