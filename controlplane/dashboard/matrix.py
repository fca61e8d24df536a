"""Applications by cluster: which version runs where, and how it is doing."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from uuid import UUID

from django.contrib.postgres.aggregates import ArrayAgg
from django.core.paginator import Paginator
from django.db.models import Q, QuerySet
from django.db.models.fields.json import KT
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils.html import escape
from django.utils.safestring import SafeString, mark_safe

from controlplane.clusters.models import FLEET, Cluster
from controlplane.dashboard.pages import access_of, page, visible_resources
from controlplane.dashboard.templatetags.dashboard import sign, tone
from controlplane.fleets.schema import GROUP, KIND
from controlplane.kinds.registry import installed
from controlplane.store.errors import BadRequest
from controlplane.store.filters import Selection
from controlplane.store.models import Resource, State

ROWS = 30
COLUMNS = 50
_COMMIT = re.compile(r"\b([0-9a-f]{7})[0-9a-f]{33,57}\b")

# Kind, namespace and name.
Name = tuple[str, str, str]


@dataclass
class Application:
    """A Fleet's members with their namesakes, or just namesakes."""

    fleet: UUID | None = None
    # Empty unless the viewer may see the Fleet.
    fleet_name: str = ""
    names: set[Name] = field(default_factory=set)
    clusters: set[int] = field(default_factory=set)
    cells: list[SafeString] = field(default_factory=list)
    versions: set[str] = field(default_factory=set)
    unready: int = 0

    @property
    def title(self) -> str:
        return self.fleet_name or min(self.names)[2]

    @property
    def place(self) -> str:
        kind, namespace, _ = min(self.names)
        is_shared = namespace and all(name[1] == namespace for name in self.names)
        return f"{kind} in {namespace}" if is_shared else kind

    def matches(self, words: list[str]) -> bool:
        text = " ".join([self.fleet_name, *(part for name in self.names for part in name)]).lower()
        return all(word in text for word in words)


def show(request: HttpRequest) -> HttpResponse:
    access, problem = access_of(request), ""
    try:
        chosen = access.clusters().filter(Selection(request.GET.get("labels", "")).as_filter())
    except BadRequest as refusal:
        chosen, problem = Cluster.objects.none(), str(refusal)
    clusters = dict(chosen.values_list("pk", "name"))
    internal = [provider.parent.name for provider in installed().all() if provider.parent.internal]
    resources = Resource.objects.filter(access.resources()).exclude(kind__in=internal).exclude(cluster__name=FLEET)
    words = request.GET.get("q", "").lower().replace("/", " ").split()[:5]
    found = [
        one for one in _applications(request, resources) if not one.clusters.isdisjoint(clusters) and one.matches(words)
    ]
    used = set[int]().union(*(one.clusters for one in found))
    rows = Paginator(sorted(found, key=lambda one: (one.title, min(one.names))), ROWS).get_page(request.GET.get("page"))
    columns = Paginator([pair for pair in clusters.items() if pair[0] in used], COLUMNS).get_page(
        request.GET.get("columns")
    )
    _fill(list(rows), [key for key, _ in columns], clusters, resources)
    is_filtered = bool(words or request.GET.get("labels"))
    return page(request, "matrix", "Applications", rows=rows, columns=columns, problem=problem, is_filtered=is_filtered)


def _applications(request: HttpRequest, resources: QuerySet[Resource]) -> list[Application]:
    fleets = set(Resource.objects.filter(group=GROUP, kind=KIND).values_list("pk", flat=True))
    named = dict(visible_resources(request).filter(group=GROUP, kind=KIND).values_list("pk", "name"))
    groups = resources.values_list("owner", "kind", "namespace", "name").annotate(clusters=ArrayAgg("cluster_id"))
    by_fleet: dict[UUID, Application] = {}
    by_name: dict[Name, Application] = {}
    # Members first, so that their namesakes can join them.
    for owner, kind, namespace, name, clusters in sorted(groups, key=lambda one: (one[0] not in fleets, str(one[0]))):
        key = kind, namespace, name
        if owner in fleets:
            application = by_fleet.setdefault(owner, Application(owner, named.get(owner, "")))
            by_name.setdefault(key, application)
        else:
            application = by_name.setdefault(key, Application())
        application.names.add(key)
        application.clusters.update(clusters)
    return [*by_fleet.values(), *(one for one in by_name.values() if not one.fleet and len(one.clusters) > 1)]


def _fill(rows: list[Application], columns: list[int], names: dict[int, str], resources: QuerySet[Resource]) -> None:
    by_fleet = {one.fleet: one for one in rows if one.fleet}
    by_name = {name: one for one in rows for name in one.names}
    generations = {
        (fleet, cell["name"]): f"gen {cell['generation']}"
        for fleet, waves in Resource.objects.filter(pk__in=by_fleet).values_list("pk", "status__waves")
        for wave in waves or []
        for cell in wave.get("clusters", [])
        if cell.get("generation")
    }
    is_of_fleet = Q(owner__in=Resource.objects.filter(group=GROUP, kind=KIND).values("pk"))
    wanted = resources.filter(
        Q(owner__in=by_fleet) | Q(name__in={name for *_, name in by_name}) & ~is_of_fleet, cluster__in=columns
    )
    fields = ("pk", "owner", "cluster", "state", KT("origin__shown__revision"), "kind", "namespace", "name")
    address, links = reverse("admin:resources"), defaultdict(list)
    for uid, owner, cluster, state, revision, kind, namespace, name in wanted.values_list(*fields):
        if application := by_fleet.get(owner) or by_name.get((kind, namespace, name)):
            version = _COMMIT.sub(r"\1", revision or "") or generations.get((owner, names[cluster]), "")
            application.versions.update(filter(None, [version]))
            application.unready += state != State.READY
            links[id(application), cluster].append(_link(f"{address}{uid}/", state, version))
    for application in rows:
        application.cells = [mark_safe("".join(links[id(application), cluster])) for cluster in columns]


def _link(address: str, state: str, version: str) -> str:
    """Made here, since a page has over a thousand."""
    quiet = ' class="cp-unseen"' if state == State.READY and version else ""
    words = f'<i aria-hidden="true">{sign(state)}</i> {escape(version)} <small{quiet}>{escape(state)}</small>'
    return f'<a class="cp-cell cp-{tone(state)}" href="{address}">{words}</a>'
