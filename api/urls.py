from typing import Any, NoReturn

from django.urls import path, re_path
from rest_framework.request import Request

from api import discovery, events, namespaces, reviews, routes
from api.base import View
from api.openapi import views as openapi
from controlplane.store.errors import NotFound


class NoSuchRoute(View):
    """Behind the login like everything else, so that strangers learn nothing about the routes."""

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> NoReturn:
        self.perform_authentication(request)
        raise NotFound(f"There is no route {request.path[:300]}.")


_FOR_KUBERNETES_CLIENTS: dict[str, type[View]] = {
    "version": discovery.Version,
    "api": discovery.CoreVersions,
    "api/v1": discovery.CoreResources,
    "api/v1/events": events.Events,
    "api/v1/namespaces": namespaces.Namespaces,
    "api/v1/namespaces/<namespace>": namespaces.Namespace,
    "api/v1/namespaces/<namespace>/events": events.Events,
    "api/v1/namespaces/<namespace>/events/<name>": events.Events,
    "apis": discovery.Groups,
    "apis/<group>": discovery.Group,
    "apis/<group>/<version>": discovery.Resources,
    "openapi/v2": openapi.Legacy,
    "openapi/v3": openapi.Index,
    "openapi/v3/apis/<group>/<version>": openapi.OfGroup,
}

_OF_KUBERNETES_GROUPS: dict[str, type[View]] = {
    "apis/events.k8s.io/v1/events": events.GroupedEvents,
    "apis/events.k8s.io/v1/namespaces/<namespace>/events": events.GroupedEvents,
    "apis/events.k8s.io/v1/namespaces/<namespace>/events/<name>": events.GroupedEvents,
    "apis/authentication.k8s.io/v1/selfsubjectreviews": reviews.SelfSubjectReview,
    "apis/authorization.k8s.io/v1/selfsubjectaccessreviews": reviews.SelfSubjectAccessReview,
    "apis/authorization.k8s.io/v1/selfsubjectrulesreviews": reviews.SelfSubjectRulesReview,
}

VIEWS: dict[str, type[View]] = {
    # Before the kinds' routes, which they would match too.
    **{
        f"{root}/{route}": view
        for root in ("clusters/<cluster>", "fleet")
        for route, view in _OF_KUBERNETES_GROUPS.items()
    },
    **{
        f"clusters/<cluster>/apis/<group>/<version>{place}/<plural>{rest}": view
        for place in ("/namespaces/<namespace>", "")
        for rest, view in routes.OF_A_KIND.items()
    },
    **{
        f"fleet/apis/<group>/<version>/<plural>{rest}": view
        for rest, view in (routes.OF_A_KIND | routes.OF_A_FLEET).items()
    },
    **routes.GENERAL,
    **{
        f"{root}/{route}": view
        for root in ("clusters/<cluster>", "fleet")
        for route, view in _FOR_KUBERNETES_CLIENTS.items()
    },
    "openapi.json": openapi.Whole,
}

urlpatterns = [
    *(path(route + slash, view.as_view()) for slash in ("", "/") for route, view in VIEWS.items()),
    re_path(r"^docs/?$", openapi.browser, name="api-docs"),
    re_path("", NoSuchRoute.as_view()),
]
