"""What the cluster deletes along with a Namespace or a CRD, and whether any of that must stay."""

import time
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, compress

from django.db.models import Q

from controlplane.apply import labels, quirks
from controlplane.apply.changes import Change, ChangeAction, Note
from controlplane.clusters import catalogue, overlap
from controlplane.clusters.client import ClusterClient
from controlplane.clusters.errors import ApiError
from controlplane.clusters.references import ObjectRef, ObjectType
from controlplane.documents.values import Object, dig
from controlplane.engine.inventory import ownership
from controlplane.engine.inventory.items import Fate
from controlplane.engine.inventory.prune_policy import reason_by_kind
from controlplane.engine.models import InventoryItem
from controlplane.engine.reconcile.change_sets import Entry
from controlplane.engine.reconcile.session import Session
from controlplane.kinds.registry import installed
from controlplane.kinds.signals import Stall

MOST_SHOWN = 200
# The cluster makes these by itself, in every namespace or for every Service.
_AUTOMATIC = {("ConfigMap", "kube-root-ca.crt"), ("ServiceAccount", "default")}


def cascades(object_type: ObjectType) -> bool:
    return object_type.group_kind in (quirks.NAMESPACE.group_kind, quirks.DEFINITION.group_kind)


def contents_of(session: Session, ref: ObjectRef, live: Object) -> list[Object]:
    """Raises if any kind cannot be listed: what cannot be seen may be what has to stay."""
    if not cascades(ref.type):
        return []
    client = session.clusters.client(ref.cluster)
    limit = client.transport.limit
    if ref.type.kind == quirks.NAMESPACE.kind:
        groups = [partial(_namespaced_kinds, client, group) for group in catalogue.group_versions(client)]
        kinds, namespace = list(chain.from_iterable(overlap.run(groups, limit))), ref.name
    else:
        kinds, namespace = quirks.served_by(live)[:1], ""

    def look_at(some: Sequence[ObjectType]) -> list[list[Object]]:
        return overlap.run([partial(_heads, client, kind, namespace) for kind in some], limit)

    try:
        began, found = time.monotonic(), look_at(kinds)
        # No precondition covers the contents, so those that a slow list has aged are looked at again.
        if len(kinds) > 1 and time.monotonic() - began > overlap.FRESH_SECONDS:
            found = look_at(list(compress(kinds, found)))
        return list(chain.from_iterable(found))
    except ApiError as error:
        if not error.is_about_rights:
            raise
        why = f"{ref} is deleted only once we have seen that it holds nothing to keep: {error}"
        raise Stall(f"{why}. Allow listing everything in it, or delete it by hand.", "Forbidden") from None


def _namespaced_kinds(client: ClusterClient, versions: list[str]) -> list[ObjectType]:
    return list(catalogue.kinds_in(client, versions, namespaced_only=True))


def _heads(client: ClusterClient, kind: ObjectType, namespace: str) -> list[Object]:
    return [
        {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": one["metadata"]}
        for page in client.pages(kind, namespace)
        for one in page["items"]
        if "deletionTimestamp" not in one["metadata"]
    ]


def reason_to_keep(session: Session, ref: ObjectRef, contents: Sequence[Object], is_replaced: bool) -> str | None:
    """What a resource still wants comes back after a replacement, but not after a deletion."""
    wanted = {} if is_replaced or not contents else _wanted(session, ref, contents)
    for inner, one, fate in _with_fates(session, ref, contents):
        if fate == "deleted":
            continue
        if why := _why_it_stays(session, inner, one, fate):
            return f"it holds {inner}, which is kept: {why}"
        if inner.key[1:] in wanted:
            return f"it holds {inner}, which {wanted[inner.key[1:]]} still wants"
    return None


def casualties(session: Session, ref: ObjectRef, contents: Sequence[Object], step: str) -> Iterator[Entry]:
    going = [inner for inner, one, fate in _with_fates(session, ref, contents) if not fate and _is_notable(one)]
    yield from (Change(inner, ChangeAction.DELETED, f"it goes with {ref}", step) for inner in going[:MOST_SHOWN])
    if len(going) > MOST_SHOWN:
        yield Note(f"{len(going) - MOST_SHOWN} more objects go with {ref}.")


def _with_fates(
    session: Session, ref: ObjectRef, contents: Sequence[Object]
) -> Iterator[tuple[ObjectRef, Object, Fate | None]]:
    for one in contents:
        inner = ObjectRef.of(one, ref.cluster)
        yield inner, one, session.inventory.fate_of(inner)


def _why_it_stays(session: Session, inner: ObjectRef, one: Object, fate: Fate | None) -> str | None:
    metadata = one["metadata"]
    is_of_ours = dig(metadata, "labels", labels.OWNER_LABEL) or dig(metadata, "annotations", labels.RELEASED)
    if why := session.subject.prune_policy.any_mark(metadata) or (is_of_ours and reason_by_kind(inner.type, metadata)):
        return why
    return "this resource let go of it" if fate or ownership.was_released_by(session.subject.lives, one) else None


def _wanted(session: Session, ref: ObjectRef, contents: Sequence[Object]) -> dict[tuple[str, ...], str]:
    """Named in a spec, that is. What a kind puts into whichever namespaces there are follows those."""
    declaring = [provider.parent.name for provider in installed().all() if provider.declares]
    inside = Q(namespace=ref.name) if ref.type.kind == quirks.NAMESPACE.kind else Q(kind=contents[0]["kind"])
    items = InventoryItem.objects.filter(
        inside, cluster=session.clusters.reachable(ref.cluster), owner__kind__in=declaring, owner__deleted_at=None
    )
    columns = ("group", "kind", "namespace", "name", "owner__kind", "owner__name")
    others = items.exclude(owner=session.resource.pk).values_list(*columns)
    return {row[:4]: " ".join(row[4:]) for row in others} | {
        item.key[1:]: "this resource" for item in session.inventory.items() if item.remote == ref.cluster
    }


def _is_notable(one: Object) -> bool:
    return not (one["metadata"].get("ownerReferences") or is_automatic(one))


def is_automatic(live: Object) -> bool:
    return live["kind"] == "Endpoints" or (live["kind"], live["metadata"]["name"]) in _AUTOMATIC
