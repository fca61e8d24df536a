"""The admin site. Only users and groups are registered with it, so no stock view ever saves one of our rows."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.conf import settings
from django.contrib.admin import AdminSite
from django.contrib.auth.forms import AuthenticationForm
from django.contrib.auth.models import User
from django.db import transaction
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import URLPattern, URLResolver, path

from controlplane.accounts import browsers
from controlplane.accounts.models import Role
from controlplane.administration import users
from controlplane.dashboard import (
    actions,
    editor,
    erasure,
    errors,
    history,
    home,
    listing,
    matrix,
    navigation,
    resource,
    workloads,
)
from controlplane.dashboard.manage import cluster_form, clusters, grants, notifiers, repositories, tokens
from controlplane.dashboard.pages import access_of, author_of, user_of
from controlplane.store.errors import Refusal

View = Callable[..., HttpResponse]

PAGES: dict[str, tuple[str, View]] = {
    "resources": ("resources/", listing.show),
    "add": ("resources/add/", editor.add),
    "delete_many": ("resources/delete/", actions.delete_many),
    "resource": ("resources/<uuid:uid>/", resource.show),
    "edit": ("resources/<uuid:uid>/edit/", editor.edit),
    "compare": ("resources/<uuid:uid>/compare/", history.compare),
    "restore": ("resources/<uuid:uid>/restore/", actions.restore),
    "erase": ("resources/<uuid:uid>/erase/", erasure.erase),
    "workload": ("resources/<uuid:uid>/workloads/<uuid:child>/", workloads.show),
    "act": ("resources/<uuid:uid>/<slug:name>/", actions.act),
    "matrix": ("applications/", matrix.show),
    "history": ("history/", history.show),
    "clusters": ("clusters/", clusters.Clusters.show),
    "register": ("clusters/-/add/", cluster_form.edit),
    "cluster": ("clusters/<name>/", clusters.show),
    "edit_cluster": ("clusters/<name>/edit/", cluster_form.edit),
    "check_cluster": ("clusters/<name>/check/", clusters.check),
    "pause_cluster": ("clusters/<name>/pause/", clusters.pause),
    "resume_cluster": ("clusters/<name>/resume/", clusters.resume),
    "remove_cluster": ("clusters/<name>/remove/", clusters.remove),
    "repositories": ("repositories/", repositories.Repositories.show),
    "add_repository": ("repositories/-/add/", repositories.edit),
    "repository": ("repositories/<name>/", repositories.show),
    "edit_repository": ("repositories/<name>/edit/", repositories.edit),
    "remove_repository": ("repositories/<name>/remove/", repositories.remove),
    "notifiers": ("notifiers/", notifiers.Notifiers.show),
    "add_notifier": ("notifiers/-/add/", notifiers.edit),
    "notifier": ("notifiers/<name>/", notifiers.show),
    "edit_notifier": ("notifiers/<name>/edit/", notifiers.edit),
    "remove_notifier": ("notifiers/<name>/remove/", notifiers.remove),
    "grants": ("grants/", grants.Grants.show),
    "add_grant": ("grants/add/", grants.add),
    "withdraw_grant": ("grants/<int:key>/withdraw/", grants.withdraw),
    "tokens": ("tokens/", tokens.Tokens.show),
    "add_token": ("tokens/add/", tokens.add),
    "revoke_token": ("tokens/<int:key>/revoke/", tokens.revoke),
    "kubeconfig": ("tokens/kubeconfig/", tokens.add_kubeconfig),
}


def _explaining_refusals(view: View) -> View:
    @wraps(view)
    def run(request: HttpRequest, **route: Any) -> HttpResponse:
        try:
            return view(request, **route)
        except Refusal as refusal:
            return errors.refused(request, refusal.code, str(refusal))

    return run


class Site(AdminSite):
    site_header = site_title = "controlplane"
    site_url = None
    enable_nav_sidebar = False
    # Grants decide what someone sees, so staff status means nothing here.
    login_form = AuthenticationForm

    def has_permission(self, request: HttpRequest) -> bool:
        return request.user.is_active

    def each_context(self, request: HttpRequest) -> dict[str, Any]:
        access = access_of(request)
        ours = {"may_add": access.has_role(Role.PLAN), "may_grant": access.has_role(Role.ADMIN)}
        ours["may_see_clusterless"] = any(not (scope.cluster or scope.namespace) for scope in access.scopes)
        sign_on = {"has_sign_on": bool(settings.OIDC_ISSUER), "lapse_notice": access.lapse_notice}
        return super().each_context(request) | ours | sign_on | navigation.of(request.path, access)

    def login(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        response = super().login(request, extra_context)
        if request.method == "POST" and isinstance(response, HttpResponseRedirect):
            browsers.remember(response, user_of(request))
        return response

    @transaction.atomic
    def password_change(self, request: HttpRequest, extra_context: Any = None) -> Any:
        # The stock form saves the whole row, which would undo a deactivation or demotion made meanwhile.
        user_of(request).refresh_from_db(from_queryset=User.objects.select_for_update(no_key=True))
        response = super().password_change(request, extra_context)
        if isinstance(response, HttpResponseRedirect):
            users.finish_own_password_change(author_of(request), user_of(request))
        return response

    def index(self, request: HttpRequest, extra_context: Any = None) -> Any:
        return home.show(request)

    def get_urls(self) -> list[URLResolver | URLPattern]:
        ours = [
            path(route, self.admin_view(_explaining_refusals(view)), name=name) for name, (route, view) in PAGES.items()
        ]
        return [*ours, *super().get_urls()]
