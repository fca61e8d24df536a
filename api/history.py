"""Revisions, runs, events and children of one resource, and the timeline over everything. Newest first."""

from collections.abc import Callable, Sequence
from typing import Any

from django.db.models import Q, Value
from rest_framework.request import Request
from rest_framework.response import Response

from api import paging
from api.base import View
from controlplane.documents.values import Object
from controlplane.engine import history
from controlplane.engine.models import Event, Run
from controlplane.store import revisions
from controlplane.store.annotations import parse_time
from controlplane.store.errors import BadRequest
from controlplane.store.models import Revision

DEFAULT_PAGE = 200
_ORDER = ("time", "entry", "id")
_SUBJECT_FILTERS = ("cluster", "group", "kind", "namespace", "name")
_SOURCES: dict[str, tuple[Any, Callable[[Sequence[Any]], list[Object]]]] = {
    "revision": (Revision, history.revision_documents),
    "run": (Run, history.run_documents),
    "event": (Event, history.event_documents),
}


class _Timeline(View):
    read_parameters: tuple[str, ...] = ("limit", "continue")

    def page(self, entries: Sequence[str], about: Q) -> Response:
        limit = paging.page_size(self.parameter("limit"), DEFAULT_PAGE)
        about &= self._older()
        keyed: list[tuple[tuple[Any, ...], Object]] = []
        for entry in entries:
            model, to_documents = _SOURCES[entry]
            rows = list(model.objects.annotate(entry=Value(entry)).filter(about).order_by("-time", "-id")[: limit + 1])
            keyed += [
                ((row.time, entry, row.pk), {"entry": entry} | item)
                for row, item in zip(rows, to_documents(rows), strict=True)
            ]
        keyed.sort(key=lambda pair: pair[0], reverse=True)
        metadata = {"continue": paging.token_for(keyed[limit - 1][0])} if len(keyed) > limit else {}
        return Response({"metadata": metadata, "items": [item for _, item in keyed[:limit]]})

    def _older(self) -> Q:
        if not (token := self.parameter("continue")):
            return Q()
        time, entry, number = paging.key_in(token, len(_ORDER))
        try:
            return paging.beyond(_ORDER, [parse_time(time), entry, int(number)], "lt")
        except ValueError:
            raise paging.bad_token() from None


class ResourceHistory(_Timeline):
    entry = ""

    def get(self, request: Request, **route: str) -> Response:
        uid = revisions.of_latest_namesake(self.target()).values_list("resource_uid", flat=True)[0]
        return self.page([self.entry], Q(resource_uid=uid))


class Children(View):
    def get(self, request: Request, **route: str) -> Response:
        return Response({"items": history.child_documents(self.target().get())})


class Everything(_Timeline):
    read_parameters = ("limit", "continue", "entry", *_SUBJECT_FILTERS)

    def get(self, request: Request) -> Response:
        entry = self.parameter("entry")
        if entry and entry not in _SOURCES:
            raise BadRequest(f"entry must be one of {', '.join(_SOURCES)}.")
        about = Q(*((field, self.parameter(field)) for field in _SUBJECT_FILTERS if self.parameter(field)))
        return self.page([entry] if entry else list(_SOURCES), about)
