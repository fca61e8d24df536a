"""A Fleet's waves as a picture, and those that wait for a person's approval."""

from collections import Counter
from collections.abc import Iterator

from django.http import HttpRequest

from controlplane.dashboard.grouping import short_version
from controlplane.dashboard.offers import OpenDecisions, may_edit_fleets
from controlplane.dashboard.pages import visible_resources
from controlplane.documents.values import Object
from controlplane.fleets import registry
from controlplane.fleets.progress import Health
from controlplane.fleets.reporting import LEAVING
from controlplane.fleets.schema import GROUP, KIND, Phase
from controlplane.store import representation
from controlplane.store.models import Resource

# A wave with more clusters takes a whole row, and has smaller cells.
ROOMY = 8
# Of Fleets that await approval. The Overview wants only the first few, and a template may be large.
READ_AT_ONCE = 20
_WORST_FIRST = [
    Health.FAILED,
    Health.REFUSED,
    Health.UNAVAILABLE,
    Health.PROGRESSING,
    Health.PENDING,
    LEAVING,
    Health.READY,
]


def is_fleet(resource: Resource) -> bool:
    return (resource.group, resource.kind) == (GROUP, KIND)


def picture(request: HttpRequest, resource: Resource) -> Object:
    offers = OpenDecisions(request, resource)
    # The newest last, for a cluster that has two while one replaces the other.
    members = visible_resources(request).filter(owner=resource).order_by("created_at")
    rows = members.values_list("cluster__name", "pk", "status__source__revision")
    known = {cluster: {"uid": uid, "version": short_version(version)} for cluster, uid, version in rows}
    rules = {rule["name"]: rule for rule in resource.spec.get("waves", [])}
    headline = representation.summary(resource)
    waves = [
        _wave(wave, resource.generation, known, offers, headline) | {"rule": rules.get(wave["name"], {})}
        for wave in resource.status.get("waves", [])
    ]
    return {"waves": waves, "may_retry": offers.retry(), "undoable": offers.undo()}


def _wave(wave: Object, newest: int, known: Object, offers: OpenDecisions, headline: str) -> Object:
    """Why it has stopped is left out where the page's headline says so."""
    is_stopped = wave["phase"] in (Phase.HALTED, Phase.UNDONE)
    is_explained = is_stopped and wave.get("message", "").removeprefix("It ") in headline
    cells = [
        cell | known.get(cell["name"], {}) | {"is_behind": cell.get("generation") != newest}
        for cell in wave.get("clusters", [])
    ]
    counts = Counter(cell["state"] for cell in cells)
    noted = [
        cell for cell in cells if cell["state"] != Health.READY and (cell.get("message") or cell["state"] == LEAVING)
    ]
    noted.sort(key=lambda cell: _WORST_FIRST.index(cell["state"]))
    if is_explained:
        noted = [cell | {"message": ""} if cell.get("message", "") in headline else cell for cell in noted]
    is_undone = wave["phase"] == Phase.UNDONE and bool(cells)
    return wave | {
        "cells": cells,
        "is_large": len(cells) > ROOMY,
        "counts": [(state, counts[state]) for state in _WORST_FIRST if counts[state]],
        "noted": noted,
        "is_explained": is_explained,
        # Otherwise it only repeats what is noted.
        "has_own_message": is_stopped or bool(wave.get("heldBy")),
        "may_approve": offers.approval(wave),
        # The right is the same for each cluster, and asking for it takes a walk over all members.
        "may_skip": any(offers.skip(cell["name"]) for cell in noted[:2]),
        # The cluster that failed has gone back, so it is no longer noted.
        "may_skip_any": is_undone and offers.skip(cells[0]["name"]),
    }


def approvals(request: HttpRequest) -> Iterator[tuple[Resource, Object]]:
    """The waves that wait for an approval which this person may give."""
    waiting = visible_resources(request).filter(
        group=GROUP, kind=KIND, status__waves__contains=[{"phase": Phase.AWAITING_APPROVAL}]
    )
    if not may_edit_fleets(request):
        return
    uids = list(waiting.order_by("name").values_list("pk", flat=True))
    clusters = registry.clusters() if uids else {}
    for start in range(0, len(uids), READ_AT_ONCE):
        for resource in waiting.filter(pk__in=uids[start : start + READ_AT_ONCE]).order_by("name"):
            offers = OpenDecisions(request, resource, clusters)
            yield from ((resource, wave) for wave in resource.status["waves"] if offers.approval(wave))
