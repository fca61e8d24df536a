"""The pages for grants and tokens, and the kubeconfig download."""

from collections.abc import Callable
from typing import TypeVar

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from controlplane.accounts import users
from controlplane.accounts.models import Role
from controlplane.administration import grants, tokens
from controlplane.administration.scopes import ScopeSpec
from controlplane.dashboard.pages import access_of, author_of, page, user_of
from controlplane.dashboard.schema_form import SchemaForm
from controlplane.kinds.json_schema import schema_of
from controlplane.kinds.registry import installed
from controlplane.kinds.schema import Model
from controlplane.store.errors import Forbidden, Invalid, Refusal
from controlplane.store.validation import parsed

ModelT = TypeVar("ModelT", bound=Model)
T = TypeVar("T")


def _submit(
    request: HttpRequest, model: type[ModelT], save: Callable[[ModelT], T], **more_choices: list[str]
) -> tuple[SchemaForm, T | None]:
    """A field whose `more_choices` are empty is left out."""
    schema = schema_of(model)
    choices = more_choices | {
        "cluster": [cluster.name for cluster in access_of(request).clusters()],
        "kind": [provider.parent.name for provider in installed().all()],
    }
    offered = [name for name in schema["properties"] if more_choices.get(name) != [] or name in request.POST]
    # Whom or what it is for comes before the scope.
    names = sorted(offered, key=lambda name: name in ScopeSpec.model_fields)
    fields = {name: schema["properties"][name] | ({"enum": choices[name]} if name in choices else {}) for name in names}
    form = SchemaForm(schema | {"properties": fields}, {}, request.POST or None)
    try:
        if (sent := form.document()) is not None:
            return form, save(parsed(model, sent))
    except Invalid as invalid:
        form.show(invalid.causes)
    except Refusal as refusal:
        form.add_error(None, str(refusal))
    return form, None


def _key_to_remove(request: HttpRequest) -> int | None:
    text = request.POST.get("remove", "")[:18]
    return int(text) if text.isdecimal() else None


def manage_grants(request: HttpRequest) -> HttpResponse:
    author = author_of(request)
    if not author.access.has_role(Role.ADMIN):
        raise Forbidden("You need the role admin somewhere to manage grants.")
    if key := _key_to_remove(request):
        messages.success(request, f"Withdrew {grants.withdraw(author, key)['metadata']['name']}.")
        return redirect("admin:grants")
    form, given = _submit(request, grants.GrantSpec, lambda spec: grants.give(author, spec))
    if given:
        messages.success(request, f"Granted {given}.")
        return redirect("admin:grants")
    return page(request, "grants", "Grants", form=form, grants=grants.managed_by(author.access))


def manage_tokens(request: HttpRequest) -> HttpResponse:
    author, user = author_of(request), user_of(request)
    if key := _key_to_remove(request):
        messages.success(request, f"Revoked {tokens.revoke(author, user, key)['metadata']['name']}.")
        return redirect("admin:tokens")
    others = [account.username for account in users.service_accounts()] if author.access.is_superuser else []
    form, issued = _submit(request, tokens.TokenSpec, lambda spec: tokens.issue(author, user, spec), user=others)
    return page(request, "tokens", "Tokens", form=form, issued=issued, tokens=tokens.managed_by(author, user))


def download_kubeconfig(request: HttpRequest) -> HttpResponse:
    if request.method != "POST":
        return redirect("admin:tokens")
    spec = tokens.TokenSpec(name="kubeconfig", days=30)
    kubeconfig = tokens.issue_kubeconfig(author_of(request), user_of(request), spec)
    attachment = {"Content-Disposition": 'attachment; filename="controlplane.kubeconfig"'}
    return HttpResponse(kubeconfig, content_type="application/yaml", headers=attachment)
