"""Applications by cluster: which version runs where, and how it is doing."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from string import ascii_lowercase
from uuid import UUID

from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils.html import escape
from django.utils.safestring import SafeString, mark_safe

from controlplane.clusters.models import Cluster
from controlplane.dashboard.grouping import VERSION, WORST_FIRST, Application, Member, applications_of, load_members
from controlplane.dashboard.pages import access_of, page, visible_resources
from controlplane.dashboard.templatetags.dashboard import sign, tone
from controlplane.history import search
from controlplane.store.errors import BadRequest
from controlplane.store.filters import Selection
from controlplane.store.models import Resource, State

ROWS = 30
COLUMNS = 50
# With more, a cell has no room for its version, and holds that version's letter.
ROOMY = 8

Generations = dict[tuple[UUID | None, str], str]


@dataclass(frozen=True)
class Row:
    application: Application
    # The commonest first, each with its letter and its number of clusters.
    versions: list[tuple[str, str, int]]
    cells: SafeString


def show(request: HttpRequest) -> HttpResponse:
    access, problem, state = access_of(request), "", request.GET.get("state", "")
    try:
        chosen = access.clusters().filter(Selection(request.GET.get("labels", "")).as_filter())
    except BadRequest as refusal:
        chosen, problem = Cluster.objects.none(), str(refusal)
    clusters = dict(chosen.values_list("pk", "name"))
    resources = visible_resources(request).filter(cluster__in=clusters)
    matching = _matching(applications_of(request, resources), request.GET.get("q", ""), resources)
    counts = Counter(state for one in matching for state in one.states)
    found = sorted(
        (one for one in matching if not state or state in one.states), key=lambda one: (one.title, one.place)
    )
    shown = Paginator(found, ROWS).get_page(request.GET.get("page"))
    load_members(list(shown), resources)
    used = set[int]().union(*(one.clusters for one in shown))
    columns = Paginator([pair for pair in clusters.items() if pair[0] in used], COLUMNS).get_page(
        request.GET.get("columns")
    )
    generations = _generations(list(shown))
    return page(
        request,
        "matrix",
        "Applications",
        shown=shown,
        rows=[_row(one, list(columns), clusters, generations) for one in shown],
        columns=columns,
        is_dense=len(columns) > ROOMY,
        total=len(matching),
        states=[(one, counts[one]) for one in WORST_FIRST if one == state or (counts[one] and one != State.READY)],
        problem=problem,
        is_filtered=any(request.GET.get(name) for name in ("q", "labels", "state")),
    )


def _matching(applications: list[Application], text: str, resources: QuerySet[Resource]) -> list[Application]:
    if not (words := search.words_in(text.lower())):
        return applications
    versions = defaultdict(list)
    for kind, namespace, name, version in resources.values_list("kind", "namespace", "name", VERSION).distinct():
        versions[kind, namespace, name].append(version or "")
    kinds = {word: search.kinds_meant_by(word) for word in words}

    def matches(one: Application) -> bool:
        parts = [one.fleet_name, *(part for name in one.names for part in (*name, *versions[name]))]
        known, own_kinds = " ".join(parts).lower(), {name[0].lower() for name in one.names}
        return all(word in known or kinds[word] & own_kinds for word in words)

    return list(filter(matches, applications))


def _generations(applications: list[Application]) -> Generations:
    fleets = Resource.objects.filter(pk__in=[one.fleet for one in applications if one.fleet])
    return {
        (fleet, cell["name"]): f"gen {cell['generation']}"
        for fleet, waves in fleets.values_list("pk", "status__waves")
        for wave in waves or []
        for cell in wave.get("clusters", [])
        if cell.get("generation")
    }


def _row(application: Application, columns: list[tuple[int, str]], names: dict[int, str], known: Generations) -> Row:
    members = [
        one if one.version else one._replace(version=known.get((application.fleet, names[one.cluster]), ""))
        for one in application.members
    ]
    versions = Counter(one.version for one in members if one.version).most_common()
    letters = {version: ascii_lowercase[n - 1 : n] or "+" * bool(n) for n, (version, _) in enumerate(versions)}
    address, links = reverse("admin:resources"), defaultdict[int, str](str)
    for one in members:
        letter = letters.get(one.version, "") if len(columns) > ROOMY else None
        links[one.cluster] += _link(address, one, names[one.cluster], letter)
    cells = "".join(f"<td>{links[cluster]}</td>" for cluster, _ in columns)
    return Row(application, [(version, letters[version], count) for version, count in versions], mark_safe(cells))


def _link(address: str, member: Member, cluster: str, letter: str | None) -> str:
    """Made here, since a page has over a thousand. The arrow keys reach them, so that Tab need not."""
    state, version = member.state, escape(member.version)
    start = f'<a class="cp-cell cp-{tone(state)}" href="{address}{member.uid}/" tabindex="-1"'
    if letter is not None:
        label = f"{escape(cluster)}: {state} {version}".rstrip()
        return f'{start} title="{label}" aria-label="{label}">{sign(state)}{letter and f"<b>{letter}</b>"}</a>'
    quiet = ' class="cp-unseen"' if state == State.READY and version else ""
    return f'{start}><i aria-hidden="true">{sign(state)}</i> {version} <small{quiet}>{state}</small></a>'
