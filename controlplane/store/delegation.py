"""Resources of no cluster, such as Fleets, write other resources. They do so with a person's rights, and alone."""

from collections.abc import Iterable

from controlplane.accounts.access import Access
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
_OWNER = """
    SELECT kind, owner.name, packed_spec #>> '{source,git,url}', packed_spec #>> '{source,git,path}'
    FROM store_resource AS owner JOIN clusters_cluster AS cluster ON cluster.id = cluster_id
    WHERE uid = %(uid)s AND cluster.name = %(fleet)s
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


def require_reach(author: Author, resource: Resource, reach: Iterable[ObjectRef] = ()) -> None:
    if resource.cluster.is_fleet:
        rows = resource.owned.values_list("kind", "namespace", "name", "cluster__name")
        held = (ObjectRef(ObjectType("", kind), *names) for kind, *names in rows)
        authorisation.require_reach(author, [*reach, *held])


def vouch(author: Author, resource: Resource, reach: Iterable[ObjectRef] = ()) -> None:
    """From now on it writes as this author, whose grants must cover all that it has written and would write."""
    require_reach(author, resource, reach)
    # What a GitSync owns has that one's authority, whoever retries it.
    if resource.cluster.is_fleet and not _way_to_change(author, resource):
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
    if way := _way_to_change(author, resource):
        raise Conflict(f"{resource} belongs to {way}. In an incident, pause this one.", Target.of(resource).details)


def _way_to_change(author: Author, resource: Resource) -> str:
    """Empty unless another's pass alone may."""
    if resource.owner_id in (None, author.through):
        return ""
    for kind, name, url, path in query(_OWNER, {"uid": resource.owner_id, "fleet": FLEET}):
        where = f"in its repository, {url}{'' if path == '.' else f', under {path}'}" if url else "there"
        return f"the {kind} {name}, under /fleet; make the change {where}"
    return ""


def refuse_as_child(owner: Resource, child: Resource) -> None:
    """Resources that own each other could be edited by nobody, and a folder could nest GitSyncs without end."""
    line = [owner.pk]
    while above := Resource.objects.filter(pk=line[-1]).values_list("owner", flat=True).first():
        line.append(above)
    if child.pk in line:
        raise Conflict(f"{child} owns {owner}, and so cannot belong to it")
    if child.kind == owner.kind and len(line) >= DEEPEST:
        raise Conflict(f"{child} would lie more than {DEEPEST} deep")
