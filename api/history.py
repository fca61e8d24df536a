"""Revisions, runs, events and children of one resource, and the timeline over everything. Newest first."""

from collections.abc import Sequence
from uuid import UUID

from django.db.models import Q
from pydantic import Field
from rest_framework.request import Request
from rest_framework.response import Response

from api.base import View
from controlplane.administration import erasure
from controlplane.history import entries, filters
from controlplane.store import paging, revisions
from controlplane.store.errors import BadRequest

DEFAULT_PAGE = 200
_SUBJECT_FILTERS = ("cluster", "group", "kind", "namespace", "name")


class _Timeline(View):
    read_parameters: tuple[str, ...] = ("limit", "continue", *filters.PARAMETERS)

    def page(self, sources: Sequence[str], about: Q) -> Response:
        limit = paging.page_size(self.number("limit"), DEFAULT_PAGE)
        visible = filters.narrowed(
            dict.fromkeys(sources, about & self.author.access.records()), self.request.query_params
        )
        found, token = entries.timeline(visible, limit, self.parameter("continue"), with_content=True)
        metadata = {"continue": token} if token else {}
        return Response({"metadata": metadata, "items": list(map(entries.entry_document, found))})


class _OfOneResource(_Timeline):
    def entries(self, entry: str) -> Response:
        uid = revisions.of_latest_namesake(self.target()).values_list("resource_uid", flat=True)[0]
        return self.page([entry], Q(resource_uid=uid))


class Revisions(_OfOneResource):
    def get(self, request: Request, **route: str) -> Response:
        """Every accepted change, with its diff. It still answers after deletion."""
        return self.entries("revision")


class Runs(_OfOneResource):
    def get(self, request: Request, **route: str) -> Response:
        """The passes that did or found something."""
        return self.entries("run")


class Events(_OfOneResource):
    def get(self, request: Request, **route: str) -> Response:
        """Events, with repeats folded into a count."""
        return self.entries("event")


class Children(View):
    def get(self, request: Request, **route: str) -> Response:
        """What the resource owns, with health and drift."""
        return Response({"items": entries.child_documents(self.target().get())})


class EraseOptions(erasure.ErasureSpec):
    uid: str | None = Field(None, pattern=r"^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$")
    """For the revisions of an earlier resource of this name."""


class Erase(View):
    bodies = {"post": EraseOptions}

    def post(self, request: Request, **route: str) -> Response:
        """Erase revisions' content for good, and the runs and events since. For superusers."""
        target, options = self.target(), self.options_body(EraseOptions)
        subject = revisions.of_latest_namesake(target, UUID(options.uid) if options.uid else None).defer("content")[0]
        with self.changes() as batch:
            erased = erasure.erase(batch, subject, options)
        return Response({"items": erased.items, "notes": erased.notes})


class Everything(_Timeline):
    read_parameters = (*_Timeline.read_parameters, "entry", *_SUBJECT_FILTERS)

    def get(self, request: Request) -> Response:
        """Revisions, runs and events of everything that you may view."""
        entry = self.parameter("entry")
        if entry and entry not in entries.SOURCES:
            raise BadRequest(f"entry must be one of {', '.join(entries.SOURCES)}.")
        about = Q(*((field, self.parameter(field)) for field in _SUBJECT_FILTERS if self.parameter(field)))
        return self.page([entry] if entry else list(entries.SOURCES), about)
