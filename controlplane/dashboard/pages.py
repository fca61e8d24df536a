"""What all pages share."""

from typing import Any, cast
from uuid import UUID

from django.contrib import admin
from django.contrib.auth.models import User
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from controlplane.accounts.access import Access
from controlplane.accounts.models import Role
from controlplane.clusters.models import FLEET
from controlplane.kinds.registry import installed
from controlplane.store.errors import Forbidden, NotFound
from controlplane.store.models import Resource, Revision
from controlplane.store.revisions import Author


def page(request: HttpRequest, template: str, title: str, status: int = 200, **values: Any) -> HttpResponse:
    context = admin.site.each_context(request) | {"title": title, **values}
    return render(request, f"controlplane/{template}.html", context, status=status)


def user_of(request: HttpRequest) -> User:
    return cast(User, request.user)


def access_of(request: HttpRequest) -> Access:
    if "controlplane.access" not in request.META:
        request.META["controlplane.access"] = Access.of(user_of(request)) if request.user.is_active else Access(())
    return cast(Access, request.META["controlplane.access"])


def author_of(request: HttpRequest) -> Author:
    return Author(request.user.get_username(), "admin", access_of(request))


def granted_resources(request: HttpRequest) -> QuerySet[Resource]:
    return Resource.objects.filter(access_of(request).resources()).select_related("cluster").defer("last_pass")


def require_role(request: HttpRequest, role: Role, purpose: str) -> None:
    if not access_of(request).has_role(role):
        raise Forbidden(f"You need the role {role} somewhere to {purpose}.")


def visible_resources(request: HttpRequest) -> QuerySet[Resource]:
    """What is listed, counted and selected. An internal one's trouble shows on the resource that waits for it."""
    return granted_resources(request).exclude(kind__in=installed().internal_kinds())


def resource_or_404(request: HttpRequest, uid: UUID) -> Resource:
    if resource := granted_resources(request).filter(pk=uid).first():
        return resource
    raise NotFound("That resource is gone, or you have no grant on it.")


def keeper_of(resource: Resource) -> Resource | None:
    """The Fleet or its like that alone may change it. Whoever sees the resource learns that one's name."""
    if resource.owner_id is None:
        return None
    keepers = Resource.objects.filter(pk=resource.owner_id, cluster__name=FLEET)
    return keepers.only("kind", "namespace", "name").first()


def revisions_of(request: HttpRequest, uid: UUID) -> QuerySet[Revision]:
    """Newest first. They are there after the resource is gone."""
    return Revision.objects.filter(access_of(request).records(), resource_uid=uid).order_by("-number")


def last_revision_or_404(request: HttpRequest, uid: UUID) -> Revision:
    if revision := revisions_of(request, uid).defer("content").first():
        return revision
    raise NotFound("There is no such resource, or you have no grant on it.")
