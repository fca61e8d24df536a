import hashlib

from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from rest_framework.request import Request
from rest_framework.response import Response

from api.base import View
from api.discovery import Discovery, providers_by_version
from api.openapi import document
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


class Whole(View):
    def get(self, request: Request) -> Response:
        return Response(document.of_everything())


@login_required
def browser(request: HttpRequest) -> HttpResponse:
    return render(request, "controlplane/api_docs.html", {"document": document.of_everything()})
