"""A Fleet's waves as a picture, and the decisions that are open to whoever looks at it."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from django.http import HttpRequest

from controlplane.accounts.access import Scope
from controlplane.accounts.models import Role
from controlplane.clusters.models import FLEET
from controlplane.dashboard.pages import access_of, author_of, visible_resources
from controlplane.documents.values import Object
from controlplane.fleets.decisions import Fleet
from controlplane.fleets.progress import Health
from controlplane.fleets.reporting import LEAVING
from controlplane.fleets.schema import GROUP, KIND, Phase
from controlplane.kinds.signals import Stall
from controlplane.store.errors import Refusal
from controlplane.store.models import Operation, Resource

# A wave with more clusters takes a whole row, and has smaller cells.
ROOMY = 8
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


class _OpenDecisions:
    """Each asks the very check that the decision makes. One that awaits its pass is not offered again."""

    def __init__(self, request: HttpRequest, resource: Resource) -> None:
        self._author = author_of(request)
        self._fleet = _to_decide_on(request, resource)

    def approval(self, wave: Object) -> bool:
        details = {"wave": wave["name"], "generation": wave.get("generation")}
        is_awaited = wave["phase"] == Phase.AWAITING_APPROVAL
        return is_awaited and self._is_open(Operation.APPROVE, details, Fleet.check_approval)

    def retry(self) -> bool:
        return self._is_open(Operation.RETRY, {}, Fleet.check_retry)

    def skip(self, cluster: str) -> bool:
        return self._is_open(Operation.SKIP, {"cluster": cluster}, Fleet.check_skip)

    def undo(self) -> int | None:
        """The generation that it would undo."""
        newest = self._fleet.undoable() if self._fleet else None
        return newest if self._is_open(Operation.UNDO, {"generation": newest}, Fleet.check_undo) else None

    def _is_open(self, operation: Operation, details: Object, check: Callable[..., Any]) -> bool:
        if self._fleet is None:
            return False
        try:
            check(self._fleet, self._author, **details)
        except Refusal:
            return False
        return not self._fleet.made_already(operation, details)


def _may_edit_fleets(request: HttpRequest) -> bool:
    return access_of(request).allows(Scope(Role.EDIT, FLEET, "", KIND))


def _to_decide_on(request: HttpRequest, resource: Resource) -> Fleet | None:
    try:
        return Fleet(resource) if _may_edit_fleets(request) else None
    except Stall:
        return None


def picture(request: HttpRequest, resource: Resource) -> Object:
    offers = _OpenDecisions(request, resource)
    # The newest last, for a cluster that has two while one replaces the other.
    members = visible_resources(request).filter(owner=resource).order_by("created_at")
    uids = dict(members.values_list("cluster__name", "pk"))
    rules = {rule["name"]: rule for rule in resource.spec.get("waves", [])}
    waves = [
        _wave(wave, resource.generation, uids, offers) | {"rule": rules.get(wave["name"], {})}
        for wave in resource.status.get("waves", [])
    ]
    return {"waves": waves, "may_retry": offers.retry(), "undoable": offers.undo()}


def _wave(wave: Object, newest: int, uids: Object, offers: _OpenDecisions) -> Object:
    cells = [
        cell | {"uid": uids.get(cell["name"]), "is_behind": cell.get("generation") != newest}
        for cell in wave.get("clusters", [])
    ]
    counts = Counter(cell["state"] for cell in cells)
    noted = [
        cell for cell in cells if cell["state"] != Health.READY and (cell.get("message") or cell["state"] == LEAVING)
    ]
    noted.sort(key=lambda cell: _WORST_FIRST.index(cell["state"]))
    is_undone = wave["phase"] == Phase.UNDONE and bool(cells)
    return wave | {
        "cells": cells,
        "is_large": len(cells) > ROOMY,
        "counts": [(state, counts[state]) for state in _WORST_FIRST if counts[state]],
        "noted": noted,
        # Otherwise it only repeats what is noted.
        "has_own_message": wave["phase"] in (Phase.HALTED, Phase.UNDONE) or " is held by " in wave.get("message", ""),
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
    if not _may_edit_fleets(request):
        return
    for uid in waiting.order_by("name").values_list("pk", flat=True):
        # One at a time, since the caller wants only the first few, and a template may be large.
        if resource := waiting.filter(pk=uid).first():
            offers = _OpenDecisions(request, resource)
            yield from ((resource, wave) for wave in resource.status["waves"] if offers.approval(wave))
