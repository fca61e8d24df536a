"""Routes that take many documents at once: apply, plan, progress, and a bundle's objects."""

from uuid import UUID

from pydantic import Field
from rest_framework.request import Request
from rest_framework.response import Response

from api.base import View
from api.resources import answer_for
from controlplane.diffing.plans import Summary
from controlplane.documents import submissions
from controlplane.documents.limits import MAX_DOCUMENTS
from controlplane.documents.reading import read_documents
from controlplane.documents.values import Object
from controlplane.engine.plan import plans
from controlplane.engine.progress import progress_of
from controlplane.engine.submissions import Submission
from controlplane.kinds.schema import Model
from controlplane.store.errors import NotFound
from controlplane.store.raw_manifests import set_objects
from controlplane.store.targets import Target

_ADDRESSING = ("namespace", "kind", "name", "ref")


def _plan_of(entries: list[Object]) -> Response:
    return Response(Summary.of(entries).to_document() | {"items": entries})


class _Submitting(View):
    bodies = {"post": "manifests"}

    def submission(self) -> Submission:
        cluster, documents = self.cluster(), read_documents(self.body())
        named = {name: self.parameter(name) for name in _ADDRESSING}
        placed = submissions.unwrapped(documents)
        return Submission(cluster, documents if placed is None else placed, **named, is_from_client=placed is not None)


class Apply(_Submitting):
    write_parameters = ("dryRun", "message", *_ADDRESSING)

    def post(self, request: Request, **route: str) -> Response:
        """Create or replace many resources, all or none. With `kind` and `name`, the body is a bundle's objects."""
        submission = self.submission()
        with self.changes(message=self.parameter("message")) as batch:
            results = submission.save(batch)
            for saved in results if submission.is_from_client else ():
                # Its status may be from before a push to its source, or a mend in the cluster.
                if saved.result == "unchanged" or saved.resource.origin:
                    batch.reconcile(Target.of(saved.resource))
        items = [
            {
                "apiVersion": saved.resource.api_version,
                "kind": saved.resource.kind,
                "namespace": saved.resource.namespace,
                "name": saved.resource.name,
                "uid": str(saved.resource.uid),
                "result": saved.result,
                "revision": saved.resource.revision,
                "generation": saved.resource.generation,
            }
            for saved in results
        ]
        return Response({"items": items})


class Plan(_Submitting):
    write_parameters = _ADDRESSING

    def get(self, request: Request, **route: str) -> Response:
        """What the stored resources that you may plan would do to the cluster, were nothing paused."""
        return _plan_of(plans.plan_cluster(self.author, self.cluster()))

    def post(self, request: Request, **route: str) -> Response:
        """What the same request to `apply` would do to the cluster. Nothing is stored or written."""
        submission = self.submission()
        return _plan_of(plans.plan(self.author, submission.save, submission.is_from_client or bool(submission.ref)))


class SavedGeneration(Model):
    uid: str = Field(pattern=r"^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$")
    generation: int = Field(ge=1, lt=2**63)


class ProgressOptions(Model):
    items: list[SavedGeneration] = Field(max_length=MAX_DOCUMENTS)
    """As `apply` gave them."""


class Progress(View):
    write_parameters = ()
    bodies = {"post": ProgressOptions}

    def post(self, request: Request) -> Response:
        """For each saved generation: Progressing, Ready, Stalled, Paused, Superseded or Deleted. It changes nothing."""
        asked = self.options_body(ProgressOptions).items
        found = progress_of({UUID(one.uid): one.generation for one in asked}, self.author.access)
        return Response({"items": [{"uid": one.uid} | vars(found[UUID(one.uid)]) for one in asked]})


class StoredPlan(View):
    read_parameters = ("ref",)

    def get(self, request: Request, **route: str) -> Response:
        """What the stored resource would do, were nothing paused. `ref` is another Git ref or chart version."""
        return _plan_of(plans.plan_stored(self.author, self.target(), self.parameter("ref")))


class Objects(View):
    write_parameters = ("dryRun", "message", "namespace")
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
            saved = set_objects(batch, target, documents, self.parameter("namespace"))
        return answer_for(saved)
