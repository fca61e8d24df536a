"""What is wrong, with one line for each application or cluster however many resources it concerns."""

from collections import Counter
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.core.paginator import Page, Paginator
from django.db.models import F, Q, QuerySet
from django.db.models.functions import Now
from django.http import HttpRequest
from django.utils import timezone

from controlplane.clusters.models import Cluster
from controlplane.dashboard.grouping import IS_FLEET, WORST_FIRST, Application, Member, applications_of, load_members
from controlplane.dashboard.pages import visible_resources
from controlplane.documents.values import timestamp
from controlplane.fleets.schema import Phase
from controlplane.store.annotations import PAUSED
from controlplane.store.models import PRUNE_NEEDS_CONFIRMATION, Resource, State

PATIENCE = timedelta(minutes=1)
SHOWN = 10
NAMED_CLUSTERS = 4
# When so many applications are in trouble in one cluster and nowhere else, the cluster is the news.
CROWD = 10
# A Fleet that waits as it was told to is not stuck, and a cluster or failing member has a line of its own.
_BIDING = [Phase.AWAITING_APPROVAL, Phase.SOAKING, Phase.PROGRESSING, "ClusterUnavailable", "ClusterSkipped"]
_STOPPED = {
    "RolloutHalted": "Its rollout has halted.",
    "RolloutUndone": "Its rollout was undone.",
    PRUNE_NEEDS_CONFIRMATION: "Deleting its members waits for confirmation.",
}


@dataclass(frozen=True)
class Line:
    application: Application
    # One with the worst state and the commonest reason, or the Fleet if only that is in trouble.
    example: Resource
    since: str
    places: list[tuple[str, Member]]
    unnamed: int
    other_causes: int
    # What its Fleet adds to that.
    rollout: str


@dataclass(frozen=True)
class Attention:
    applications: int
    crowded: list[tuple[Cluster, int, Line]]
    lines: list[Line]
    page: Page[Any]


def troubled(resources: QuerySet[Resource]) -> QuerySet[Resource]:
    """Slowness counts from when it was last Ready, since passes come all the time while it is stuck."""
    limit = Now() - PATIENCE
    is_unready = ~Q(status__conditions__0__status="True")
    is_late = Q(is_unready, status__conditions__0__lastTransitionTime__lt=timestamp(timezone.now() - PATIENCE))
    is_biding = Q(IS_FLEET, status__conditions__0__reason__in=_BIDING)
    is_unserved = Q(work__due_at__lt=limit) | Q(work__failures__gt=0)
    return resources.exclude(state__in=[State.READY, State.PAUSED]).filter(
        Q(state__in=[State.FAILING, State.STALLED, State.UNKNOWN])
        | Q(is_late & ~is_biding | is_unserved, state=State.RECONCILING)
        | Q(Q(deleted_at__lt=limit) | Q(annotations__has_key=PAUSED) | is_unserved, state=State.TERMINATING)
    )


def rolling_out(resources: QuerySet[Resource]) -> QuerySet[Resource]:
    return resources.filter(IS_FLEET, state=State.RECONCILING, status__updated__lt=F("status__clusters"))


def survey(request: HttpRequest, clusters: list[Cluster]) -> Attention:
    """Without what lies in a cluster that is down."""
    by_key = {cluster.pk: cluster for cluster in clusters}
    resources = troubled(visible_resources(request)).exclude(cluster__in=[one for one in clusters if one.is_down])
    found = applications_of(request, resources)
    found.sort(key=lambda one: (WORST_FIRST.index(one.state), -len(one.clusters), one.title, one.place))
    crowds: dict[int, list[Application]] = {}
    for one in found:
        if len(one.clusters) == 1 and len(clusters) > 1 and min(one.clusters) in by_key:
            crowds.setdefault(min(one.clusters), []).append(one)
    crowds = {key: some for key, some in crowds.items() if len(some) >= CROWD}
    folded = {one for some in crowds.values() for one in some}
    page = Paginator([one for one in found if one not in folded], SHOWN).get_page(request.GET.get("page"))
    lines = _lines([*page, *(some[0] for some in crowds.values())], resources, by_key)
    crowded = [(by_key[key], len(some), lines[some[0]]) for key, some in crowds.items() if some[0] in lines]
    return Attention(len(found), crowded, [lines[one] for one in page if one in lines], page)


def _lines(
    applications: list[Application], resources: QuerySet[Resource], clusters: dict[int, Cluster]
) -> dict[Application, Line]:
    """Without any that has recovered since it was found."""
    load_members(applications, resources)
    examples = {one: _example(one.members) for one in applications if one.members}
    wanted = [*(member.uid for member in examples.values()), *(one.fleet for one in applications if one.fleet)]
    rows = {row.pk: row for row in resources.filter(pk__in=wanted).defer("spec", "memory")}
    lines = {}
    for one in applications:
        member, fleet = examples.get(one), rows.get(one.fleet) if one.fleet else None
        if example := rows.get(member.uid) if member else fleet:
            places = sorted((clusters[each.cluster].name, each) for each in one.members if each.cluster in clusters)
            since = min(
                (each.since for each in one.members), default=example.condition("Ready").get("lastTransitionTime", "")
            )
            others = sum(each.reason != member.reason for each in one.members) if member else 0
            rollout = _STOPPED.get(fleet.condition("Ready").get("reason", ""), "") if member and fleet else ""
            unnamed = max(0, len(places) - NAMED_CLUSTERS)
            lines[one] = Line(one, example, since, places[:NAMED_CLUSTERS], unnamed, others, rollout)
    return lines


def _example(members: list[Member]) -> Member:
    reasons = Counter(member.reason for member in members)
    return min(members, key=lambda member: (WORST_FIRST.index(member.state), -reasons[member.reason]))
