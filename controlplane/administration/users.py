"""Changes to users and groups: what they end, what they may not do, and their place in the history."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.contrib.auth.models import Group, User
from django.db import transaction

from controlplane.accounts import lockouts, users
from controlplane.administration import audit, grants, tokens
from controlplane.db import query
from controlplane.documents.values import Object
from controlplane.store.errors import Conflict
from controlplane.store.models import Operation
from controlplane.store.revisions import Author

_USERS_LOCK = 0x75736572


def _superusers_left() -> tuple[bool, bool]:
    """Whether there is any, and any who can sign in."""
    active = User.objects.filter(is_superuser=True, is_active=True)
    return active.exists(), active.exclude(pk__in=users.service_accounts()).exists()


@contextmanager
def changing() -> Iterator[None]:
    """One change at a time, which is undone if it takes away the last superuser."""
    with transaction.atomic():
        query("SELECT pg_advisory_xact_lock(%(key)s)", {"key": _USERS_LOCK})
        before = _superusers_left()
        yield
        if any(had and not has for had, has in zip(before, _superusers_left(), strict=True)):
            raise Conflict(
                "Nothing was changed, since that would shut out the last active superuser. "
                "First make someone else who can sign in a superuser."
            )


def document(holder: User | Group) -> Object:
    spec: Object = {}
    if isinstance(holder, User):
        groups = sorted(group.name for group in holder.groups.all())
        spec = {"active": holder.is_active, "superuser": holder.is_superuser, "groups": groups}
        spec |= {"email": holder.email} if holder.email else {}
    kind = "User" if isinstance(holder, User) else "Group"
    return {"apiVersion": audit.API_VERSION, "kind": kind, "metadata": {"name": str(holder)}, "spec": spec}


def record(author: Author, operation: Operation, holder: User | Group, message: str = "") -> None:
    audit.record(author, operation, holder.pk, document(holder), message)


def finish_edit(author: Author, operation: Operation, holder: User | Group, ends_access: bool = False) -> None:
    """Reactivation ends access too, so that nothing from before comes back however the user was deactivated."""
    record(author, operation, holder)
    if isinstance(holder, User):
        holder.mapped_memberships.exclude(group__in=holder.groups.all()).delete()
        if ends_access:
            users.end_sessions(holder)
            tokens.revoke_all(author, holder.tokens.all())


def delete(author: Author, holder: User | Group) -> None:
    grants.withdraw_all(author, holder.grants.all())
    if isinstance(holder, User):
        tokens.revoke_all(author, holder.tokens.all())
    record(author, Operation.DELETE, holder)
    holder.delete()


def finish_password_reset(author: Author, user: User) -> None:
    """Sessions end by themselves, since each holds a hash of the password."""
    tokens.revoke_all(author, user.tokens.all())
    lockouts.lift(user)
    record(author, Operation.UPDATE, user, "Password reset")


def finish_own_password_change(author: Author, user: User) -> None:
    record(author, Operation.UPDATE, user, "Password changed")


def unlock(author: Author, user: User) -> None:
    if lockouts.lift(user):
        record(author, Operation.UPDATE, user, "Lock lifted")
