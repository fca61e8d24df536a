"""The searchable history over everything, and the comparison of two revisions."""

from collections.abc import Mapping
from uuid import UUID

from django.db.models import Q
from django.http import HttpRequest, HttpResponse

from controlplane.dashboard.excerpts import excerpt
from controlplane.dashboard.offers import Offers
from controlplane.dashboard.pages import (
    access_of,
    last_revision_or_404,
    page,
    revisions_of,
    visible_resources,
)
from controlplane.documents.values import Object
from controlplane.history import entries, filters, search
from controlplane.kinds.registry import installed
from controlplane.store.errors import BadRequest, NotFound
from controlplane.store.models import Revision
from controlplane.store.revisions import diff_between, namesakes_of

PAGE = 40
# One for each object, and its run lists them all.
_REPEATS_A_RUN = Q(reason__startswith="Creating-")


def visible_records(request: HttpRequest) -> Q:
    return access_of(request).records() & ~Q(kind__in=installed().internal_kinds())


def lives_of(last: Revision) -> list[UUID]:
    """Every resource that has had its name, the latest first. A token or a grant has only its own record."""
    firsts = namesakes_of(last).filter(number=1).order_by("-pk").values_list("resource_uid", flat=True)
    return list(firsts) if last.group else [last.resource_uid]


def timeline(request: HttpRequest, about: Mapping[str, Q]) -> Object:
    chosen, visible = request.GET.get("entry"), access_of(request).records()
    wanted = {name: matches & visible for name, matches in about.items() if chosen in (None, "", name)}
    if not (chosen or request.GET.get("q")):
        wanted["event"] &= ~_REPEATS_A_RUN
    try:
        found, older = entries.timeline(filters.narrowed(wanted, request.GET), PAGE, request.GET.get("older", ""))
    except BadRequest as refusal:
        return {"entries": [], "timeline_problem": str(refusal), "status": refusal.code}
    return {"entries": found, "older": older}


def show(request: HttpRequest) -> HttpResponse:
    exact = Q(*((field, value) for field in ("cluster", "namespace") if (value := request.GET.get(field, "").strip())))
    words = search.mentioning(request.GET.get("q", ""))
    found = timeline(request, {name: visible_records(request) & exact & matches for name, matches in words.items()})
    is_filtered = any(request.GET.values())
    return page(request, "history", "History", clusters=access_of(request).clusters(), is_filtered=is_filtered, **found)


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
        can_roll_back=may_return and resource and Offers(request, [resource]).previews(resource, "rollback"),
    )
