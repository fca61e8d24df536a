"""The searchable history over everything, and the comparison of two revisions."""

from collections.abc import Mapping
from uuid import UUID

from django.db.models import Q
from django.http import HttpRequest, HttpResponse

from controlplane.dashboard.excerpts import excerpt
from controlplane.dashboard.pages import (
    access_of,
    keeper_of,
    last_revision_or_404,
    page,
    revisions_of,
    visible_resources,
)
from controlplane.documents.values import Object
from controlplane.history import entries, filters
from controlplane.store.errors import NotFound
from controlplane.store.revisions import diff_between

PAGE = 40
_SEARCHED = {"revision": ["author", "token", "operation"], "run": ["outcome", "log_id"], "event": ["reason"]}


def timeline(request: HttpRequest, about: Mapping[str, Q]) -> Object:
    chosen, visible = request.GET.get("entry"), access_of(request).records()
    wanted = {name: matches & visible for name, matches in about.items() if chosen in (None, "", name)}
    found, older = entries.timeline(filters.narrowed(wanted, request.GET), PAGE, request.GET.get("older", ""))
    return {"entries": found, "older": older}


def show(request: HttpRequest) -> HttpResponse:
    exact = Q(*((field, value) for field in ("cluster", "namespace") if (value := request.GET.get(field, "").strip())))

    def matching(own_fields: list[str]) -> Q:
        fields, words = (
            ["name", "namespace", "kind", "message", *own_fields],
            request.GET.get("q", "").replace("/", " ").split()[:5],
        )
        return Q(exact, *(Q(*((f"{field}__icontains", word) for field in fields), _connector=Q.OR) for word in words))

    found = timeline(request, {name: matching(fields) for name, fields in _SEARCHED.items()})
    return page(request, "history", "History", clusters=access_of(request).clusters(), **found)


def compare(request: HttpRequest, uid: UUID) -> HttpResponse:
    last, revisions = last_revision_or_404(request, uid), revisions_of(request, uid)
    defaults = {"from": max(1, last.number - 1), "to": last.number}
    numbers = [int(text) if (text := request.GET.get(end, "")[:18]).isdecimal() else n for end, n in defaults.items()]
    before, after = (revisions.filter(number=number).first() for number in numbers)
    if not (before and after):
        raise NotFound(f"{last.subject} has the revisions 1 to {last.number}.")
    is_erased = bool(before.erased_at or after.erased_at)
    may_return = before.number != last.number and not before.erased_at
    resource = visible_resources(request).filter(pk=uid).defer("spec", "memory", "status").first()
    return page(
        request,
        "compare",
        f"Revisions of {last.subject}",
        last=last,
        sides=[("from", before, excerpt(before.content)), ("to", after, excerpt(after.content))],
        before=before,
        is_erased=is_erased,
        diff=[] if is_erased else diff_between(before.content, after.content),
        revisions=revisions.defer("content", "diff", "message")[:500],
        can_roll_back=may_return and resource and not keeper_of(resource),
    )
