"""Resources as the applications that people know: a Fleet's members, or namesakes in any number of clusters."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import urlencode
from uuid import UUID

from django.contrib.postgres.aggregates import ArrayAgg
from django.db.models import Q, QuerySet
from django.db.models.fields.json import KT
from django.http import HttpRequest
from django.urls import reverse

from controlplane.dashboard.pages import visible_resources
from controlplane.fleets.schema import GROUP, KIND
from controlplane.store.models import Resource, State

IS_FLEET = Q(group=GROUP, kind=KIND)
VERSION = KT("origin__shown__revision")
WORST_FIRST: list[str] = [
    State.STALLED,
    State.FAILING,
    State.UNKNOWN,
    State.TERMINATING,
    State.RECONCILING,
    State.PAUSED,
    State.READY,
]
_COMMIT = re.compile(r"\b([0-9a-f]{7})[0-9a-f]{33,57}\b")

# Kind, namespace and name.
Name = tuple[str, str, str]


class Member(NamedTuple):
    uid: UUID
    cluster: int
    state: str
    version: str
    # Of its condition Ready.
    reason: str
    since: str


@dataclass(eq=False)
class Application:
    fleet: UUID | None = None
    # Empty unless the viewer may see the Fleet.
    fleet_name: str = ""
    names: set[Name] = field(default_factory=set)
    clusters: set[int] = field(default_factory=set)
    states: set[str] = field(default_factory=set)
    # Empty until `load_members`.
    members: list[Member] = field(default_factory=list)

    @property
    def key(self) -> str:
        """For a row's id, by which a refresh knows it again."""
        return "/".join([self.fleet_name] if self.fleet_name else min(self.names))

    @property
    def title(self) -> str:
        return self.fleet_name or min(self.names)[2]

    @property
    def place(self) -> str:
        if not self.names:
            return KIND
        kind, namespace, _ = min(self.names)
        is_shared = namespace and all(name[1] == namespace for name in self.names)
        return f"{KIND} · " * bool(self.fleet) + (f"{kind} in {namespace}" if is_shared else kind)

    @property
    def state(self) -> str:
        return min(self.states, key=WORST_FIRST.index)

    @property
    def counts(self) -> list[tuple[str, int]]:
        counts = Counter(member.state for member in self.members)
        return [(state, counts[state]) for state in WORST_FIRST if counts[state]]

    @property
    def address(self) -> str:
        if self.fleet_name or len(self.members) == 1:
            return reverse("admin:resource", args=[self.fleet if self.fleet_name else self.members[0].uid])
        kind, namespace, name = min(self.names)
        return f"{reverse('admin:resources')}?{urlencode({'kind': kind, 'namespace': namespace, 'q': name})}"


def short_version(revision: str | None) -> str:
    return _COMMIT.sub(r"\1", revision or "")


def applications_of(request: HttpRequest, resources: QuerySet[Resource]) -> list[Application]:
    """A Fleet's members take in their namesakes. A Fleet that is among the resources adds only its state."""
    fleets = set(Resource.objects.filter(IS_FLEET).values_list("pk", flat=True))
    named = dict(visible_resources(request).filter(IS_FLEET).values_list("pk", "name"))
    keys = {name: uid for uid, name in named.items()}
    groups = resources.values_list("owner", "kind", "namespace", "name", "state").annotate(keys=ArrayAgg("cluster_id"))
    by_fleet: dict[UUID, Application] = {}
    by_name: dict[Name, Application] = {}
    # Members first, so that their namesakes can join them.
    for owner, kind, namespace, name, state, clusters in sorted(
        groups, key=lambda one: (one[0] not in fleets, str(one[0]))
    ):
        key = kind, namespace, name
        if fleet := keys.get(name) if kind == KIND else owner if owner in fleets else None:
            application = by_fleet.setdefault(fleet, Application(fleet, named.get(fleet, "")))
        else:
            application = by_name.get(key) or Application()
        application.states.add(state)
        if not (kind == KIND and fleet):
            by_name.setdefault(key, application)
            application.names.add(key)
            application.clusters.update(clusters)
    return [*by_fleet.values(), *(one for one in by_name.values() if not one.fleet)]


def load_members(applications: list[Application], resources: QuerySet[Resource]) -> None:
    by_fleet = {one.fleet: one for one in applications if one.fleet}
    by_name = {name: one for one in applications for name in one.names}
    fleets = set(Resource.objects.filter(IS_FLEET).values_list("pk", flat=True))
    ready = (KT(f"status__conditions__0__{key}") for key in ("reason", "lastTransitionTime"))
    rows = resources.filter(name__in={name for *_, name in by_name}).order_by("cluster_id", "created_at")
    for uid, owner, kind, namespace, name, cluster, state, version, reason, since in rows.values_list(
        "pk", "owner", "kind", "namespace", "name", "cluster", "state", VERSION, *ready
    ):
        if application := by_fleet.get(owner) if owner in fleets else by_name.get((kind, namespace, name)):
            application.members.append(Member(uid, cluster, state, short_version(version), reason or "", since or ""))
