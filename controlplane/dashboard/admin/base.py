from typing import Any

from django.contrib import admin
from django.http import HttpRequest
from django.utils.html import format_html
from django.utils.safestring import SafeString

from controlplane.documents.writing import to_yaml


class ReadOnlyAdmin(admin.ModelAdmin[Any]):
    """A row's page shows its list columns and `details`, and never a field that was not named."""

    details: list[str] = []

    def get_fields(self, request: HttpRequest, obj: Any = None) -> list[Any]:
        return [*self.list_display, *self.details]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


def as_yaml(value: Any) -> SafeString:
    return format_html('<pre class="cp-yaml">{}</pre>', to_yaml(value))


def badge(word: str) -> SafeString:
    return format_html('<span class="cp-badge" data-word="{0}">{0}</span>', word)
