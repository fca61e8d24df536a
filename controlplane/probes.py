"""Liveness and readiness of the web process. They answer without a login, so they say little."""

from django.db import DatabaseError
from django.http import HttpRequest, HttpResponse

from controlplane.clusters.models import Cluster


def healthz(request: HttpRequest) -> HttpResponse:
    return HttpResponse("ok\n", content_type="text/plain")


def readyz(request: HttpRequest) -> HttpResponse:
    try:
        Cluster.objects.exists()
    except DatabaseError:
        return HttpResponse("the database is not ready\n", content_type="text/plain", status=503)
    return healthz(request)
