"""Writing revisions and finding old ones."""

from dataclasses import dataclass

from django.db.models import QuerySet

from controlplane.documents.values import Object, dig
from controlplane.store import annotations as steering
from controlplane.store import representation
from controlplane.store.errors import NotFound
from controlplane.store.models import Operation, Record, Resource, Revision
from controlplane.store.targets import Target


@dataclass(frozen=True)
class Author:
    name: str
    channel: str
    is_superuser: bool = False


ENGINE = Author("controlplane", "engine")


def write(resource: Resource, operation: Operation, author: Author, message: str) -> None:
    Revision.objects.create(
        **Record.about(resource),
        number=resource.revision,
        operation=operation,
        generation=resource.generation,
        content=representation.manifest(resource),
        author=author.name,
        channel=author.channel,
        message=message,
    )


def of_latest_namesake(target: Target) -> QuerySet[Revision]:
    """Those of the resource or, once it is gone, of the last one that had its name."""
    named = Revision.objects.filter(
        cluster=target.cluster.name, group=target.group, kind=target.kind, namespace=target.namespace
    )
    uid = named.filter(name=target.name).order_by("-id").values_list("resource_uid", flat=True).first()
    if uid is None:
        raise target.not_found()
    return Revision.objects.filter(resource_uid=uid).order_by("-number")


def revived(target: Target, number: int | None) -> tuple[int, Object]:
    """An old revision's manifest, by default the last, without what was meant for its moment only."""
    candidates = of_latest_namesake(target)
    revision = (candidates if number is None else candidates.filter(number=number)).first()
    if revision is None:
        raise NotFound(f"{target} has no revision {number}")
    metadata = revision.content["metadata"]
    passing = {steering.ADOPT, *(action.annotation for action in target.provider.actions)}
    annotations = steering.without_pause(metadata.get("annotations", {}))
    metadata["annotations"] = {key: value for key, value in annotations.items() if key not in passing}
    metadata.pop("finalizers", None)
    return revision.number, revision.content


def change_cause(sent: Object, annotations: dict[str, str], stored: Resource | None) -> str:
    """The cause that was sent, unless it merely came back with a document that was read from us.

    It is taken from the admitted annotations, where a cause that quotes a secret is sealed.
    """
    cause = annotations.get(steering.CHANGE_CAUSE, "")
    if not dig(sent, "metadata", "annotations", steering.CHANGE_CAUSE):
        return ""
    was_read = dig(sent, "metadata", "resourceVersion")
    return "" if stored and was_read and cause == stored.annotations.get(steering.CHANGE_CAUSE) else cause
