from typing import Any, NoReturn

from django.urls import include, path, re_path
from rest_framework.request import Request

from api import actions, clusters, history, resources
from api.base import View
from controlplane.store.errors import NotFound


class NoSuchRoute(View):
    """Behind the login like everything else, so that strangers learn nothing about the routes."""

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> NoReturn:
        self.perform_authentication(request)
        self.check_permissions(request)
        raise NotFound(f"There is no route {request.path[:300]}.")


resource_routes = [
    path("<plural>", resources.Collection.as_view()),
    path("<plural>/<name>", resources.Item.as_view()),
    path("<plural>/<name>/revisions", history.ResourceHistory.as_view(entry="revision")),
    path("<plural>/<name>/runs", history.ResourceHistory.as_view(entry="run")),
    path("<plural>/<name>/events", history.ResourceHistory.as_view(entry="event")),
    path("<plural>/<name>/children", history.Children.as_view()),
    path("<plural>/<name>/rollback", actions.Rollback.as_view()),
    path("<plural>/<name>/restore", actions.Restore.as_view()),
    path("<plural>/<name>/objects", resources.Objects.as_view()),
    path("<plural>/<name>/pause", actions.Pause.as_view()),
    path("<plural>/<name>/resume", actions.Resume.as_view()),
    path("<plural>/<name>/reconcile", actions.Reconcile.as_view()),
    path("<plural>/<name>/abandon", actions.Abandon.as_view()),
]

urlpatterns = [
    re_path(r"^clusters/?$", clusters.Clusters.as_view()),
    path("clusters/<cluster>", clusters.OneCluster.as_view()),
    path("clusters/<cluster>/apply", resources.Apply.as_view()),
    path("clusters/<cluster>/plan", resources.Plan.as_view()),
    path("clusters/<cluster>/apis/<group>/<version>/namespaces/<namespace>/", include(resource_routes)),
    path("clusters/<cluster>/apis/<group>/<version>/", include(resource_routes)),
    re_path(r"^history/?$", history.Everything.as_view()),
    re_path("", NoSuchRoute.as_view()),
]
