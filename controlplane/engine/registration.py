"""Adds a cluster to the registry, or gives a known one a new endpoint or credentials."""

from django.db import transaction

from controlplane.clusters.client import ClusterClient
from controlplane.clusters.endpoint import Endpoint
from controlplane.clusters.models import Cluster
from controlplane.documents import names
from controlplane.engine import health
from controlplane.store.errors import BadRequest, Conflict


def register(name: str, endpoint: Endpoint, *, may_repoint: bool = False) -> Cluster:
    try:
        names.dns_label(name)
    except ValueError as error:
        raise BadRequest(f"A cluster's name {error}.") from None
    reading = health.read_health(ClusterClient(endpoint))
    with transaction.atomic():
        twin = Cluster.objects.exclude(name=name).exclude(identity="").filter(identity=reading.identity).first()
        if twin:
            # Each entry has its own inventory, so two of them could both own one object.
            raise Conflict(f"{endpoint.server} is already registered as {twin}.")
        cluster = Cluster.objects.select_for_update(no_key=True).filter(name=name).first() or Cluster(name=name)
        if cluster.pk and not _is_same_cluster(cluster, endpoint, reading):
            if cluster.resources.exists() and not may_repoint:
                raise Conflict(
                    f"The cluster {name} has resources, and {endpoint.server} does not look like the "
                    "cluster that they were made for. Choose another name, or confirm that they should be "
                    f"created there: `controlplane register_cluster {name} --kubeconfig FILE --repoint`."
                )
            cluster.identity = ""
        if not cluster.pk or cluster.endpoint != endpoint:
            cluster.set_endpoint(endpoint)
        cluster.save()
        health.record(cluster, reading)
    cluster.refresh_from_db()
    return cluster


def _is_same_cluster(cluster: Cluster, endpoint: Endpoint, reading: health.Reading) -> bool:
    if cluster.identity and reading.identity:
        return cluster.identity == reading.identity
    return (cluster.server, cluster.certificate_authority) == (
        endpoint.server,
        endpoint.certificate_authority,
    )
