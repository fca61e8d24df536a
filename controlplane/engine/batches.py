"""Works through one cluster's queue in claimed batches."""

import threading
import time
from collections import defaultdict

import structlog
from django.db import OperationalError

from controlplane.clusters.models import Cluster
from controlplane.engine import leases
from controlplane.engine.inventory import Inventory
from controlplane.engine.leases import Lease, LeaseLost
from controlplane.engine.models import InventoryItem, Watch
from controlplane.engine.passes import Pass
from controlplane.engine.verdicts import BACKOFF, Outcome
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
        batch = leases.claim(cluster_id)
        if batch and cluster_id in leases.clusters_with_work():
            wakeups.wake_reconcilers(cluster_id)
        while batch:
            run_batch(cluster_id, batch)
            batch = [] if stopping.is_set() else leases.claim(cluster_id)
    finally:
        lane.release()


def run_batch(cluster_id: int, batch: list[Lease]) -> None:
    with leases.heartbeat.keeping(batch):
        passes = _load(cluster_id, batch)
        deadline = time.monotonic() + BATCH_SECONDS
        for index, lease in enumerate(batch):
            if index and (time.monotonic() > deadline or stopping.is_set()):
                leases.give_back(batch[index:])
                return
            if lease.resource in passes:
                _run(*passes[lease.resource], lease)


def _load(cluster_id: int, batch: list[Lease]) -> dict[object, tuple[Pass, str]]:
    by_resource = {lease.resource: lease for lease in batch}
    cluster = Cluster.objects.get(pk=cluster_id)
    watched = set(Watch.objects.live().filter(cluster=cluster).values_list("group", "kind"))
    items = defaultdict(list)
    for item in InventoryItem.objects.filter(owner__in=by_resource).order_by("pk"):
        items[item.owner_id].append(item)
    passes: dict[object, tuple[Pass, str]] = {}
    for resource in cluster.resources.filter(pk__in=by_resource):
        lease = by_resource[resource.pk]
        inventory = Inventory(resource, lease, items[resource.pk], watched)
        passes[resource.pk] = (Pass(resource, lease, inventory), f"{cluster}: {resource}")
    return passes


def _run(one: Pass, label: str, lease: Lease) -> None:
    with structlog.contextvars.bound_contextvars(resource=label):
        try:
            one.run()
        except LeaseLost:
            log.warning("the lease was lost, so the pass stored nothing")
        except OperationalError:
            raise
        except Exception:
            # A result that cannot be stored must neither loop nor stop the rest of the batch.
            log.exception("cannot store the result of a pass")
            lease.finish(failed=True, again_in=BACKOFF[Outcome.FAILED][1], verified=False)
