"""The stock pages for users and groups: for superusers alone, and with their changes in the history."""

import re
from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib import admin, messages
from django.contrib.admin.utils import unquote
from django.contrib.auth import admin as stock
from django.contrib.auth.forms import AdminPasswordChangeForm
from django.contrib.auth.models import Group, User
from django.core.exceptions import PermissionDenied
from django.db.models import Count, ManyToManyField, Q, QuerySet
from django.forms import CheckboxSelectMultiple
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import URLPattern, path
from django.utils.html import format_html
from django.views.decorators.http import require_POST

from controlplane.accounts import lockouts
from controlplane.accounts.users import service_accounts
from controlplane.administration import users
from controlplane.dashboard.manage import lists
from controlplane.dashboard.pages import access_of, author_of
from controlplane.dashboard.templatetags.dashboard import moment
from controlplane.store.errors import Conflict
from controlplane.store.models import Operation


def _as_one_change(view: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(view)
    def run(request: HttpRequest, *args: Any, **route: Any) -> Any:
        if request.method != "POST" or not access_of(request).is_superuser:
            return view(request, *args, **route)
        try:
            with users.changing():
                return view(request, *args, **route)
        except Conflict as refusal:
            # Reading them drops the stock view's word of success.
            list(messages.get_messages(request))
            messages.error(request, str(refusal))
            return redirect(request.get_full_path())

    return run


class _Audited(lists.Filtered):
    def has_module_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return access_of(request).is_superuser

    has_view_permission = has_add_permission = has_change_permission = has_delete_permission = has_module_permission

    def more_urls(self) -> list[URLPattern]:
        return []

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        noun = self.opts.model_name
        ours = {"title": f"{noun}s".capitalize(), "buttons": {f"Add a {noun}": f"admin:auth_{noun}_add"}}
        return super().changelist_view(request, ours | (extra_context or {}))

    def get_urls(self) -> list[URLPattern]:
        patterns = [*self.more_urls(), *super().get_urls()]
        return [URLPattern(one.pattern, _as_one_change(one.callback), name=one.name) for one in patterns]

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        super().save_related(request, form, formsets, change)
        operation = Operation.UPDATE if change else Operation.CREATE
        users.finish_edit(author_of(request), operation, form.instance, ends_access="is_active" in form.changed_data)

    def delete_model(self, request: HttpRequest, obj: User | Group) -> None:
        users.delete(author_of(request), obj)

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> None:
        for holder in queryset:
            self.delete_model(request, holder)


class _ResetForm(AdminPasswordChangeForm):  # type: ignore[type-arg]
    def save(self, commit: bool = True) -> Any:
        # Refused here, before the view gives its author a new session that would be rolled back too.
        with users.changing():
            return super().save(commit)


_ACCOUNTS = {
    "Active": Q(is_active=True),
    "Deactivated": Q(is_active=False),
    "Superuser": Q(is_superuser=True),
    "Service account": Q(pk__in=service_accounts()),
}

admin.site.unregister([User, Group])


@admin.register(User)
class UserAdmin(_Audited, stock.UserAdmin[User]):
    list_display = ["username", "email", "account", "member_of", "last_sign_in", "access"]
    list_filter = [lists.by_case("account", _ACCOUNTS), lists.by_field("group", "groups__name")]
    search_fields = ["username", "email"]
    search_help_text = "Name or email address"
    filter_horizontal = []
    formfield_overrides = {ManyToManyField: {"widget": CheckboxSelectMultiple}}
    fieldsets = [(None, {"fields": ["username", "password", "email", "is_active", "is_superuser", "groups"]})]
    change_password_form = _ResetForm

    def get_queryset(self, request: HttpRequest) -> QuerySet[User]:
        return super().get_queryset(request).prefetch_related("groups")

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **options: Any) -> Any:
        field: Any = super().formfield_for_dbfield(db_field, request, **options)
        if db_field.name == "groups":
            # The stock pop-up cannot add a checkbox.
            field.widget.can_add_related = False
        return field

    def account(self, user: User) -> str:
        return "deactivated" if not user.is_active else "superuser" if user.is_superuser else "active"

    @admin.display(description="Groups")
    def member_of(self, user: User) -> str:
        return lists.listed(sorted(group.name for group in user.groups.all()), "none")

    @admin.display(description="Last sign-in", ordering="last_login")
    def last_sign_in(self, user: User) -> str:
        return moment(user.last_login) or "never"

    def access(self, user: User) -> str:
        pages = (lists.link(name.capitalize(), name, query={"q": user.username}) for name in ("grants", "tokens"))
        return format_html("{} · {}", *pages)

    def get_readonly_fields(self, request: HttpRequest, obj: User | None = None) -> list[str]:
        """An email address may hold characters that the form refuses in a username."""
        return ["username"] if obj and not re.search(User.username_validator.regex, obj.username) else []

    def user_change_password(self, request: HttpRequest, id: str, form_url: str = "") -> HttpResponse:
        before = self.get_object(request, unquote(id))
        response = super().user_change_password(request, id, form_url)
        if request.method == "POST" and before and (user := User.objects.get(pk=before.pk)).password != before.password:
            users.finish_password_reset(author_of(request), user)
        return response

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        return super().changelist_view(request, {"locked": lockouts.locked()})

    def more_urls(self) -> list[URLPattern]:
        return [path("<int:key>/unlock/", self.admin_site.admin_view(require_POST(self.unlock)), name="unlock")]

    def unlock(self, request: HttpRequest, key: int) -> HttpResponse:
        if not self.has_module_permission(request):
            raise PermissionDenied
        user = get_object_or_404(User, pk=key)
        users.unlock(author_of(request), user)
        messages.success(request, f"{user} is no longer locked out.")
        return redirect("admin:auth_user_changelist")


@admin.register(Group)
class GroupAdmin(_Audited, stock.GroupAdmin):
    fields = ["name"]
    list_display = ["name", "members", "access"]
    search_help_text = "Name"
    when_empty = "None yet. A grant to a group holds for all its members."

    def get_queryset(self, request: HttpRequest) -> Any:
        return super().get_queryset(request).annotate(size=Count("user"))

    @admin.display(ordering="size")
    def members(self, group: Any) -> str:
        return lists.link(group.size, "auth_user_changelist", query={"group": group.name})

    def access(self, group: Group) -> str:
        return lists.link("Grants", "grants", query={"q": group.name})
