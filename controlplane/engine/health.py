"""Probes clusters. A change of health marks all of a cluster's resources, whose passes then say so."""

from dataclasses import dataclass
from datetime import timedelta

import structlog
from django.db import transaction
from django.db.models.functions import Now

from controlplane.clusters.client import ClusterClient
from controlplane.clusters.errors import ApiError, Unreachable
from controlplane.clusters.models import Cluster, Health
from controlplane.db import query, release_connection
from controlplane.engine.models import InventoryItem
from controlplane.store import queue

log = structlog.get_logger(__name__)

PROBE_EVERY_SECONDS = 5
PROBE_TIMEOUT_SECONDS = 4
_LONGEST_PROBE = timedelta(seconds=5 * PROBE_TIMEOUT_SECONDS)


@dataclass(frozen=True)
class Reading:
    health: Health
    message: str = ""
    version: str = ""
    identity: str = ""


def read_health(client: ClusterClient) -> Reading:
    version = ""
    try:
        version = str(_get(client, "/version").get("gitVersion", ""))
        # Unlike /version, this needs the cluster's storage to work.
        identity = _get(client, "/api/v1/namespaces/kube-system")["metadata"]["uid"]
    except Unreachable as error:
        return Reading(Health(error.reason), str(error))
    except ApiError as error:
        if error.code not in (403, 429):
            return Reading(Health.UNREACHABLE, f"the API server is not working: {error}")
        identity = ""
    return Reading(Health.REACHABLE, version=version, identity=identity)


def _get(client: ClusterClient, path: str) -> dict[str, dict[str, str]]:
    return client.transport.request("GET", path, read_seconds=PROBE_TIMEOUT_SECONDS)


def claim_due_probes() -> list[int]:
    """The time is pushed out first, so that probes of a hanging cluster do not pile up."""
    rows = query(
        """UPDATE clusters_cluster SET next_probe_at = now() + %(longest)s WHERE id IN (
               SELECT id FROM clusters_cluster WHERE next_probe_at <= now() FOR NO KEY UPDATE SKIP LOCKED)
           RETURNING id""",
        {"longest": _LONGEST_PROBE},
    )
    return [cluster_id for (cluster_id,) in rows]


def probe(cluster_id: int) -> None:
    cluster = Cluster.objects.filter(pk=cluster_id).first()
    if cluster is None:
        return
    release_connection()
    reading = read_health(cluster.client())
    if reading.health != Health.REACHABLE and not cluster.is_down:
        # One dropped connection should not rewrite the status of every resource.
        reading = read_health(cluster.client())

    with transaction.atomic():
        same_endpoint = Cluster.objects.filter(pk=cluster_id, endpoint_version=cluster.endpoint_version)
        if latest := same_endpoint.select_for_update(no_key=True).first():
            record(latest, reading)


def mark_all_in(cluster: Cluster, trigger: queue.Trigger) -> None:
    """Its resources, and those of other clusters that have children there."""
    guests = InventoryItem.objects.filter(cluster=cluster).exclude(remote="").values_list("owner", flat=True)
    queue.mark_cluster_due(cluster.pk, set(guests), trigger)


def _unless_mistaken(cluster: Cluster, reading: Reading) -> Reading:
    """Whatever answers at the address, nothing is written to a cluster that the entry was not made for."""
    if not reading.identity or reading.identity == cluster.identity:
        return reading
    if cluster.identity:
        why = "another cluster answers at this address now; to use it, save this entry again and confirm"
        return Reading(Health.UNREACHABLE, why)
    twin = Cluster.objects.filter(identity=reading.identity).first()
    return Reading(Health.UNREACHABLE, f"it is already registered as {twin}") if twin else reading


def record(cluster: Cluster, reading: Reading) -> None:
    """The caller holds the cluster's lock."""
    reading = _unless_mistaken(cluster, reading)
    fields: dict[str, object] = {
        "kubernetes_version": reading.version or cluster.kubernetes_version,
        "identity": cluster.identity or reading.identity,
        "next_probe_at": Now() + timedelta(seconds=PROBE_EVERY_SECONDS),
    }
    if reading.health != cluster.health:
        fields |= {"health": reading.health, "health_message": reading.message, "health_since": Now()}
        mark_all_in(cluster, queue.Trigger.CLUSTER)
        log.info("cluster health changed", cluster=cluster.name, health=reading.health.value, why=reading.message)
    Cluster.objects.filter(pk=cluster.pk).update(**fields)
