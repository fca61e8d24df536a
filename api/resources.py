"""List, create, get, replace, patch and delete."""

import secrets
from typing import Any, Literal

from django.http import HttpResponseBase
from rest_framework.request import Request
from rest_framework.response import Response

from api import lists, patches, streams
from api.base import View
from api.presentation import Presentation
from api.watching import WatchStream
from controlplane.documents.reading import read_object
from controlplane.documents.values import Object
from controlplane.kinds.embedded import LAST_APPLIED
from controlplane.kinds.schema import Model
from controlplane.store import feed, vault
from controlplane.store.errors import BadRequest
from controlplane.store.filters import Selection
from controlplane.store.models import Resource
from controlplane.store.paging import Pager
from controlplane.store.preconditions import Preconditions
from controlplane.store.representation import document
from controlplane.store.targets import Target
from controlplane.store.writes import Saved

_LIST_ORDER = {"cluster__name": str, "namespace": str, "name": str}
_CANNOT_COMPARE = "kubectl says configured because it cannot compare secret values."


def answer_for(saved: Saved) -> Response:
    """Call it after the commit, which gives the resource its version."""
    return Response(document(saved.resource), status=201 if saved.result == "created" else 200)


class Collection(View):
    read_parameters = (
        *("labelSelector", "fieldSelector", "state", "limit", "continue", "includeObject"),
        *streams.PARAMETERS,
    )
    bodies = {"post": "resource"}

    def get(self, request: Request, **route: str) -> HttpResponseBase:
        """List or watch."""
        kind, clusters = self.kind(), self.clusters()
        selection = Selection(
            self.parameter("labelSelector"), self.parameter("fieldSelector"), states=self.parameter("state")
        )
        presentation = Presentation(self, kind)
        rows = Resource.objects.filter(
            self.author.access.resources(), selection.as_filter(), group=kind.group, kind=kind.name
        )
        rows = rows.filter(cluster__name__in=clusters) if clusters else rows
        rows = rows.filter(namespace=route["namespace"]) if "namespace" in route else rows
        pager = Pager(rows.select_related("cluster"), _LIST_ORDER, presentation.unused_fields, presentation.used_parts)
        if self.flag("watch"):
            return WatchStream(self, kind, selection, presentation, pager).respond()
        return lists.answer(self, pager, presentation.many, feed.latest_version)

    def post(self, request: Request, **route: str) -> Response:
        """Create."""
        place, sent = self.target(name=""), _with_generated_name(read_object(self.body()))
        target = self.target(Target.named_by(sent, place.cluster).name)
        with self.changes() as batch:
            saved = batch.create(target, sent)
        return answer_for(saved)


def _is_apply_of_secrets(request: Request, resource: Resource) -> bool:
    """kubectl says "unchanged" only if what it read equals its file, which would take the secrets in the clear."""
    is_apply = request.query_params.get("fieldManager") == "kubectl-client-side-apply"
    return is_apply and bool(vault.REFERENCE.search(resource.annotations.get(LAST_APPLIED, "")))


def _with_generated_name(sent: Object) -> Object:
    metadata = sent.get("metadata")
    if isinstance(metadata, dict) and isinstance(prefix := metadata.pop("generateName", None), str):
        metadata["name"] = metadata.get("name") or prefix + secrets.token_hex(3)
    return sent


class DeletePreconditions(Model):
    uid: str | None = None
    resource_version: str | None = None


class DeleteOptions(Model):
    api_version: str = ""
    kind: str = ""
    dry_run: list[Literal["All"]] = []
    preconditions: DeletePreconditions = DeletePreconditions()
    propagation_policy: Literal["Background", "Foreground", "Orphan"] = "Background"
    grace_period_seconds: Any = None


class Item(View):
    read_parameters = ("includeObject",)
    bodies = {"put": "resource", "patch": "patch", "delete": DeleteOptions}

    def get(self, request: Request, **route: str) -> Response:
        """Read."""
        presentation, target = Presentation(self, self.kind()), self.target()
        return Response(presentation.one(target.get(presentation.used_parts)))

    def put(self, request: Request, **route: str) -> Response:
        """Replace. A stale resourceVersion gives 409."""
        target, sent = self.target(), read_object(self.body())
        with self.changes() as batch:
            saved = batch.replace(target, sent)
        return answer_for(saved)

    def patch(self, request: Request, **route: str) -> Response:
        """Patch, or apply a whole document."""
        target, change = self.target(), patches.read(request.content_type, self.body())
        with self.changes() as batch:
            saved = change(batch, target)
        answer = answer_for(saved)
        if saved.result == "unchanged" and not self.is_dry_run and _is_apply_of_secrets(request, saved.resource):
            answer["Warning"] = f'299 - "{saved.resource} is unchanged. {_CANNOT_COMPARE}"'
        return answer

    def delete(self, request: Request, **route: str) -> Response:
        """Delete. The resource stays, terminating, until its children are gone."""
        target, options = self.target(), self.options_body(DeleteOptions)
        if options.propagation_policy == "Orphan":
            raise BadRequest("To leave the children in the cluster, POST to the resource's /abandon.")
        expected = Preconditions(options.preconditions.uid, options.preconditions.resource_version)
        with self.changes(dry_run=bool(options.dry_run)) as batch:
            resource = batch.delete(target, expected)
        return Response(document(resource))
