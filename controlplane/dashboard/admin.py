"""The stock pages for users and groups: for superusers alone, and with their changes in the history."""

from typing import Any

from django.contrib import admin
from django.contrib.auth import admin as stock
from django.contrib.auth.models import Group, User
from django.db.models import QuerySet
from django.http import HttpRequest

from controlplane.administration import audit, grants, tokens
from controlplane.dashboard.pages import access_of, author_of
from controlplane.store.models import Operation


class _Audited(admin.ModelAdmin[Any]):
    def has_module_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return access_of(request).is_superuser

    has_view_permission = has_add_permission = has_change_permission = has_delete_permission = has_module_permission

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        super().save_related(request, form, formsets, change)
        self._record(request, form.instance, Operation.UPDATE if change else Operation.CREATE)

    def delete_model(self, request: HttpRequest, obj: User | Group) -> None:
        for grant in obj.grants.all():
            grants.withdraw(author_of(request), grant.pk)
        if isinstance(obj, User):
            tokens.revoke_all(author_of(request), obj.tokens.all())
        self._record(request, obj, Operation.DELETE)
        super().delete_model(request, obj)

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> None:
        for holder in queryset:
            self.delete_model(request, holder)

    def _record(self, request: HttpRequest, holder: User | Group, operation: Operation) -> None:
        spec = {}
        if isinstance(holder, User):
            groups = sorted(group.name for group in holder.groups.all())
            spec = {"active": holder.is_active, "superuser": holder.is_superuser, "groups": groups}
        document = {"kind": type(holder).__name__, "metadata": {"name": str(holder)}, "spec": spec}
        audit.record(author_of(request), operation, holder.pk, document)


admin.site.unregister([User, Group])


@admin.register(User)
class UserAdmin(_Audited, stock.UserAdmin[User]):
    list_display = ["username", "email", "is_active", "is_superuser", "last_login"]
    list_filter = ["is_active", "is_superuser", "groups"]
    filter_horizontal = ["groups"]
    fieldsets = [(None, {"fields": ["username", "password", "email", "is_active", "is_superuser", "groups"]})]


@admin.register(Group)
class GroupAdmin(_Audited, stock.GroupAdmin):
    fields = ["name"]
