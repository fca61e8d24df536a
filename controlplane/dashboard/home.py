"""The overview: what is wrong, and what changed lately."""

from collections import Counter
from datetime import timedelta
from itertools import islice

from django.db.models import Count, Exists, OuterRef, Q
from django.db.models.functions import TruncHour
from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from controlplane.clusters.models import Cluster
from controlplane.dashboard import attention, waves
from controlplane.dashboard.grouping import IS_FLEET
from controlplane.dashboard.history import visible_records
from controlplane.dashboard.pages import access_of, page, visible_resources
from controlplane.documents.values import Object
from controlplane.engine.models import Run
from controlplane.engine.reconcile.results import Outcome
from controlplane.fleets.schema import KIND
from controlplane.history import entries
from controlplane.monitoring import heartbeats
from controlplane.store.models import Operation, Resource, State

SHOWN = 10
ROLLOUTS, CHANGES = 3, 8
HOURS = 24


def show(request: HttpRequest) -> HttpResponse:
    access, resources = access_of(request), visible_resources(request)
    clusters = list(access.clusters())
    states, held, failing = Counter[str](), Counter[int](), Counter[int]()
    for cluster, state, count in resources.values_list("cluster", "state").annotate(Count("pk")):
        states[state] += count
        held[cluster] += count
        failing[cluster] += count * (state in (State.STALLED, State.FAILING))
    approvals = list(islice(waves.approvals(request), SHOWN + 1))
    rollouts = attention.rolling_out(resources)
    noted = [one for one in clusters if one.is_down or one.paused or one.warning]
    return page(
        request,
        "home",
        "Overview",
        warnings=heartbeats.warnings() if access.scopes else [],
        has_grants=bool(access.scopes),
        clusters=[(one, _state_of(one), held[one.pk], failing[one.pk]) for one in clusters],
        noted_clusters=[(one, held[one.pk]) for one in sorted(noted, key=lambda one: not one.is_down)],
        is_empty=not states,
        states=[(state, states[state]) for state in State.values],
        approvals=approvals[:SHOWN],
        has_more_approvals=len(approvals) > SHOWN,
        attention=attention.survey(request, clusters),
        rollouts=rollouts.defer("spec", "memory").order_by("name")[:ROLLOUTS],
        more_rollouts=rollouts.count() - ROLLOUTS,
        entries=entries.timeline({"revision": visible_records(request) & ~_passed_on(request)}, CHANGES)[0],
        chart=_chart(visible_records(request)),
    )


def _state_of(cluster: Cluster) -> str:
    return State.PAUSED if cluster.paused and not cluster.is_down else cluster.health


def _passed_on(request: HttpRequest) -> Q:
    """What a Fleet hands to each member is one change to whoever sees that Fleet."""
    members = Resource.objects.filter(owner__in=visible_resources(request).filter(IS_FLEET).values("pk"))
    is_handed = Q(channel=KIND.lower()) | Q(operation=Operation.RENDER)
    return is_handed & Q(Exists(members.filter(pk=OuterRef("resource_uid"))))


def _chart(visible: Q) -> Object:
    this_hour = timezone.now().replace(minute=0, second=0, microsecond=0)
    hours = [this_hour - timedelta(hours=ago) for ago in reversed(range(HOURS))]
    totals = (
        Run.objects.filter(visible, time__gte=hours[0])
        .values_list(TruncHour("time"))
        .annotate(
            passes=Count("pk"),
            failures=Count("pk", filter=Q(outcome__in=[Outcome.FAILED, Outcome.STALLED, Outcome.UNKNOWN])),
            drift=Count("pk", filter=Q(found_drift=True)),
        )
    )
    by_hour = {hour: counts for hour, *counts in totals}
    most = max((counts[0] for counts in by_hour.values()), default=0)
    columns = []
    for hour in hours:
        counts = by_hour.get(hour, [0, 0, 0])
        # One failure among thousands of passes must still show.
        columns.append(
            {"hour": hour, "counts": counts, "heights": [count and max(3, 100 * count // most) for count in counts]}
        )
    return {"columns": columns, "most": most, "sums": [sum(c[part] for c in by_hour.values()) for part in range(3)]}
