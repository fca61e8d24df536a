"""What the resource pages share."""

from typing import Any

from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from controlplane.store.revisions import Author


def page(request: HttpRequest, template: str, title: str, status: int = 200, **values: Any) -> HttpResponse:
    context = admin.site.each_context(request) | {"title": title, **values}
    return render(request, f"controlplane/{template}.html", context, status=status)


def author_of(request: HttpRequest) -> Author:
    return Author(request.user.get_username(), "admin", getattr(request.user, "is_superuser", False))
