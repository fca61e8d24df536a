"""Works through one cluster's queue in claimed batches."""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

import structlog
from django.db import OperationalError

from controlplane.clusters.models import Cluster
from controlplane.db import release_connection
from controlplane.engine import leases
from controlplane.engine.interests import Interests
from controlplane.engine.inventory import Inventory
from controlplane.engine.leases import Lease, LeaseLost
from controlplane.engine.models import Interest, InventoryItem
from controlplane.engine.passes import Pass
from controlplane.engine.verdicts import BACKOFF, Outcome
from controlplane.engine.watching.coverage import Coverage
from controlplane.store import wakeups

log = structlog.get_logger(__name__)

# However slow a cluster is, it occupies no more of a worker's threads than this.
THREADS_PER_CLUSTER = 4
# After this long the rest of a batch goes back, so an edit never waits behind much claimed work.
BATCH_SECONDS = 0.25

stopping = threading.Event()
_lanes: dict[int, threading.Semaphore] = {}


def drain(cluster_id: int) -> None:
    """Run passes until the cluster has no more work due."""
    lane = _lanes.setdefault(cluster_id, threading.Semaphore(THREADS_PER_CLUSTER))
    if not lane.acquire(blocking=False):
        return
    try:
        batch = _claim(cluster_id)
        if batch and leases.has_work(cluster_id):
            wakeups.wake_reconcilers(cluster_id)
        while batch:
            run_batch(cluster_id, batch)
            batch = [] if stopping.is_set() else _claim(cluster_id)
    finally:
        lane.release()


def _claim(cluster_id: int) -> list[Lease]:
    """A claim passes over a row that a watcher has locked for a moment, and no second wake-up would come."""
    for delay in (0.005, 0.02, 0.08):
        if (batch := leases.claim(cluster_id)) or not leases.has_work(cluster_id):
            return batch
        time.sleep(delay)
    return []


def run_batch(cluster_id: int, batch: list[Lease]) -> None:
    waiting = deque(batch[1:])
    # On a thread of its own, so that the rest does not wait for a pass that hangs.
    timer = threading.Timer(BATCH_SECONDS, _give_back, [cluster_id, waiting])
    with leases.heartbeat.keeping(batch):
        try:
            passes = _load(cluster_id, batch)
            if waiting:
                timer.start()
            for lease in chain(batch[:1], _taken(waiting)):
                if lease.resource in passes:
                    _run(*passes[lease.resource], lease)
                if stopping.is_set():
                    break
        finally:
            timer.cancel()
            _give_back(cluster_id, waiting)


def _taken(waiting: deque[Lease]) -> Iterator[Lease]:
    """Safe from two threads: each lease goes to one of them."""
    with suppress(IndexError):
        while True:
            yield waiting.popleft()


def _give_back(cluster_id: int, waiting: deque[Lease]) -> None:
    if rest := list(_taken(waiting)):
        # Without a database the leases lapse instead.
        with suppress(OperationalError):
            leases.give_back(rest)
        release_connection()
        wakeups.wake_reconcilers(cluster_id)


def _load(cluster_id: int, batch: list[Lease]) -> dict[object, tuple[Pass, str]]:
    by_resource = {lease.resource: lease for lease in batch}
    cluster, coverage = Cluster.objects.get(pk=cluster_id), Coverage()
    items, interests = defaultdict(list), defaultdict(list)
    for item in InventoryItem.objects.filter(owner__in=by_resource).order_by("pk"):
        items[item.owner_id].append(item)
    for interest in Interest.objects.filter(resource__in=by_resource):
        interests[interest.resource_id].append(interest)
    passes: dict[object, tuple[Pass, str]] = {}
    for resource in cluster.resources.filter(pk__in=by_resource):
        lease = by_resource[resource.pk]
        inventory = Inventory(resource, lease, items[resource.pk], coverage)
        reads = Interests(resource, lease, interests[resource.pk], coverage)
        passes[resource.pk] = (Pass(resource, lease, inventory, reads), f"{cluster}: {resource}")
    return passes


def _run(one: Pass, label: str, lease: Lease) -> None:
    with structlog.contextvars.bound_contextvars(resource=label, run=None):
        try:
            one.run()
        except LeaseLost:
            log.warning("the lease was lost, so the pass stored nothing")
        except OperationalError:
            raise
        except Exception:
            # A result that cannot be stored must neither loop nor stop the rest of the batch.
            log.exception("cannot store the result of a pass")
            lease.finish(failed=True, again_in=BACKOFF[Outcome.FAILED][1], is_complete=False)
