"""The pages of grants."""

from collections.abc import Mapping

from django.contrib import admin, messages
from django.contrib.auth.models import Group, User
from django.db.models import QuerySet
from django.db.models.functions import Coalesce
from django.http import HttpRequest, HttpResponse
from django.urls import reverse

from controlplane.accounts.models import Grant, Role
from controlplane.administration import grants, pod_security
from controlplane.dashboard.confirmations import Done, Question, answering_repeats, confirm, once, way_back
from controlplane.dashboard.manage import lists, scopes
from controlplane.dashboard.manage.forms import form_page
from controlplane.dashboard.pages import access_of, author_of, require_role
from controlplane.dashboard.templatetags.dashboard import moment
from controlplane.documents.values import Object
from controlplane.store.validation import parsed

_HOLDER = Coalesce("user__username", "group__name")


class Grants(scopes.ScopedListing):
    model = Grant
    list_display = ["holder", "role_name", "place", "given", "withdrawal"]
    list_filter = [*scopes.FILTERS]
    search_fields = [*scopes.SEARCHED, "group__name"]
    search_help_text = "User, group, cluster, namespace or kind"
    when_empty = "None yet. Superusers need no grant; everyone else sees only what one covers."

    def get_queryset(self, request: HttpRequest) -> QuerySet[Grant]:
        require_role(request, Role.ADMIN, "manage grants")
        return grants.managed_by(access_of(request)).order_by(_HOLDER, "pk")

    def buttons(self, request: HttpRequest) -> Mapping[str, str]:
        return {"Give a role": "admin:add_grant"}

    @admin.display(description="For", ordering=_HOLDER)
    def holder(self, grant: Grant) -> str:
        return str(grant.user or f"group {grant.group}")

    @admin.display(ordering="created_at")
    def given(self, grant: Grant) -> str:
        return moment(grant.created_at)

    @admin.display(description="Action")
    def withdrawal(self, grant: Grant) -> str:
        return lists.ending("Withdraw", "withdraw_grant", grant)


def add(request: HttpRequest) -> HttpResponse:
    require_role(request, Role.ADMIN, "manage grants")
    author, holders = author_of(request), {}
    # Others are not told who has an account.
    if author.access.is_superuser:
        holders["user"] = list(User.objects.order_by("username").values_list("username", flat=True))
        holders["group"] = list(Group.objects.order_by("name").values_list("name", flat=True))

    def give(sent: Object) -> HttpResponse:
        spec, url = parsed(grants.GrantSpec, sent), reverse("admin:grants")
        response = once(request, lambda: Done(f"Granted {scopes.described(grants.give(author, spec))}.", url)).respond(
            request
        )
        # It asks clusters, and so comes after the transaction.
        if warning := pod_security.warning_for(Grant(**spec.as_columns(author.access))):
            Done(warning, url, messages.WARNING).respond(request)
        return response

    form = scopes.form_for(request, grants.GrantSpec, {}, **holders)
    return form.submit(give) or form_page(request, "Give a role", form, "Grant", "grants")


@answering_repeats
def withdraw(request: HttpRequest, key: int) -> HttpResponse:
    author, home = author_of(request), reverse("admin:grants")
    grant = grants.find(author, key)

    def facts() -> Object:
        others = grants.overlapping(author.access, grants.find(author, key))
        return {"affected": {"These grants stay, and still give access there": list(map(scopes.described, others))}}

    def act(entered: Object) -> Done:
        grants.withdraw(author, key)
        return Done(f"Withdrew {scopes.described(grant)}.", way_back(request, home))

    effect = f"This ends the role {scopes.described(grant)}, at once and for tokens too."
    if (copies := grants.copies_of(grant).count()) > 1:
        effect += f" It was given {copies} times, and all of those go."
    return confirm(request, Question(f"Withdraw {grant}", "Withdraw", effect, home, is_final=True), facts, act)
