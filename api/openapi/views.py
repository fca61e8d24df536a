import hashlib

from django.conf import settings
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from rest_framework.request import Request
from rest_framework.response import Response

from api.base import View
from api.discovery import Discovery, providers_by_version
from api.openapi import document, examples
from controlplane.accounts.access import Access
from controlplane.dashboard.pages import access_of, page
from controlplane.documents.values import canonical
from controlplane.store.errors import NotFound

# The protobuf message `Document{swagger: "2.0"}`.
_EMPTY_V2 = b"\n\x032.0"


class Index(Discovery):
    def get(self, request: Request, **route: str) -> Response:
        paths = {}
        for api_version, providers in providers_by_version(self).items():
            digest = hashlib.sha256(canonical(document.of_kinds(providers))).hexdigest()
            paths[f"apis/{api_version}"] = {"serverRelativeURL": f"/openapi/v3/apis/{api_version}?hash={digest}"}
        return Response({"paths": paths})


class OfGroup(Discovery):
    def get(self, request: Request, **route: str) -> Response:
        if providers := providers_by_version(self).get(f"{route['group']}/{route['version']}"):
            return Response(document.of_kinds(providers))
        raise NotFound(f"{route['group']}/{route['version']} is not served.")


class Legacy(Discovery):
    def get(self, request: Request, **route: str) -> HttpResponse:
        """kubectl insists on it before it applies a List. It describes nothing, which leaves validation to us."""
        return HttpResponse(_EMPTY_V2, content_type="application/com.github.proto-openapi.spec.v2.v1.0+protobuf")


def _example_cluster(access: Access) -> str:
    names = list(access.clusters().values_list("name", flat=True))
    return "sandbox" if "sandbox" in names else next(iter(names), examples.NAME)


class Whole(View):
    def get(self, request: Request) -> Response:
        return Response(document.of_everything(_example_cluster(self.author.access)))


@login_required
def browser(request: HttpRequest) -> HttpResponse:
    cluster, url = _example_cluster(access_of(request)), settings.URL or request.build_absolute_uri("/").rstrip("/")
    return page(
        request,
        "api_docs",
        "REST API",
        document=document.of_everything(cluster),
        commands=examples.commands(url, cluster),
        has_own_authority=bool(settings.CA_FILE),
    )
