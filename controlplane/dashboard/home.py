"""The overview: what is wrong, and what changed lately."""

from datetime import timedelta
from itertools import islice

from django.db.models import Count, Q
from django.db.models.functions import Now, TruncHour
from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from controlplane.dashboard import waves
from controlplane.dashboard.pages import access_of, page, visible_resources
from controlplane.documents.values import Object
from controlplane.engine.models import Run
from controlplane.engine.reconcile.results import Outcome
from controlplane.fleets.schema import KIND, Phase
from controlplane.history import entries
from controlplane.monitoring import heartbeats
from controlplane.store.models import State

SHOWN = 10
HOURS = 24
_TROUBLE = Q(state__in=[State.FAILING, State.STALLED, State.UNKNOWN]) | Q(
    Q(work__passed_at__lt=Now() - timedelta(minutes=1)) | Q(work__failures__gt=0),
    state__in=[State.RECONCILING, State.TERMINATING],
)
# A rollout that waits as it was told to is not stuck.
_BIDING = Q(
    kind=KIND, state=State.RECONCILING, status__conditions__0__reason__in=[Phase.AWAITING_APPROVAL, Phase.SOAKING]
)


def show(request: HttpRequest) -> HttpResponse:
    access, resources = access_of(request), visible_resources(request)
    counts = list(resources.values_list("cluster", "state").annotate(Count("pk")))
    clusters = list(access.clusters())
    troubled = resources.filter(_TROUBLE).exclude(_BIDING)
    approvals = list(islice(waves.approvals(request), SHOWN + 1))
    return page(
        request,
        "home",
        "Overview",
        warnings=heartbeats.warnings() if access.scopes else [],
        has_grants=bool(access.scopes),
        clusters=[(cluster, sum(n for key, _, n in counts if key == cluster.pk)) for cluster in clusters],
        is_empty=not counts,
        states=[(state, sum(n for _, name, n in counts if name == state)) for state in State.values],
        approvals=approvals[:SHOWN],
        has_more_approvals=len(approvals) > SHOWN,
        troubled=troubled.defer("spec", "memory").order_by("-resource_version")[:SHOWN],
        more_trouble=troubled.count() - SHOWN,
        entries=entries.timeline({"revision": access.records()}, SHOWN)[0],
        chart=_chart(access.records()),
    )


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
