"""Whoever runs pods reaches the node and the namespace's accounts, which a namespace grant does not cover."""

from collections.abc import Iterator

from django.db.models import Q
from django.db.models.functions import Now

from controlplane.accounts.models import Grant, Role, Token
from controlplane.clusters.client import ClusterClient
from controlplane.clusters.errors import ApiError, ClusterError
from controlplane.clusters.models import Cluster
from controlplane.clusters.references import ObjectRef, ObjectType
from controlplane.documents.values import Object, dig
from controlplane.kinds.registry import installed
from controlplane.store.authorisation import scope_of
from controlplane.store.errors import Conflict, Forbidden, Unavailable
from controlplane.store.models import Resource
from controlplane.store.revisions import Author
from controlplane.store.targets import Target

ENFORCE = "pod-security.kubernetes.io/enforce"
_BINDINGS = [ObjectType("rbac.authorization.k8s.io/v1", kind) for kind in ("ClusterRoleBinding", "RoleBinding")]


def require_contained_pods(author: Author, target: Target) -> None:
    if not target.provider.runs_pods or author.access.allows(scope_of(target, Role.EDIT, trusted=True)):
        return
    try:
        with target.cluster.glance() as client:
            obstacle = next(_ways_out(client, target), None)
    except ClusterError as error:
        raise Unavailable(f"Cannot check that pods in {target.namespace} are contained: {error}") from None
    if obstacle:
        raise Forbidden(
            f"A grant on one namespace does not let {author.name} save a {target.kind} in {target.namespace}: "
            f"{obstacle}, or have an admin mark the grant as trusted."
        )


def require_safe_accounts(target: Target) -> None:
    """The other order: a new resource must not bring its accounts to pods that are there already."""
    provider = target.provider
    if not provider.reaches_cluster:
        return
    for cluster, namespace in [("", target.namespace), *provider.accounts_in()]:
        name = cluster or target.cluster.name
        has_pods = Resource.objects.filter(cluster__name=name, namespace=namespace, kind__in=running_kinds()).exists()
        if has_pods and _is_granted_untrusted(name, Q(namespace=namespace)):
            raise Conflict(
                f"A {target.kind} keeps an account with wider rights in the namespace {namespace}, where a grant or "
                "token for that namespace alone runs pods. Move those elsewhere, or replace it with a trusted one."
            )


def is_relied_on(cluster: Cluster) -> bool:
    """Whether anyone's saves there depend on `require_contained_pods`."""
    return _is_granted_untrusted(cluster.name, ~Q(namespace=""))


def enforces_pod_security(client: ClusterClient, namespace: str) -> bool:
    live = client.get(ObjectRef(ObjectType("v1", "Namespace"), "", namespace))
    return dig(live, "metadata", "labels", ENFORCE) in ("baseline", "restricted")


def running_kinds() -> list[str]:
    return [one.parent.name for one in installed().all() if one.runs_pods]


def _is_granted_untrusted(cluster: str, where: Q) -> bool:
    untrusted = Q(Q(cluster=None) | Q(cluster__name=cluster), where, kind__in=["", *running_kinds()])
    untrusted &= Q(trusted=False, role__in=[Role.EDIT, Role.ADMIN])
    return Grant.objects.filter(untrusted).exists() or Token.objects.filter(untrusted, expires_at__gt=Now()).exists()


def _ways_out(client: ClusterClient, target: Target) -> Iterator[str]:
    namespace = target.namespace
    if not enforces_pod_security(client, namespace):
        yield f"it does not enforce Pod Security. Label the namespace {ENFORCE}=baseline"
    bindings = (item for kind in _BINDINGS for page in client.pages(kind) for item in page["items"])
    elsewhere = (binding for binding in bindings if binding["metadata"].get("namespace") != namespace)
    subjects = (subject for binding in elsewhere for subject in binding.get("subjects") or [])
    try:
        if _expects_accounts(target) or any(_is_account_of(namespace, subject) for subject in subjects):
            yield "it holds a ServiceAccount with rights outside it. Use another namespace"
    except ApiError as error:
        if not error.is_about_rights:
            raise
        yield (
            "our account may not list the cluster's role bindings, so we cannot tell whether its ServiceAccounts "
            "have rights outside it. Add --namespace-grants to `controlplane rbac` and apply its output again"
        )


def _expects_accounts(target: Target) -> bool:
    """Those of a stored resource may not exist yet."""
    reaching = Q(pk__in=[])
    for provider in (one for one in installed().all() if one.reaches_cluster):
        reaching |= Q(kind=provider.parent.name, cluster=target.cluster, namespace=target.namespace)
        for cluster, namespace in provider.accounts_in():
            if namespace == target.namespace and cluster in ("", target.cluster.name):
                reaching |= Q(kind=provider.parent.name) & (Q() if cluster else Q(cluster=target.cluster))
    return Resource.objects.filter(reaching).exists()


def _is_account_of(namespace: str, subject: Object) -> bool:
    if subject["kind"] == "ServiceAccount":
        return subject.get("namespace") == namespace
    name: str = subject["name"]
    return name == f"system:serviceaccounts:{namespace}" or name.startswith(f"system:serviceaccount:{namespace}:")
