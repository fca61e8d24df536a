"""Probes clusters. A change of health marks all of a cluster's resources, whose passes then say so."""

from dataclasses import dataclass
from datetime import timedelta

import structlog
from django.db import transaction
from django.db.models.functions import Now
from django.utils import timezone

from controlplane.clusters.client import ClusterClient
from controlplane.clusters.errors import ApiError, Unreachable
from controlplane.clusters.identity import IDENTITY_PATH, PROBE_EVERY_SECONDS, PROBE_TIMEOUT_SECONDS
from controlplane.clusters.models import Cluster, Reachability
from controlplane.db import fetch, query, release_connection
from controlplane.engine.models import LIVE_WATCHERS, InventoryItem
from controlplane.notifications import observations, outbox
from controlplane.queue import marking

log = structlog.get_logger(__name__)

# Of a sweep. While no watcher runs, every cluster is due.
MOST_PROBES = 50
# A cluster for which its watcher vouches is probed only for its version.
_VOUCHED_FOR = timedelta(minutes=10)
_LONGEST_PROBE = timedelta(seconds=5 * PROBE_TIMEOUT_SECONDS)
# A cause that changes more often reaches resources by their own retries, not by a pass for each at every probe.
_STEADY_CAUSE = timedelta(minutes=1)
# Its watcher gets the answer that the entry expects, and has got no other since the last probe.
_IS_VOUCHED_FOR = f"""EXISTS (
    SELECT FROM engine_clusterlease AS lease
    WHERE cluster_id = cluster.id AND watcher_id IN ({LIVE_WATCHERS}) AND next_probe_at > now() - %(vouched_for)s
      AND (lease.endpoint_version, lease.health) = (cluster.endpoint_version, cluster.health)
      AND lease.identity = CASE WHEN cluster.health = '{Reachability.REACHABLE}' THEN cluster.identity ELSE '' END
      AND coalesce(changed_at < next_probe_at - interval '{PROBE_EVERY_SECONDS}s', true))"""


@dataclass(frozen=True)
class Reading:
    health: Reachability
    message: str = ""
    version: str = ""
    identity: str = ""
    # Why a server that knows us did not tell its identity.
    refusal: ApiError | None = None

    @property
    def is_forbidden(self) -> bool:
        return self.refusal is not None and self.refusal.code == 403


def read_health(client: ClusterClient) -> Reading:
    version = ""
    try:
        version = str(_get(client, "/version").get("gitVersion", ""))
        identity = _get(client, IDENTITY_PATH)["metadata"]["uid"]
    except Unreachable as error:
        return Reading(Reachability(error.reason), str(error))
    except ApiError as error:
        if error.code == 403 and not error.is_status:
            return Reading(Reachability.UNAUTHORIZED, f"something in front of the API server refuses us: {error}")
        if error.code not in (403, 429):
            return Reading(Reachability.UNREACHABLE, f"the API server is not working: {error}")
        return Reading(Reachability.REACHABLE, version=version, refusal=error)
    return Reading(Reachability.REACHABLE, version=version, identity=identity)


def _get(client: ClusterClient, path: str) -> dict[str, dict[str, str]]:
    return client.transport.request("GET", path, read_seconds=PROBE_TIMEOUT_SECONDS)


def claim_due_probes() -> list[int]:
    """The time is pushed out first, so that probes of a hanging cluster do not pile up."""
    rows = query(
        f"""UPDATE clusters_cluster SET next_probe_at = now() + %(longest)s WHERE id = ANY(ARRAY(
                SELECT id FROM clusters_cluster AS cluster WHERE next_probe_at <= now() AND NOT {_IS_VOUCHED_FOR}
                ORDER BY next_probe_at LIMIT {MOST_PROBES} FOR NO KEY UPDATE SKIP LOCKED))
            RETURNING id""",
        {"longest": _LONGEST_PROBE, "vouched_for": _VOUCHED_FOR},
    )
    return [cluster_id for (cluster_id,) in rows]


def probe(cluster_id: int) -> None:
    cluster = next(iter(fetch(Cluster, "id = %(id)s", {"id": cluster_id})), None)
    if cluster is None or cluster.is_fleet:
        return
    release_connection()
    reading = read_health(cluster.client())
    if (reading.health != Reachability.REACHABLE or reading.is_forbidden) and not cluster.is_down:
        # One dropped connection should not rewrite the status of every resource.
        reading = read_health(cluster.client())

    with transaction.atomic():
        same_endpoint = "id = %(id)s AND endpoint_version = %(version)s FOR NO KEY UPDATE"
        for latest in fetch(Cluster, same_endpoint, {"id": cluster_id, "version": cluster.endpoint_version}):
            record(latest, reading)


def mark_all_in(cluster: Cluster, trigger: marking.Trigger) -> None:
    """Its resources, and those of other clusters that have children there."""
    guests = InventoryItem.objects.filter(cluster=cluster).exclude(remote="").values_list("owner", flat=True)
    marking.mark_cluster_due(cluster.pk, set(guests), trigger)


def _why_mistaken(cluster: Cluster, identity: str) -> str:
    if not identity or identity == cluster.identity:
        return ""
    if cluster.identity:
        return "another cluster answers at this address now; to use it, save this entry again and confirm"
    twin = Cluster.objects.filter(identity=identity).first()
    return f"it is already registered as {twin}" if twin else ""


def judged(cluster: Cluster, reading: Reading) -> Reading:
    """Whatever answers at the address, nothing is written to a cluster that the entry was not made for."""
    if reading.health != Reachability.REACHABLE:
        return reading
    if why := _why_mistaken(cluster, reading.identity or cluster.wrong_identity):
        return Reading(Reachability.UNREACHABLE, why)
    if reading.is_forbidden and cluster.identity:
        why = "we cannot tell which cluster answers: the account needs get on the namespace kube-system"
        return Reading(Reachability.UNAUTHORIZED, why, reading.version)
    if reading.refusal and not reading.is_forbidden and cluster.is_down:
        return Reading(Reachability.UNREACHABLE, f"we cannot tell which cluster answers: {reading.refusal}")
    return reading


def record(cluster: Cluster, reading: Reading) -> None:
    """The caller holds the cluster's lock."""
    answering, reading = reading.identity or cluster.wrong_identity, judged(cluster, reading)
    fields: dict[str, object] = {
        "kubernetes_version": reading.version or cluster.kubernetes_version,
        "identity": cluster.identity or reading.identity,
        "wrong_identity": answering if _why_mistaken(cluster, answering) else "",
        "health_message": reading.message,
        "credentials_expire_at": cluster.endpoint.credentials.expires_at,
        "next_probe_at": Now() + timedelta(seconds=PROBE_EVERY_SECONDS),
    }
    is_news = reading.health != cluster.health
    if is_news:
        fields |= {"health": reading.health, "health_since": Now(), "cause_changed_at": None}
    elif reading.message != cluster.health_message:
        fields["cause_changed_at"] = now = timezone.now()
        is_news = cluster.cause_changed_at is None or now - cluster.cause_changed_at > _STEADY_CAUSE
    if is_news:
        mark_all_in(cluster, marking.Trigger.CLUSTER)
        log.info("cluster health changed", cluster=cluster.name, health=reading.health.value, why=reading.message)
    if (is_down := reading.health != Reachability.REACHABLE) != cluster.is_down:
        outbox.add([observations.of_cluster(cluster, is_down, reading.health.value, reading.message)])
    Cluster.objects.filter(pk=cluster.pk).update(**fields)
