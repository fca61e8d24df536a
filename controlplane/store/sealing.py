"""The secret values that are stored for a resource, for keeping them out of text. `vault` seals and opens them."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from uuid import UUID

from controlplane.db import query
from controlplane.documents import withholding
from controlplane.documents.redaction import SHORTEST_HIDDEN, Redactor, names_in
from controlplane.store import known_secrets, rendered_secrets
from controlplane.store.installation import identity
from controlplane.store.models import Resource

# A chart may look up every Secret of a namespace, and Helm's records of releases are large.
MOST_REMEMBERED = 1000
LONGEST_REMEMBERED = 8192


def scope_of(*names: str) -> str:
    return withholding.scope(identity().digest(list(names)))


@dataclass(frozen=True)
class Recalled:
    sealed: frozenset[str]
    # Each value's reference.
    rendered: dict[str, str]


def recall(resource: Resource, redactor: Redactor) -> Recalled:
    """Teach the redactor every value that was ever sealed for the resource, and those that it rendered."""
    own = scope_of(resource.cluster.name, resource.group, resource.kind, resource.namespace, resource.name)
    sealed, rendered = known_secrets.in_scopes([own, rendered_secrets.scope_of(resource.uid)]).values()
    redactor.include([*sealed.sets, *rendered.sets])
    return Recalled(sealed.texts, {value: reference for reference, value in rendered.values.items()})


def remember(resource: Resource, values: Collection[str]) -> None:
    """Secret values that went into its objects. The cluster may quote one in other words than the sealed ones."""
    if not values:
        return
    known = recall(resource, Redactor())
    new = [one for one in values if one not in known.sealed and one not in known.rendered]
    new = sorted(one for one in new if SHORTEST_HIDDEN <= len(one) <= LONGEST_REMEMBERED)
    # The last are kept longest, so those that are in use go there.
    quotes = "\0".join(known.sealed) if new else ""
    rendered_secrets.store(resource, sorted(new, key=quotes.__contains__)[-MOST_REMEMBERED:])


def public_names(resource: Resource) -> Iterator[str]:
    """For `Redactor.spare`: what anyone who sees the resource can read."""
    yield from (resource.cluster.name, resource.kind, resource.namespace, resource.name)
    yield from names_in(resource.spec)


def secrets_of(resource: Resource, redactor: Redactor | None = None) -> Redactor:
    """A redactor for text about the resource."""
    redactor = redactor or Redactor()
    recall(resource, redactor)
    redactor.spare(public_names(resource))
    return redactor


def secrets_of_each(resources: Collection[UUID]) -> dict[UUID, Redactor]:
    """What `recall` teaches, for many at once. Any other key gives an empty redactor."""
    rows = query(
        """SELECT uid, cluster.name, "group", kind, namespace, resource.name FROM store_resource AS resource
           JOIN clusters_cluster AS cluster ON cluster.id = cluster_id WHERE uid = ANY(%(ids)s)""",
        {"ids": list(resources)},
    )
    owners = {scope: uid for uid, *names in rows for scope in (scope_of(*names), rendered_secrets.scope_of(uid))}
    redactors = defaultdict[UUID, Redactor](Redactor)
    for scope, known in known_secrets.in_scopes(owners).items():
        if known.segments:
            redactors[owners[scope]].include(known.sets)
    return redactors
