from typing import Any

from django.contrib import admin
from django.http import HttpRequest

from controlplane.accounts.models import Token
from controlplane.dashboard.admin.base import ReadOnlyAdmin


@admin.register(Token)
class TokenAdmin(ReadOnlyAdmin):
    """Deleting a token revokes it."""

    list_display = ["name", "user", "created_at"]

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return True
