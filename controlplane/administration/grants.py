"""Giving and taking away access. An admin may do so within their own scope."""

from dataclasses import replace

from django.contrib.auth.models import Group, User
from django.db import transaction
from pydantic import Field

from controlplane.accounts.access import Access, Scope
from controlplane.accounts.models import Grant, Role
from controlplane.administration import audit, scopes
from controlplane.documents.values import Object
from controlplane.kinds.signals import FieldError
from controlplane.queue import marking
from controlplane.store.errors import Forbidden, Invalid, NotFound
from controlplane.store.models import Operation
from controlplane.store.revisions import Author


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


def managed_by(access: Access) -> list[Grant]:
    grants = Grant.objects.select_related("user", "group", "cluster").order_by("pk")
    return [grant for grant in grants if _may_manage(access, Scope.of(grant))]


def give(author: Author, spec: GrantSpec) -> Grant:
    if not _may_manage(author.access, spec.as_scope()):
        raise Forbidden(f"{author.name} needs the role admin on all that the grant covers, and trust to pass trust on.")
    user, group = User.objects.filter(username=spec.user).first(), Group.objects.filter(name=spec.group).first()
    if bool(spec.user) == bool(spec.group):
        raise Invalid("The grant", [FieldError("user", "give either a user or a group")])
    if not (user or group):
        raise Invalid("The grant", [FieldError("user" if spec.user else "group", "does not exist")])
    with transaction.atomic():
        grant = Grant.objects.create(user=user, group=group, **spec.as_columns(author.access))
        audit.record(author, Operation.CREATE, grant.pk, document(grant))
        marking.mark_clusterless_due()
    return grant


def withdraw(author: Author, key: int) -> Object:
    with transaction.atomic():
        grant = Grant.objects.select_for_update().filter(pk=key).first()
        if grant is None or not _may_manage(author.access, Scope.of(grant)):
            raise NotFound(f"There is no grant {key} that {author.name} may manage.")
        withdrawn = document(grant)
        audit.record(author, Operation.DELETE, key, withdrawn)
        grant.delete()
    return withdrawn
