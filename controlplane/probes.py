"""Liveness and readiness of the web process. They answer without a login, so they say little."""

from django.db import DatabaseError
from django.http import HttpRequest, HttpResponse

from controlplane.clusters.models import Cluster
from controlplane.middleware import Handler


def healthz(request: HttpRequest) -> HttpResponse:
    return HttpResponse("ok\n", content_type="text/plain")


def readyz(request: HttpRequest) -> HttpResponse:
    try:
        Cluster.objects.exists()
    except DatabaseError:
        return HttpResponse("the database is not ready\n", content_type="text/plain", status=503)
    return healthz(request)


def answer_probes(get_response: Handler) -> Handler:
    """Ahead of the checks on host and scheme, since a kubelet calls a pod's address over plain HTTP."""
    probes: dict[str, Handler] = {"/healthz": healthz, "/readyz": readyz}
    return lambda request: probes.get(request.path, get_response)(request)
