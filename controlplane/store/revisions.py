"""Writing revisions and finding old ones."""

from dataclasses import dataclass
from uuid import UUID

from django.db.models import QuerySet

from controlplane.accounts.access import EVERYWHERE, SUPERUSER, Access
from controlplane.diffing.shortening import shortened
from controlplane.documents.values import Object, differences, dig, storable
from controlplane.store import annotations as steering
from controlplane.store import origins, representation, sealing
from controlplane.store.errors import Conflict, NotFound
from controlplane.store.models import Operation, Record, Resource, Revision
from controlplane.store.targets import Target
from controlplane.store.vault import veiled


@dataclass(frozen=True)
class Author:
    name: str
    channel: str
    access: Access
    # The resource whose pass writes in their name.
    through: UUID | None = None
    # Those who made the changes that it passes on, as Git or our history names them.
    proposers: tuple[str, ...] = ()
    # The name of the token that they sent.
    token: str = ""


ENGINE = Author("controlplane", "engine", Access((EVERYWHERE,)))
OPERATOR = Author("operator", "command", SUPERUSER)


def diff_between(before: Object, after: Object) -> list[Object]:
    return shortened(list(differences(veiled(before), veiled(after))))


def row_for(resource: Resource, operation: Operation, author: Author, message: str, before: Object | None) -> Object:
    content, origin = representation.content(resource), origins.Origin.of(resource)
    return Record.about(resource) | {
        "number": resource.revision,
        "operation": operation.value,
        "generation": resource.generation,
        "content": content,
        "diff": diff_between(before, content) if before else [],
        "origin": origin and origin.for_history(),
        "details": {"proposers": list(author.proposers)} if author.proposers else None,
        "author": author.name,
        "channel": author.channel,
        "token": author.token,
        "message": storable(
            sealing.secrets_of(resource).hide(message) if message and author is not ENGINE else message
        ),
    }


def of_latest_namesake(target: Target, uid: UUID | None = None) -> QuerySet[Revision]:
    """Those of the resource or, once it is gone, of the last one that had its name. A uid picks an earlier one."""
    named = Revision.objects.filter(
        cluster=target.cluster.name, group=target.group, kind=target.kind, namespace=target.namespace
    )
    named = named.filter(resource_uid=uid) if uid else named
    uid = named.filter(name=target.name).order_by("-id").values_list("resource_uid", flat=True).first()
    if uid is None:
        raise target.not_found()
    return Revision.objects.filter(resource_uid=uid).order_by("-number")


def namesakes_of(revision: Revision) -> QuerySet[Revision]:
    """Those of every resource that has had its name."""
    place = ("cluster", "group", "kind", "namespace", "name")
    return Revision.objects.filter(**{field: getattr(revision, field) for field in place})


def has_named(resource: Resource, uid: str) -> bool:
    """Whether the uid is this resource's, or that of an earlier one of its name."""
    place = {field: value for field, value in Record.about(resource).items() if field != "resource_uid"}
    return uid in map(str, Revision.objects.filter(**place, number=1).values_list("resource_uid", flat=True))


def has_had(resource: Resource, annotations: dict[str, str]) -> bool:
    """Whether one of its revisions held all of these."""
    holding = Revision.objects.filter(resource_uid=resource.pk, content__metadata__annotations__contains=annotations)
    return holding.order_by("-number").values("pk").first() is not None


def revived(target: Target, number: int | None, uid: UUID | None = None) -> Revision:
    """An old revision, by default the last, without what was meant for its moment only."""
    candidates = of_latest_namesake(target, uid)
    revision = (candidates if number is None else candidates.filter(number=number)).first()
    if revision is None:
        raise NotFound(f"{target} has no revision {number}")
    if revision.erased_at or (revision := origins.with_its_render(revision)).erased_at:
        raise Conflict(f"Revision {revision.number} of {target} was erased by {revision.erased_by}; name another.")
    metadata = revision.content["metadata"]
    passing = {steering.ADOPT, *(action.annotation for action in target.provider.actions)}
    annotations = steering.without_pause(metadata.get("annotations", {}))
    metadata["annotations"] = {key: value for key, value in annotations.items() if key not in passing}
    metadata.pop("finalizers", None)
    return revision


def change_cause(sent: Object, annotations: dict[str, str], stored: Resource | None) -> str:
    """The cause that was sent, unless it merely came back with a document that was read from us.

    It is taken from the admitted annotations, where a cause that quotes a secret is sealed.
    """
    cause = annotations.get(steering.CHANGE_CAUSE, "")
    if not dig(sent, "metadata", "annotations", steering.CHANGE_CAUSE):
        return ""
    was_read = dig(sent, "metadata", "resourceVersion")
    return "" if stored and was_read and cause == stored.annotations.get(steering.CHANGE_CAUSE) else cause
