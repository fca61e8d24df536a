"""Changes to clusters, repositories, grants and tokens go into the same history as those to resources."""

from uuid import NAMESPACE_URL, uuid5

from controlplane.documents.values import Object
from controlplane.store.errors import Forbidden
from controlplane.store.models import Operation, Revision
from controlplane.store.revisions import Author, diff_between

API_VERSION = "controlplane.internal/v1"


def require_superuser(author: Author, what: str) -> None:
    if not author.access.is_superuser:
        raise Forbidden(f"Only a superuser may {what}, and with a token that is not narrowed.")


def record(author: Author, operation: Operation, key: int, document: Object, message: str = "") -> None:
    """The document holds no secret. The caller holds the row's lock."""
    kind, name, spec = document["kind"], document["metadata"]["name"], document["spec"]
    uid = uuid5(NAMESPACE_URL, f"{kind}/{key}")
    content = {key: value for key, value in document.items() if key != "status"}
    last = Revision.objects.filter(resource_uid=uid).order_by("-number").first()
    Revision.objects.create(
        resource_uid=uid,
        cluster=name if kind == "Cluster" else spec.get("cluster", ""),
        group="",
        kind=kind,
        namespace="",
        name=name,
        number=last.number + 1 if last else 1,
        operation=operation,
        generation=0,
        content=content,
        diff=diff_between(last.content, content) if last else [],
        author=author.name,
        channel=author.channel,
        token=author.token,
        message=message,
    )
