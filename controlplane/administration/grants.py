"""Giving and taking away access. An admin may do so within their own scope."""

from dataclasses import replace

from django.contrib.auth.models import Group, User
from django.db import transaction
from django.db.models import Q, QuerySet
from pydantic import Field

from controlplane.accounts.access import EVERYWHERE, Access, Scope
from controlplane.accounts.models import Grant, Role
from controlplane.administration import audit, scopes
from controlplane.db import query
from controlplane.documents.values import Object
from controlplane.kinds.signals import FieldError
from controlplane.queue import marking
from controlplane.store.errors import AlreadyExists, Forbidden, Invalid, NotFound
from controlplane.store.models import Operation
from controlplane.store.revisions import Author

_GIVING_LOCK = 0x6772616E


class GrantSpec(scopes.ScopeSpec):
    user: str | None = Field(None, max_length=150)
    """Whom it is for, by username."""
    group: str | None = Field(None, max_length=150)
    """Or the group that it is for."""


def document(grant: Grant) -> Object:
    holder = {"user": grant.user.username} if grant.user else {"group": str(grant.group)}
    metadata = {"id": grant.pk, "name": str(grant)}
    return {
        "apiVersion": audit.API_VERSION,
        "kind": "Grant",
        "metadata": metadata,
        "spec": holder | scopes.spec_of(grant),
    }


def _may_manage(access: Access, scope: Scope) -> bool:
    return access.allows(replace(scope, role=Role.ADMIN))


def managed_by(access: Access) -> QuerySet[Grant]:
    grants = Grant.objects.select_related("user", "group", "cluster").order_by("pk")
    if access.allows(EVERYWHERE):
        return grants
    places = Grant.objects.values_list("pk", "cluster__name", "namespace", "kind", "trusted")
    scopes_by_key = {row[0]: Scope(Role.ADMIN, row[1] or "", *row[2:]) for row in places}
    return grants.filter(pk__in=[key for key, scope in scopes_by_key.items() if _may_manage(access, scope)])


def find(author: Author, key: int) -> Grant:
    grant = Grant.objects.select_related("user", "group", "cluster").filter(pk=key).first()
    if grant is None or not _may_manage(author.access, Scope.of(grant)):
        raise NotFound(f"There is no grant {key} that {author.name} may manage.")
    return grant


def copies_of(grant: Grant) -> QuerySet[Grant]:
    """With itself. Earlier releases stored the same grant more than once."""
    # Trust means nothing without a namespace.
    fields = ["user", "group", "role", "cluster", "namespace", "kind", *(["trusted"] if grant.namespace else [])]
    return Grant.objects.filter(**{field: getattr(grant, field) for field in fields}).order_by("pk")


def overlapping(access: Access, grant: Grant) -> list[Grant]:
    """The other grants through which its holder has rights in the same place, as far as these may be seen."""
    holder = Q(user=grant.user) | Q(group__in=grant.user.groups.all()) if grant.user else Q(group=grant.group)
    others = managed_by(access).filter(holder).exclude(pk__in=copies_of(grant))
    return [other for other in others if Scope.of(other).within(Scope.of(grant))]


def give(author: Author, spec: GrantSpec) -> Grant:
    if not _may_manage(author.access, spec.as_scope()):
        raise Forbidden(f"{author.name} needs the role admin on all that the grant covers, and trust to pass trust on.")
    user, group = User.objects.filter(username=spec.user).first(), Group.objects.filter(name=spec.group).first()
    if bool(spec.user) == bool(spec.group):
        raise Invalid("The grant", [FieldError("user", "give either a user or a group")])
    if not (user or group):
        raise Invalid("The grant", [FieldError("user" if spec.user else "group", "does not exist")])
    grant = Grant(user=user, group=group, **spec.as_columns(author.access))
    with transaction.atomic():
        query("SELECT pg_advisory_xact_lock(%(key)s)", {"key": _GIVING_LOCK})
        if same := copies_of(grant).first():
            raise AlreadyExists(f"There is already such a grant: {same}, with the id {same.pk}.")
        grant.save()
        audit.record(author, Operation.CREATE, grant.pk, document(grant))
        marking.mark_clusterless_due()
    return grant


@transaction.atomic
def withdraw(author: Author, key: int) -> Object:
    """With its copies, which would leave the access as it was."""
    grant = find(author, key)
    withdraw_all(author, copies_of(grant))
    return document(grant)


def withdraw_all(author: Author, grants: QuerySet[Grant]) -> None:
    """Call it in a transaction, for an author who may manage them."""
    for grant in grants.select_for_update(of=["self"]).order_by("pk"):
        audit.record(author, Operation.DELETE, grant.pk, document(grant))
        grant.delete()
