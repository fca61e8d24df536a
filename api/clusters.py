"""The registry of clusters. Credentials never leave the server."""

from django.utils import timezone
from pydantic import Field
from rest_framework.request import Request
from rest_framework.response import Response

from api.base import View
from controlplane.administration import audit, clusters
from controlplane.administration.clusters import ClusterDocument
from controlplane.clusters.models import Cluster
from controlplane.documents.reading import read_object
from controlplane.documents.values import Object, merge_patch
from controlplane.engine.models import Watch
from controlplane.kinds.schema import Model
from controlplane.store.errors import BadRequest
from controlplane.store.filters import Selection
from controlplane.store.validation import parsed


class ClusterPause(Model):
    reason: str = Field("", max_length=2000)


def _watches(cluster: Cluster) -> list[Object]:
    watches = Watch.objects.filter(cluster=cluster).order_by("group", "kind").described()
    return [
        {
            "apiVersion": watch.api_version,
            "kind": watch.kind,
            "live": watch.is_live,
            "holder": watch.holder,
            "ageSeconds": watch.last_heard and round((timezone.now() - watch.last_heard).total_seconds(), 1),
            "lists": watch.lists,
            "problem": watch.problem,
        }
        for watch in watches
    ]


class _Registry(View):
    write_parameters: tuple[str, ...] = ("confirm", "dryRun")

    def save(self, sent: Object, stored: Cluster | None) -> Object:
        audit.require_superuser(self.author, "register or change a cluster")
        document, is_dry_run = parsed(ClusterDocument, sent), self.is_dry_run
        saved = clusters.save(self.author, document, stored, self.parameter("confirm"), lambda _: not is_dry_run)
        answer = clusters.document(saved.cluster)
        answer["status"]["fleets"] = saved.fleets
        return answer


class Clusters(_Registry):
    read_parameters = ("labelSelector",)
    bodies = {"post": ClusterDocument}

    def get(self, request: Request) -> Response:
        """The clusters that you have a grant on."""
        selected = self.author.access.clusters().filter(Selection(self.parameter("labelSelector")).as_filter())
        return Response({"items": list(map(clusters.document, selected))})

    def post(self, request: Request) -> Response:
        """Register a cluster."""
        return Response(self.save(read_object(self.body()), None), status=201)


class OneCluster(_Registry):
    bodies = {"put": ClusterDocument, "patch": "patch"}

    def get(self, request: Request, **route: str) -> Response:
        """A cluster's health and, for a superuser, its watches."""
        cluster = self.cluster()
        answer = clusters.document(cluster)
        if self.author.access.is_superuser:
            answer["status"]["watches"] = _watches(cluster)
        return Response(answer)

    def put(self, request: Request, **route: str) -> Response:
        """Change a cluster's entry."""
        return Response(self.save(read_object(self.body()), self.cluster()))

    def patch(self, request: Request, **route: str) -> Response:
        """Change part of a cluster's entry, with a merge patch."""
        cluster = self.cluster()
        return Response(self.save(merge_patch(clusters.document(cluster), read_object(self.body())), cluster))

    def delete(self, request: Request, **route: str) -> Response:
        """Remove a cluster's entry and forget its resources. Nothing in the cluster is touched."""
        cluster = self.cluster()
        if "dryRun" in request.query_params:
            raise BadRequest("Removing a cluster has no dry run.")
        clusters.remove(self.author, cluster, self.parameter("confirm") == cluster.name)
        return Response(clusters.document(cluster))


class Check(View):
    read_parameters = ("kinds",)

    def get(self, request: Request, **route: str) -> Response:
        """Connect now, and report the version and each missing permission."""
        cluster = self.cluster()
        audit.require_superuser(self.author, "check a cluster")
        return Response(clusters.check(cluster, list(filter(None, self.parameter("kinds").split(",")))))


class Pause(View):
    write_parameters = ()
    bodies = {"post": ClusterPause}

    def post(self, request: Request, **route: str) -> Response:
        """Stop all writes to the cluster."""
        reason = self.options_body(ClusterPause).reason or f"Paused by {self.user}"
        return Response(clusters.document(clusters.set_paused(self.author, self.cluster(), reason)))


class Resume(View):
    write_parameters = ()

    def post(self, request: Request, **route: str) -> Response:
        """End the cluster's pause. Resources that have their own stay paused."""
        return Response(clusters.document(clusters.set_paused(self.author, self.cluster(), "")))
