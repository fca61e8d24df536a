"""List, create, get, replace, patch, delete and apply."""

from typing import Any, Literal

from django.db.models import Max
from rest_framework.request import Request
from rest_framework.response import Response

from api import paging
from api.base import View
from controlplane.documents.reading import read_documents, read_object
from controlplane.documents.values import Object
from controlplane.engine.applying import apply_all
from controlplane.engine.plans import plan
from controlplane.kinds.schema import Model
from controlplane.store import filters
from controlplane.store.errors import BadRequest, UnsupportedMediaType
from controlplane.store.models import Resource
from controlplane.store.preconditions import Preconditions
from controlplane.store.raw_manifests import set_objects
from controlplane.store.representation import document
from controlplane.store.targets import Target

ALL_CLUSTERS = "-"
_LIST_ORDER = ("cluster__name", "namespace", "name")
_OTHER_PATCH_TYPES = ("json-patch", "strategic-merge-patch", "apply-patch")


class Collection(View):
    read_parameters = ("labelSelector", "fieldSelector", "limit", "continue", "resourceVersion")

    def get(self, request: Request, **route: str) -> Response:
        kind = self.kind()
        version = Resource.objects.aggregate(latest=Max("resource_version", default=0))["latest"]
        rows = Resource.objects.filter(group=kind.group, kind=kind.name).select_related("cluster")
        if route["cluster"] != ALL_CLUSTERS:
            rows = rows.filter(cluster=self.cluster())
        if "namespace" in route:
            rows = rows.filter(namespace=route["namespace"])
        rows = rows.filter(filters.by_labels(self.parameter("labelSelector")))
        rows = rows.filter(filters.by_fields(self.parameter("fieldSelector"))).order_by(*_LIST_ORDER)
        if token := self.parameter("continue"):
            rows = rows.filter(paging.beyond(_LIST_ORDER, paging.key_in(token, len(_LIST_ORDER)), "gt"))

        limit = paging.page_size(self.parameter("limit"), default=0)
        found = list(rows[: limit + 1] if limit else rows)
        metadata = {"resourceVersion": str(version)}
        if limit and len(found) > limit:
            found.pop()
            metadata["continue"] = paging.token_for([found[-1].cluster.name, found[-1].namespace, found[-1].name])
        items = [self._item(resource) for resource in found]
        return Response(
            {"apiVersion": kind.api_version, "kind": f"{kind.name}List", "metadata": metadata, "items": items}
        )

    def _item(self, resource: Resource) -> Object:
        item = document(resource)
        if self.kwargs["cluster"] == ALL_CLUSTERS:
            item["metadata"]["clusterName"] = resource.cluster.name
        return item

    def post(self, request: Request, **route: str) -> Response:
        place = self.target(name="")
        sent = read_object(self.body())
        target = self.target(Target.named_by(sent, place.cluster).name)
        with self.changes() as batch:
            saved = batch.create(target, sent)
        return Response(document(saved.resource), status=201)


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
    def get(self, request: Request, **route: str) -> Response:
        return Response(document(self.target().get()))

    def put(self, request: Request, **route: str) -> Response:
        target, sent = self.target(), read_object(self.body())
        with self.changes() as batch:
            saved = batch.replace(target, sent)
        return Response(document(saved.resource))

    def patch(self, request: Request, **route: str) -> Response:
        if any(patch_type in request.content_type for patch_type in _OTHER_PATCH_TYPES):
            raise UnsupportedMediaType("Send a merge patch, as application/merge-patch+json.")
        target, patch = self.target(), read_object(self.body())
        with self.changes() as batch:
            saved = batch.patch(target, patch)
        return Response(document(saved.resource))

    def delete(self, request: Request, **route: str) -> Response:
        target, options = self.target(), self.options_body(DeleteOptions)
        if options.propagation_policy == "Orphan":
            raise BadRequest("To leave the children in the cluster, POST to the resource's /abandon.")
        expected = Preconditions(options.preconditions.uid, options.preconditions.resource_version)
        with self.changes(dry_run=bool(options.dry_run)) as batch:
            resource = batch.delete(target, expected)
        return Response(document(resource))


class Apply(View):
    write_parameters = ("dryRun", "namespace")

    def post(self, request: Request, **route: str) -> Response:
        cluster, documents = self.cluster(), read_documents(self.body())
        with self.changes() as batch:
            results = apply_all(batch, cluster, documents, self.parameter("namespace", "default"))
        items = [
            {
                "apiVersion": saved.resource.api_version,
                "kind": saved.resource.kind,
                "namespace": saved.resource.namespace,
                "name": saved.resource.name,
                "result": saved.result,
                "revision": saved.resource.revision,
                "generation": saved.resource.generation,
            }
            for saved in results
        ]
        return Response({"items": items})


class Plan(View):
    write_parameters = ("namespace",)

    def post(self, request: Request, **route: str) -> Response:
        cluster, documents = self.cluster(), read_documents(self.body())
        namespace = self.parameter("namespace", "default")
        items = plan(self.author(), lambda batch: apply_all(batch, cluster, documents, namespace))
        return Response({"items": items})


class Objects(View):
    write_parameters = ("dryRun", "message")

    def put(self, request: Request, **route: str) -> Response:
        target, documents = self.target(), read_documents(self.body())
        with self.changes(message=self.parameter("message")) as batch:
            saved = set_objects(batch, target, documents)
        return Response(document(saved.resource), status=201 if saved.result == "created" else 200)
