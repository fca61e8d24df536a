"""The registry of clusters. Credentials never leave the server."""

from django.utils import timezone
from rest_framework.request import Request
from rest_framework.response import Response

from api.base import View
from controlplane.clusters.models import Cluster
from controlplane.documents.values import Object, timestamp
from controlplane.engine.models import Watch


def _document(cluster: Cluster) -> Object:
    return {
        "apiVersion": "controlplane.internal/v1",
        "kind": "Cluster",
        "metadata": {"name": cluster.name, "labels": cluster.labels},
        "spec": {"server": cluster.server},
        "status": {
            "health": cluster.health,
            "message": cluster.health_message,
            "since": timestamp(cluster.health_since),
            "kubernetesVersion": cluster.kubernetes_version,
        },
    }


def _watches(cluster: Cluster) -> list[Object]:
    watches = Watch.objects.filter(cluster=cluster).order_by("group", "kind")
    live = set(watches.live().values_list("pk", flat=True))
    return [
        {
            "apiVersion": watch.api_version,
            "kind": watch.kind,
            "live": watch.pk in live,
            "holder": watch.holder,
            "ageSeconds": watch.heard_at and round((timezone.now() - watch.heard_at).total_seconds(), 1),
            "lists": watch.lists,
            "problem": watch.problem,
        }
        for watch in watches
    ]


class Clusters(View):
    def get(self, request: Request) -> Response:
        return Response({"items": [_document(cluster) for cluster in Cluster.objects.all()]})


class OneCluster(View):
    def get(self, request: Request, **route: str) -> Response:
        cluster = self.cluster()
        answer = _document(cluster)
        answer["status"]["watches"] = _watches(cluster)
        return Response(answer)
