"""Resources of no cluster, such as Fleets, write other resources. They do so with a person's rights, and alone."""

from collections.abc import Iterable

from controlplane.accounts.access import Access
from controlplane.clusters.models import FLEET
from controlplane.clusters.references import ObjectRef, ObjectType
from controlplane.store import authorisation
from controlplane.store.errors import BadRequest, Conflict
from controlplane.store.models import Resource
from controlplane.store.revisions import ENGINE, Author
from controlplane.store.targets import Target


def require_right_place(target: Target) -> None:
    if target.provider.parent.clusterless and not target.cluster.is_fleet:
        raise BadRequest(
            f"A {target.kind} belongs to no cluster. Send it to /fleet, or the context controlplane-fleet."
        )
    if target.cluster.is_fleet and not target.provider.parent.clusterless:
        raise BadRequest(
            f"A {target.kind} belongs to a cluster. Send it to /clusters/NAME, or make it a Fleet's template."
        )


def vouch(author: Author, resource: Resource, reach: Iterable[ObjectRef] = ()) -> None:
    """From now on it writes as this author, whose grants must cover all that it has written and would write."""
    if resource.cluster.is_fleet:
        rows = resource.owned.values_list("kind", "namespace", "name", "cluster__name")
        held = (ObjectRef(ObjectType("", kind), *names) for kind, *names in rows)
        authorisation.require_reach(author, [*reach, *held])
        resource.authority = {"name": author.name} | author.access.remembered()


def author_for(owner: Resource) -> Author:
    """Who writes its children, with their rights as they stand now."""
    if not owner.cluster.is_fleet:
        return ENGINE
    assert owner.authority
    return Author(owner.authority["name"], owner.kind.lower(), Access.as_it_is_now(owner.authority), owner.pk)


def refuse_hand_edit(author: Author, resource: Resource) -> None:
    if resource.owner_id in (None, author.through):
        return
    if (
        owner := Resource.objects.filter(pk=resource.owner_id, cluster__name=FLEET)
        .only("kind", "namespace", "name")
        .first()
    ):
        raise Conflict(
            f"{resource} belongs to the {owner}, under /fleet; make the change there. In an incident, pause this one.",
            Target.of(resource).details,
        )
