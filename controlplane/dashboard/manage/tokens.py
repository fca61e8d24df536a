"""The pages of tokens, and of kubeconfigs that hold one."""

from collections.abc import Callable, Mapping
from datetime import timedelta

from django.contrib import admin
from django.db.models import Q, QuerySet
from django.db.models.functions import Now
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils.html import format_html

from controlplane.accounts import users
from controlplane.accounts.models import TOKEN_EXPIRY_NOTICE, Token
from controlplane.administration import tokens
from controlplane.dashboard.confirmations import Done, Question, answering_repeats, confirm, once, way_back
from controlplane.dashboard.manage import lists, scopes
from controlplane.dashboard.manage.forms import Form, form_page, reveal
from controlplane.dashboard.pages import access_of, author_of, user_of
from controlplane.dashboard.templatetags.dashboard import moment
from controlplane.documents.values import Object
from controlplane.store.validation import parsed

_TONES = {"Active": "good", "Expiring": "held", "Expired": "plain"}
_STATES = {
    "Active": Q(expires_at__gt=Now() + TOKEN_EXPIRY_NOTICE),
    "Expiring": Q(expires_at__gt=Now(), expires_at__lte=Now() + TOKEN_EXPIRY_NOTICE),
    "Expired": Q(expires_at__lte=Now()),
}
_USES = {
    "In the last 30 days": Q(last_used_at__gte=Now() - timedelta(days=30)),
    "Earlier": Q(last_used_at__lt=Now() - timedelta(days=30)),
    "None recorded": Q(last_used_at=None),
}


class Tokens(scopes.ScopedListing):
    model = Token
    list_display = ["name", "state", "user", "role_name", "place", "created", "last_use", "expiry", "revocation"]
    list_filter = [lists.by_case("state", _STATES), lists.by_case("use", _USES), *scopes.FILTERS]
    search_fields = ["name", *scopes.SEARCHED]
    search_help_text = "Name, user, cluster or namespace"
    when_empty = "None yet. kubectl, CI and the REST API each need one."

    def get_queryset(self, request: HttpRequest) -> QuerySet[Token]:
        return tokens.managed_by(author_of(request), user_of(request)).order_by("-pk")

    def buttons(self, request: HttpRequest) -> Mapping[str, str]:
        return {"Issue a token": "admin:add_token", "Download a kubeconfig": "admin:kubeconfig"}

    @admin.display(ordering="expires_at")
    def state(self, token: Token) -> str:
        return format_html('<span class="cp-badge cp-{}">{}</span>', _TONES[token.state], token.state)

    @admin.display(ordering="created_at")
    def created(self, token: Token) -> str:
        return moment(token.created_at)

    @admin.display(ordering="last_used_at")
    def last_use(self, token: Token) -> str:
        return moment(token.last_used_at) or "none recorded"

    @admin.display(ordering="expires_at")
    def expiry(self, token: Token) -> str:
        return moment(token.expires_at)

    @admin.display(description="Action")
    def revocation(self, token: Token) -> str:
        return lists.ending("Revoke", "revoke_token", token)


def _form(request: HttpRequest, base: Object) -> Form:
    others = [account.username for account in users.service_accounts()] if access_of(request).is_superuser else []
    return scopes.form_for(request, tokens.TokenSpec, base, user=others)


def _issued(request: HttpRequest, sent: Object, issue: Callable[[tokens.TokenSpec], str]) -> Done:
    spec = parsed(tokens.TokenSpec, sent)
    return once(request, lambda: Done(f"Issued the token {spec.name}.", reverse("admin:tokens"), secret=issue(spec)))


def add(request: HttpRequest) -> HttpResponse:
    def issue(sent: Object) -> HttpResponse:
        done = _issued(request, sent, lambda spec: tokens.issue(author_of(request), user_of(request), spec)[1])
        return reveal(request, done, "token", "Send it in the header Authorization: Bearer TOKEN.")

    form = _form(request, {})
    return form.submit(issue) or form_page(request, "Issue a token", form, "Issue", "tokens")


def add_kubeconfig(request: HttpRequest) -> HttpResponse:
    def issue(sent: Object) -> HttpResponse:
        done = _issued(request, sent, lambda spec: tokens.issue_kubeconfig(author_of(request), user_of(request), spec))
        advice = "Point KUBECONFIG or kubectl --kubeconfig at the file."
        return reveal(request, done, "kubeconfig", advice, "controlplane.kubeconfig")

    form = _form(request, {"name": "kubeconfig", "days": 30})
    lead = "It gets a new token, and a context for each cluster that the token covers. A namespace is set in them too."
    return form.submit(issue) or form_page(request, "Download a kubeconfig", form, "Issue", "tokens", lead=lead)


@answering_repeats
def revoke(request: HttpRequest, key: int) -> HttpResponse:
    author, user, home = author_of(request), user_of(request), reverse("admin:tokens")
    token = tokens.find(author, user, key)

    def facts() -> Object:
        issued = tokens.family_of(token, Token.objects.select_related("user", "cluster"))[1:]
        return {"affected": {"These were issued through it, and end too": list(map(scopes.described, issued))}}

    def act(entered: Object) -> Done:
        tokens.revoke(author, user, key)
        return Done(f"Revoked the token {token}.", way_back(request, home))

    effect = f"Whatever uses it is shut out at once. It has up to the role {token.role}, in {scopes.place_of(token)}."
    return confirm(request, Question(f"Revoke the token {token}", "Revoke", effect, home, is_final=True), facts, act)
