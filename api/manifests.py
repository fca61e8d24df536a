"""Routes that take many documents at once: apply, plan, and a bundle's objects."""

from rest_framework.request import Request
from rest_framework.response import Response

from api.base import View
from api.resources import answer_for
from controlplane.documents.reading import read_documents
from controlplane.engine.plan import plans
from controlplane.engine.submissions import apply_all
from controlplane.store.errors import NotFound
from controlplane.store.raw_manifests import set_objects


class Apply(View):
    write_parameters = ("dryRun", "namespace", "message")
    bodies = {"post": "manifests"}

    def post(self, request: Request, **route: str) -> Response:
        """Create or replace many resources, all or none."""
        cluster, documents = self.cluster(), read_documents(self.body())
        with self.changes(message=self.parameter("message")) as batch:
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
    bodies = {"post": "manifests"}

    def get(self, request: Request, **route: str) -> Response:
        """What the stored resources that you may edit would do to the cluster, were nothing paused."""
        return Response({"items": plans.plan_cluster(self.author, self.cluster())})

    def post(self, request: Request, **route: str) -> Response:
        """What applying these resources would do to the cluster. Nothing is stored or written."""
        cluster, documents = self.cluster(), read_documents(self.body())
        namespace = self.parameter("namespace", "default")
        return Response(
            {"items": plans.plan(self.author, lambda batch: apply_all(batch, cluster, documents, namespace))}
        )


class StoredPlan(View):
    read_parameters = ("ref",)

    def get(self, request: Request, **route: str) -> Response:
        """What the stored resource would do, were nothing paused. `ref` is another Git ref or chart version."""
        return Response({"items": plans.plan_stored(self.author, self.target(), self.parameter("ref"))})


class Objects(View):
    write_parameters = ("dryRun", "message")
    bodies = {"put": "manifests"}

    def get(self, request: Request, **route: str) -> Response:
        """Its objects, pushed or rendered from its source. Secret values are sealed."""
        if not self.kind().takes_manifests:
            raise NotFound(f"A {self.kind().name} holds no manifests.")
        return Response({"items": self.target().get().spec.get("objects", [])})

    def put(self, request: Request, **route: str) -> Response:
        """Set spec.objects from raw manifests, creating the resource if need be. Its own document replaces it."""
        target, documents = self.target(), read_documents(self.body())
        with self.changes(message=self.parameter("message")) as batch:
            saved = set_objects(batch, target, documents)
        return answer_for(saved)
