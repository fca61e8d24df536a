"""What an author must hold to read a resource or to save one."""

from collections.abc import Iterator, Sequence

from controlplane.accounts.access import Access, Scope
from controlplane.accounts.models import Role
from controlplane.clusters.client import ClusterClient
from controlplane.clusters.errors import ClusterError
from controlplane.clusters.references import ObjectRef, ObjectType
from controlplane.documents.values import dig
from controlplane.kinds.declarations import Needs
from controlplane.kinds.registry import installed
from controlplane.store.errors import Forbidden, Unavailable
from controlplane.store.models import describe
from controlplane.store.revisions import ENGINE, Author
from controlplane.store.targets import Target

ENFORCE = "pod-security.kubernetes.io/enforce"
_BINDING = ObjectType("rbac.authorization.k8s.io/v1", "ClusterRoleBinding")


def scope_of(target: Target, role: Role, trusted: bool = False) -> Scope:
    return Scope(role, target.cluster.name, target.namespace, target.kind, trusted)


def require(author: Author, role: Role, target: Target) -> None:
    provider = installed().by_name(target.kind)
    if not author.access.allows(scope_of(target, role)):
        where = f"the namespace {target.namespace} of" if provider and provider.is_confined else "the whole of"
        raise Forbidden(
            f"{author.name} needs the role {role} on {target.kind} in {where} the cluster {target.cluster}."
        )
    if (
        role != Role.VIEW
        and provider
        and provider.parent.internal
        and not (author is ENGINE or author.access.is_superuser)
    ):
        raise Forbidden(f"A {target.kind} belongs to the installation, and only a superuser may change it.")


def require_sight_of(author: Author, target: Target, needs: Sequence[Needs]) -> None:
    """Waiting for a resource tells whether it exists and is Ready."""
    for need in needs:
        if not (need.provided or may_see(author.access, target.cluster.name, (need.kind, need.namespace, need.name))):
            other = describe(need.kind, need.namespace, need.name)
            raise Forbidden(f"{need.field} names {other}, on which {author.name} needs the role view.")


def may_see(access: Access, cluster: str, key: tuple[str, str, str]) -> bool:
    kind, namespace, _ = key
    return access.allows(Scope(Role.VIEW, cluster, namespace, kind))


def require_containment(author: Author, target: Target) -> None:
    """Whoever runs pods reaches the node and the namespace's accounts, which a namespace grant does not cover."""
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


def _ways_out(client: ClusterClient, target: Target) -> Iterator[str]:
    namespace = target.namespace
    live = client.get(ObjectRef(ObjectType("v1", "Namespace"), "", namespace))
    if dig(live, "metadata", "labels", ENFORCE) not in ("baseline", "restricted"):
        yield f"it does not enforce Pod Security. Label the namespace {ENFORCE}=baseline"
    reaching = [provider.parent.name for provider in installed().all() if provider.reaches_cluster]
    subjects = (
        subject for page in client.pages(_BINDING) for item in page["items"] for subject in item.get("subjects") or []
    )
    # The stored ones count too, since their accounts may not exist yet.
    if target.cluster.resources.filter(namespace=namespace, kind__in=reaching).exists() or any(
        (subject["kind"], subject.get("namespace")) == ("ServiceAccount", namespace) for subject in subjects
    ):
        yield "it holds a ServiceAccount with cluster-wide rights. Use another namespace"
