"""Registering, changing, pausing and removing clusters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from django.db import transaction
from pydantic import Field
from pydantic.alias_generators import to_camel

from controlplane.accounts.models import Grant, Token
from controlplane.administration import audit, grants, permissions, tokens
from controlplane.clusters import kubeconfig
from controlplane.clusters.client import ClusterClient
from controlplane.clusters.endpoint import Credentials, Endpoint
from controlplane.clusters.models import Cluster
from controlplane.db import query
from controlplane.documents import names
from controlplane.documents.values import Object, timestamp
from controlplane.fleets import relabelling
from controlplane.kinds.schema import DnsLabel, Labels, Model
from controlplane.kinds.signals import FieldError
from controlplane.monitoring import cluster_probes
from controlplane.queue import marking, subscriptions
from controlplane.queue.marking import Trigger
from controlplane.store.errors import AlreadyExists, BadRequest, Conflict, Invalid
from controlplane.store.models import Operation, Revision
from controlplane.store.revisions import Author
from controlplane.store.targets import Target
from controlplane.store.writes import changes

_REGISTRY_LOCK = 0x636C7573
_SECRET: Object = {"format": "password"}


class ClusterSpec(Model):
    kubeconfig: str = Field("", json_schema_extra=_SECRET)
    """A pasted kubeconfig, of which only inline values are kept. The other fields fill in what it lacks."""
    context: str = ""
    """Which context of the kubeconfig; by default the current one."""
    server: str = Field("", max_length=2000)
    """Such as https://host:6443."""
    certificate_authority: str = Field("", json_schema_extra={"format": "pem"})
    """PEM text. Without it, the system's authorities are trusted."""
    tls_server_name: str = Field("", pattern=r"^[-.a-zA-Z0-9]*$", max_length=253)
    """The name in the server's certificate, if it is not the host's."""
    token: str = Field("", json_schema_extra=_SECRET)
    """Never shown again. Stored credentials stay unless the server, CA or server name changes."""
    client_certificate: str = Field("", json_schema_extra=_SECRET)
    """PEM text, in place of a token."""
    client_key: str = Field("", json_schema_extra=_SECRET)
    """PEM text."""


class ClusterMetadata(Model):
    name: DnsLabel
    labels: Labels = {}


class ClusterDocument(Model):
    api_version: str = audit.API_VERSION
    kind: str = "Cluster"
    metadata: ClusterMetadata
    spec: ClusterSpec
    status: Any = None


def document(cluster: Cluster) -> Object:
    return {
        "apiVersion": audit.API_VERSION,
        "kind": "Cluster",
        "metadata": {"name": cluster.name, "labels": cluster.labels},
        "spec": {
            "server": cluster.server,
            "certificateAuthority": cluster.certificate_authority,
            "tlsServerName": cluster.tls_server_name,
        },
        "status": {
            "health": cluster.health,
            "message": cluster.health_message,
            "since": timestamp(cluster.health_since),
            "kubernetesVersion": cluster.kubernetes_version,
            "credentials": cluster.endpoint.credentials.description,
            "credentialsExpireAt": cluster.credentials_expire_at and timestamp(cluster.credentials_expire_at),
            "warning": cluster.warning,
            "paused": cluster.paused,
        },
    }


def check(cluster: Cluster, kinds: Sequence[str]) -> Object:
    """Connect now: whether the right cluster answers, what we may not do there, and what will stop working."""
    report = permissions.check_connection(cluster, kinds)
    if not report["message"]:
        reading = cluster_probes.judged(cluster, cluster_probes.read_health(cluster.client()))
        report |= {"health": reading.health.value, "message": reading.message}
    return report | {"warning": cluster.warning}


def _endpoint_from(spec: ClusterSpec, stored: Cluster | None) -> Endpoint:
    """From what was sent over the network. Stored credentials never go to another server."""
    credentials = Credentials(spec.token.strip(), spec.client_certificate, spec.client_key)
    sent = Endpoint(
        spec.server.strip().rstrip("/"), _lines(spec.certificate_authority), spec.tls_server_name, credentials
    )
    try:
        if spec.kubeconfig.strip():
            sent = _combined(kubeconfig.read_upload(spec.kubeconfig, spec.context), sent, stored)
        kubeconfig.check(sent)
    except ValueError as error:
        raise Invalid(
            "The cluster", [FieldError("spec.kubeconfig" if spec.kubeconfig else "spec", str(error))]
        ) from None
    if stored and sent.credentials == Credentials():
        before = stored.endpoint
        if replace(
            before, certificate_authority=_lines(before.certificate_authority), credentials=Credentials()
        ) == replace(sent, certificate_authority=_lines(sent.certificate_authority)):
            return before
    return sent


def _combined(pasted: Endpoint, typed: Endpoint, stored: Cluster | None) -> Endpoint:
    """Fields fill in what the kubeconfig lacks. A form or a patch repeats the stored ones, which it may replace."""
    filled: Object = {}
    clashes = []
    for field in ("server", "certificate_authority", "tls_server_name"):
        own, given, before = (_lines(getattr(one, field, "")) for one in (pasted, typed, stored))
        if given and not own and (given != before or (stored and stored.server == pasted.server)):
            filled[field] = getattr(typed, field)
        elif given not in ("", own, before):
            clashes.append(field)
    if pasted.credentials == Credentials():
        filled["credentials"] = typed.credentials
    else:
        for field in ("token", "client_certificate", "client_key"):
            if _lines(getattr(typed.credentials, field)) not in ("", _lines(getattr(pasted.credentials, field))):
                clashes.append(field)
    if clashes:
        why = "differs from what the kubeconfig says; leave it empty, or change the kubeconfig"
        raise Invalid("The cluster", [FieldError(f"spec.{to_camel(field)}", why) for field in clashes])
    return replace(pasted, **filled)


def _lines(text: str) -> str:
    """A browser sends line ends of its own."""
    return "".join(f"{line}\n" for line in text.strip().splitlines())


@dataclass(frozen=True)
class Registration:
    cluster: Cluster
    # What its labels do to Fleets.
    fleets: list[Object]
    is_saved: bool


def save(
    author: Author,
    sent: ClusterDocument,
    stored: Cluster | None,
    confirmation: str,
    accepts: Callable[[list[Object]], bool],
) -> Registration:
    """Only a dry run, unless the function accepts what the labels would do to Fleets."""
    name = sent.metadata.name
    if stored and name != stored.name:
        raise BadRequest("A cluster's name cannot change.")
    endpoint, labels = _endpoint_from(sent.spec, stored), sent.metadata.labels
    fleets, is_saved = list[Object](), False

    def keeps(former: dict[str, str] | None) -> bool:
        nonlocal fleets, is_saved
        fleets = relabelling.effects(name, former, labels)
        return (is_saved := accepts(fleets))

    cluster = register(
        author, name, endpoint, labels=labels, is_confirmed=confirmation == name, must_be_new=not stored, keeps=keeps
    )
    return Registration(cluster, fleets, is_saved)


def register(
    author: Author,
    name: str,
    endpoint: Endpoint,
    *,
    labels: dict[str, str] | None = None,
    is_confirmed: bool = False,
    must_be_new: bool = False,
    keeps: Callable[[dict[str, str] | None], bool] = lambda former: True,
) -> Cluster:
    """Add a cluster, or give a known one a new endpoint, credentials or labels.

    `keeps` is given the former labels, under the registry's lock, and says whether this is more than a dry run.
    """
    audit.require_superuser(author, "register or change a cluster")
    try:
        names.dns_label(name)
    except ValueError as error:
        raise Invalid("The cluster", [FieldError("metadata.name", str(error))]) from None
    reading = cluster_probes.read_health(ClusterClient(endpoint))
    with transaction.atomic():
        query("SELECT pg_advisory_xact_lock(%(key)s)", {"key": _REGISTRY_LOCK})
        cluster = Cluster.objects.select_for_update(no_key=True).filter(name=name).first() or Cluster(name=name)
        is_new = cluster.pk is None
        if must_be_new and not is_new:
            raise AlreadyExists(f"A cluster is already registered as {name}.")
        _refuse_twins(name, endpoint, reading)
        if is_new and not is_confirmed and Revision.objects.filter(cluster=name).exclude(group="").exists():
            raise Conflict(
                f"An earlier cluster was called {name}. Whoever has a grant on this one could read its history and "
                f"restore its resources, secrets included. Choose another name, or confirm with it (confirm={name})."
            )
        _reconsider_identity(cluster, endpoint, reading, is_confirmed)
        has_new_credentials = is_new or cluster.endpoint.credentials != endpoint.credentials
        is_changed = is_new or cluster.endpoint != endpoint or labels not in (None, cluster.labels)
        if is_new or cluster.endpoint != endpoint:
            cluster.set_endpoint(endpoint)
        is_kept = keeps(None if is_new else cluster.labels)
        cluster.labels = cluster.labels if labels is None else labels
        cluster.save()
        if is_changed:
            subscriptions.mark_pinning()
        cluster_probes.record(cluster, reading)
        cluster.refresh_from_db()
        if not is_kept:
            transaction.set_rollback(True)
        elif is_changed:
            note = f"Credentials: {endpoint.credentials.description}" if has_new_credentials else ""
            audit.record(author, Operation.CREATE if is_new else Operation.UPDATE, cluster.pk, document(cluster), note)
            marking.mark_clusterless_due()
    return cluster


def set_paused(author: Author, cluster: Cluster, reason: str) -> Cluster:
    """An empty reason resumes it. Passes that are under way stop before their next write."""
    audit.require_superuser(author, "pause or resume a cluster")
    with transaction.atomic():
        if Cluster.objects.filter(pk=cluster.pk).exclude(paused=reason).update(paused=reason):
            cluster.refresh_from_db()
            cluster_probes.mark_all_in(cluster, Trigger.PAUSE if reason else Trigger.CLUSTER)
            audit.record(author, Operation.PAUSE if reason else Operation.RESUME, cluster.pk, document(cluster), reason)
    return cluster


def remove(author: Author, cluster: Cluster, is_confirmed: bool) -> None:
    """Its resources are abandoned, so nothing in the cluster is touched."""
    audit.require_superuser(author, "remove a cluster")
    with changes(author, message=f"The cluster {cluster} was removed") as batch:
        targets = sorted(map(Target.of, cluster.resources.defer("spec", "status")), key=lambda target: target.key)
        if targets and not is_confirmed:
            raise Conflict(
                f"The cluster {cluster} still has {len(targets)} resources. To forget them and leave their objects "
                f"in the cluster, confirm with the cluster's name (confirm={cluster})."
            )
        for target in targets:
            batch.abandon(target)
        batch.finish()
        grants.withdraw_all(author, Grant.objects.filter(cluster=cluster))
        tokens.revoke_all(author, Token.objects.filter(cluster=cluster))
        audit.record(author, Operation.DELETE, cluster.pk, document(cluster))
        # Now, while the feed can still name the cluster.
        query("SET CONSTRAINTS ALL IMMEDIATE; SET CONSTRAINTS ALL DEFERRED")
        Cluster.objects.filter(pk=cluster.pk).delete()
        marking.mark_clusterless_due()


def _refuse_twins(name: str, endpoint: Endpoint, reading: cluster_probes.Reading) -> None:
    """Each entry has its own inventory, so two of them could both own one object."""
    for other in Cluster.objects.exclude(name=name):
        if (reading.identity and other.identity == reading.identity) or (other.server, other.tls_server_name) == (
            endpoint.server,
            endpoint.tls_server_name,
        ):
            raise Conflict(f"{endpoint.server} is already registered as {other}.")


def _reconsider_identity(
    cluster: Cluster, endpoint: Endpoint, reading: cluster_probes.Reading, is_confirmed: bool
) -> None:
    name = cluster.name
    if cluster.pk is not None and not _is_same_cluster(cluster, endpoint, reading):
        if cluster.resources.exists() and not is_confirmed:
            raise Conflict(
                f"The cluster {name} has resources, and {endpoint.server} does not look like the cluster that "
                f"they were made for. To have them created there, confirm with the cluster's name (confirm={name})."
            )
        cluster.identity = cluster.wrong_identity = ""
    elif reading.is_forbidden and (is_confirmed or not cluster.is_down):
        # With an account that may not read the identity, the entry is known by its address alone.
        cluster.identity = cluster.wrong_identity = ""


def _is_same_cluster(cluster: Cluster, endpoint: Endpoint, reading: cluster_probes.Reading) -> bool:
    if cluster.identity and reading.identity:
        return cluster.identity == reading.identity
    return (cluster.server, cluster.certificate_authority) == (endpoint.server, endpoint.certificate_authority)
