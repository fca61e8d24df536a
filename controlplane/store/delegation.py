"""Resources of no cluster, such as Fleets, write other resources. They do so with a person's rights, and alone."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from uuid import UUID

from controlplane.accounts.access import Access, Scope
from controlplane.accounts.models import Role
from controlplane.clusters.models import FLEET
from controlplane.clusters.references import ObjectRef, ObjectType
from controlplane.db import query
from controlplane.documents.values import dig
from controlplane.store import authorisation
from controlplane.store.errors import BadRequest, Conflict
from controlplane.store.models import Operation, Resource, Revision
from controlplane.store.revisions import ENGINE, Author
from controlplane.store.targets import Target

DEEPEST = 4
AUTHORING = (Operation.CREATE, Operation.UPDATE, Operation.RENDER, Operation.ROLLBACK, Operation.RESTORE)
_OWNERS = """
    SELECT uid, kind, owner.name, packed_spec #>> '{source,git,url}', packed_spec #>> '{source,git,path}'
    FROM store_resource AS owner JOIN clusters_cluster AS cluster ON cluster.id = cluster_id
    WHERE uid = ANY(%(uids)s) AND cluster.name = %(fleet)s
"""


def require_right_place(target: Target) -> None:
    if target.provider.parent.clusterless and not target.cluster.is_fleet:
        raise BadRequest(
            f"A {target.kind} belongs to no cluster. Send it to /fleet, or the context controlplane-fleet."
        )
    if target.cluster.is_fleet and not target.provider.parent.clusterless:
        raise BadRequest(
            f"A {target.kind} belongs to a cluster. Send it to /clusters/NAME, or make it a Fleet's template."
        )


class Ties:
    """What binds some resources to others, read once for all of them."""

    def __init__(self, resources: Sequence[Resource]) -> None:
        self._resources = resources

    def require_reach(self, author: Author, resource: Resource, reach: Iterable[ObjectRef] = ()) -> None:
        if resource.cluster.is_fleet and not author.access.allows(Scope(Role.EDIT)):
            authorisation.require_reach(author, [*reach, *self._held.get(resource.pk, [])])

    def refuse_hand_edit(self, author: Author, resource: Resource) -> None:
        if way := self.way_to_change(author, resource):
            raise Conflict(f"{resource} belongs to {way}. In an incident, pause this one.", Target.of(resource).details)

    def way_to_change(self, author: Author, resource: Resource) -> str:
        """Empty unless another's pass alone may."""
        if resource.owner_id is None or resource.owner_id == author.through:
            return ""
        return self._ways.get(resource.owner_id, "")

    @cached_property
    def _held(self) -> dict[UUID | None, list[ObjectRef]]:
        held: dict[UUID | None, list[ObjectRef]] = {}
        rows = Resource.objects.filter(owner__in=[one.pk for one in self._resources if one.cluster.is_fleet])
        for owner, kind, *names in rows.values_list("owner", "kind", "namespace", "name", "cluster__name"):
            held.setdefault(owner, []).append(ObjectRef(ObjectType("", kind), *names))
        return held

    @cached_property
    def _ways(self) -> dict[UUID, str]:
        ways, owners = {}, list({one.owner_id for one in self._resources if one.owner_id})
        for uid, kind, name, url, path in query(_OWNERS, {"uids": owners, "fleet": FLEET}):
            where = f"in its repository, {url}{'' if path == '.' else f', under {path}'}" if url else "there"
            ways[uid] = f"the {kind} {name}, under /fleet; make the change {where}"
        return ways


def require_reach(author: Author, resource: Resource, reach: Iterable[ObjectRef] = ()) -> None:
    Ties([resource]).require_reach(author, resource, reach)


def vouch(author: Author, resource: Resource, reach: Iterable[ObjectRef] = ()) -> None:
    """From now on it writes as this author, whose grants must cover all that it has written and would write."""
    require_reach(author, resource, reach)
    # What a GitSync owns has that one's authority, whoever retries it.
    if resource.cluster.is_fleet and not Ties([resource]).way_to_change(author, resource):
        resource.authority = {"name": author.name} | author.access.remembered()


def author_for(owner: Resource) -> Author:
    """Who writes its children, with their rights as they stand now."""
    if not owner.cluster.is_fleet:
        return ENGINE
    assert owner.authority
    return Author(owner.authority["name"], owner.kind.lower(), Access.as_it_is_now(owner.authority), owner.pk)


def authors_of(resource: Resource, after: int, through: int) -> set[str]:
    """Of those generations, with whoever proposed them to the GitSync that wrote them."""
    revisions = Revision.objects.filter(resource_uid=resource.pk, operation__in=AUTHORING)
    since = revisions.filter(generation__gt=after, generation__lte=through).order_by("generation", "number")
    made = since.distinct("generation").values_list("author", "details")
    return {name for author, details in made for name in (author, *(dig(details, "proposers") or ()))}


def refuse_hand_edit(author: Author, resource: Resource) -> None:
    Ties([resource]).refuse_hand_edit(author, resource)


def refuse_as_child(owner: Resource, child: Resource) -> None:
    """Resources that own each other could be edited by nobody, and a folder could nest GitSyncs without end."""
    line = [owner.pk]
    while above := Resource.objects.filter(pk=line[-1]).values_list("owner", flat=True).first():
        line.append(above)
    if child.pk in line:
        raise Conflict(f"{child} owns {owner}, and so cannot belong to it")
    if child.kind == owner.kind and len(line) >= DEEPEST:
        raise Conflict(f"{child} would lie more than {DEEPEST} deep")
