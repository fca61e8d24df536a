"""Users and groups as documents. The rules for changing them are in `users`, and hold for the admin too."""

from collections.abc import Sequence
from typing import Any, Literal

from django.contrib.auth.models import Group, User
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from pydantic import Field

from controlplane.accounts import lockouts
from controlplane.accounts.users import service_accounts
from controlplane.administration import audit, users
from controlplane.documents.values import Object, merge_patch, timestamp
from controlplane.kinds.schema import Model
from controlplane.kinds.signals import FieldError
from controlplane.store.errors import AlreadyExists, Invalid, NotFound
from controlplane.store.models import Operation
from controlplane.store.revisions import Author
from controlplane.store.validation import parsed

_FIELDS = {"username": "metadata.name", "email": "spec.email"}


class Named(Model):
    name: str = Field(min_length=1, max_length=150)


class UserSpec(Model):
    active: bool = True
    """A change ends the user's sessions and tokens."""
    superuser: bool = False
    groups: list[str] = Field([], max_length=1000)
    email: str = ""
    password: str | None = Field(None, max_length=4096)
    """Never shown. Setting it ends the user's sessions and tokens, and an empty one disables it."""


class UserDocument(Model):
    api_version: str = audit.API_VERSION
    kind: Literal["User"] = "User"
    metadata: Named
    spec: UserSpec = UserSpec()
    status: Any = None


class GroupSpec(Model):
    """Members are set in each user's spec.groups."""


class GroupDocument(Model):
    api_version: str = audit.API_VERSION
    kind: Literal["Group"] = "Group"
    metadata: Named
    spec: GroupSpec = GroupSpec()
    status: Any = None


def find_user(name: str) -> User:
    if user := User.objects.filter(username=name).first():
        return user
    raise NotFound(f"There is no user {name[:150]!r}.")


def user_documents(chosen: Sequence[User] | None = None) -> list[Object]:
    machines, locked = set(service_accounts().values_list("pk", flat=True)), lockouts.locked()
    return [
        users.document(user)
        | {
            "status": {
                "serviceAccount": user.pk in machines,
                "lastLogin": timestamp(user.last_login) if user.last_login else None,
                "lockedOutFrom": locked.get(user, []),
            }
        }
        for user in chosen or User.objects.order_by("username").prefetch_related("groups")
    ]


def user_document(user: User) -> Object:
    return user_documents([user])[0]


def add_user(author: Author, sent: Object) -> Object:
    with users.changing():
        user = User()
        user.set_unusable_password()
        _save(user, parsed(UserDocument, sent))
        users.finish_edit(author, Operation.CREATE, user)
    return user_document(user)


def change_user(author: Author, name: str, sent: Object, *, is_patch: bool = False) -> Object:
    with users.changing():
        user = find_user(name)
        # The row is saved whole, which would undo the user's own change of password meanwhile.
        user.refresh_from_db(from_queryset=User.objects.select_for_update(no_key=True))
        before, password, was_active = users.document(user), user.password, user.is_active
        _save(user, parsed(UserDocument, merge_patch(before, sent) if is_patch else sent))
        if users.document(user) != before:
            users.finish_edit(author, Operation.UPDATE, user, ends_access=user.is_active != was_active)
        if user.password != password:
            users.finish_password_reset(author, user)
    return user_document(user)


def _save(user: User, wanted: UserDocument) -> None:
    spec, name = wanted.spec, User.normalize_username(wanted.metadata.name)
    # Single sign-on may have given a name that the validator refuses.
    unchecked = ["username"] if user.username in (name, wanted.metadata.name) else []
    if not unchecked:
        if User.objects.filter(username__iexact=name).exclude(pk=user.pk).exists():
            raise AlreadyExists(f"A user named {name} already exists.")
        user.username = name
    user.email, user.is_active, user.is_superuser = spec.email, spec.active, spec.superuser
    groups = {group.name: group for group in Group.objects.filter(name__in=spec.groups)}
    causes = [FieldError("spec.groups", f"there is no group {one[:150]!r}") for one in spec.groups if one not in groups]
    try:
        user.clean_fields(exclude=["password", *unchecked])
    except ValidationError as invalid:
        causes += [FieldError(_FIELDS.get(key, key), " ".join(why)) for key, why in invalid.message_dict.items()]
    try:
        if spec.password:
            validate_password(spec.password, user)
    except ValidationError as invalid:
        causes.append(FieldError("spec.password", " ".join(invalid.messages)))
    if causes:
        raise Invalid("The user", causes)
    if spec.password or (spec.password == "" and user.has_usable_password()):
        user.set_password(spec.password or None)
    user.save()
    user.groups.set(groups.values())


def delete_user(author: Author, name: str) -> Object:
    with users.changing():
        last = user_document(user := find_user(name))
        users.delete(author, user)
    return last


def find_group(name: str) -> Group:
    if group := Group.objects.filter(name=name).first():
        return group
    raise NotFound(f"There is no group {name[:150]!r}.")


def group_document(group: Group) -> Object:
    return users.document(group) | {"status": {"members": sorted(user.username for user in group.user_set.all())}}


def group_documents() -> list[Object]:
    return list(map(group_document, Group.objects.order_by("name").prefetch_related("user_set")))


def save_group(author: Author, sent: Object, former_name: str | None = None) -> Object:
    name = parsed(GroupDocument, sent).metadata.name
    if name != name.strip() or name.endswith("/"):
        raise Invalid("The group", [FieldError("metadata.name", "cannot begin or end with a space, nor end with /")])
    with users.changing():
        group = Group() if former_name is None else find_group(former_name)
        if name != group.name:
            if Group.objects.filter(name=name).exists():
                raise AlreadyExists(f"A group named {name} already exists.")
            group.name = name
            group.save()
            users.finish_edit(author, Operation.CREATE if former_name is None else Operation.UPDATE, group)
    return group_document(group)


def delete_group(author: Author, name: str) -> Object:
    with users.changing():
        last = group_document(group := find_group(name))
        users.delete(author, group)
    return last
