"""What an author must hold to read a resource or to save one."""

from collections.abc import Iterable, Sequence

from controlplane.accounts.access import Access, Scope
from controlplane.accounts.models import Role
from controlplane.clusters.models import FLEET
from controlplane.clusters.references import ObjectRef
from controlplane.kinds.declarations import Needs
from controlplane.kinds.registry import installed
from controlplane.store.errors import Forbidden
from controlplane.store.models import Resource, describe
from controlplane.store.revisions import ENGINE, Author
from controlplane.store.targets import Target


def scope_of(target: Target, role: Role, trusted: bool = False) -> Scope:
    return Scope(role, target.cluster.name, target.namespace, target.kind, trusted)


def _named(author: Author, role: Role) -> Role:
    return Role.PLAN if author.access.is_planning and role == Role.EDIT else role


def require(author: Author, role: Role, target: Target) -> None:
    provider = installed().by_name(target.kind)
    if not author.access.allows(scope_of(target, role)):
        where = f"the namespace {target.namespace} of" if provider and provider.is_confined else "the whole of"
        place = (
            "by a grant that names no cluster"
            if target.cluster.is_fleet
            else f"in {where} the cluster {target.cluster}"
        )
        raise Forbidden(f"{author.name} needs the role {_named(author, role)} on {target.kind} {place}.")
    if (
        role != Role.VIEW
        and provider
        and provider.parent.internal
        and not (author is ENGINE or author.access.is_superuser)
    ):
        raise Forbidden(f"A {target.kind} belongs to the installation, and only a superuser may change it.")


def may_write(author: Author, ref: ObjectRef) -> bool:
    return author.access.allows(Scope(Role.EDIT, ref.cluster or FLEET, ref.namespace, ref.type.kind))


def require_reach(author: Author, refs: Iterable[ObjectRef]) -> None:
    """For the resources that a Fleet or its like writes."""
    for ref in refs:
        if not may_write(author, ref):
            raise Forbidden(f"This reaches {ref}, on which {author.name} needs the role {_named(author, Role.EDIT)}.")


def require_sight_of(author: Author, target: Target, needs: Sequence[Needs]) -> None:
    """Waiting for a resource tells whether it exists and is Ready."""
    for need in needs:
        if not (need.provided or may_see(author.access, target.cluster.name, (need.kind, need.namespace, need.name))):
            other = describe(need.kind, need.namespace, need.name)
            raise Forbidden(f"{need.field} names {other}, on which {author.name} needs the role view.")


def name_for_readers_of(resource: Resource, other: Resource | None) -> str:
    """For status, history and plans, which read the same to everyone who may see the resource."""
    is_confined = resource.provider and resource.provider.is_confined
    place = "" if resource.cluster.is_fleet else resource.cluster.name, resource.namespace if is_confined else ""
    least = Scope(Role.VIEW, *place, resource.kind)
    return str(other) if other and least.includes(scope_of(Target.of(other), Role.VIEW)) else "another resource"


def may_see(access: Access, cluster: str, key: tuple[str, str, str]) -> bool:
    kind, namespace, _ = key
    return access.allows(Scope(Role.VIEW, cluster, namespace, kind))
