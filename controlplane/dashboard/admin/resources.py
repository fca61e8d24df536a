"""The resource list. Every other page is one of ours, so that no stock view ever saves a row."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, path

from controlplane.dashboard import actions, editor, overview
from controlplane.dashboard.admin.base import badge
from controlplane.store.models import Resource


@admin.register(Resource)
class ResourceAdmin(admin.ModelAdmin[Resource]):
    list_display = ["name", "kind", "namespace", "cluster", "condition", "why"]
    list_filter = ["state", "cluster", "kind", "namespace"]
    list_select_related = ["cluster"]
    search_fields = ["name", "namespace"]
    ordering = ["cluster", "group", "kind", "namespace", "name"]
    actions = ["delete_selected"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Resource]:
        return super().get_queryset(request).defer("spec")

    def get_urls(self) -> list[URLPattern]:
        pages: dict[str, tuple[str, Any]] = {
            "changelist": ("", self.changelist_view),
            "add": ("add/", editor.edit),
            "change": ("<uuid:uid>/change/", overview.show),
            "edit": ("<uuid:uid>/edit/", editor.edit),
            "objects": ("<uuid:uid>/objects/", editor.edit_objects),
            "act": ("<uuid:uid>/<slug:action>/", actions.act),
        }
        return [
            path(route, self.admin_site.admin_view(view), name=f"store_resource_{name}")
            for name, (route, view) in pages.items()
        ]

    @admin.display(description="State", ordering="state")
    def condition(self, resource: Resource) -> str:
        return badge(resource.state)

    def why(self, resource: Resource) -> str:
        return overview.summary(resource)

    @admin.action(description="Delete selected resources")
    def delete_selected(self, request: HttpRequest, queryset: QuerySet[Resource]) -> HttpResponse:
        return actions.confirm_and_run(request, "delete", list(queryset.select_related("cluster")))
