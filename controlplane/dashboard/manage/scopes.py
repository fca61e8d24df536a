"""What the pages of grants and tokens share."""

from django.contrib import admin
from django.db.models import Q
from django.http import HttpRequest

from controlplane.accounts.models import Role, Scoped
from controlplane.administration.scopes import ScopeSpec
from controlplane.dashboard.manage.forms import Form
from controlplane.dashboard.manage.lists import Listing, by_case, by_field
from controlplane.dashboard.pages import access_of
from controlplane.documents.values import Object
from controlplane.kinds.json_schema import schema_of
from controlplane.kinds.registry import installed

FILTERS = [
    by_case("role", {role: Q(role=role) for role in Role.values}),
    # One that names no place holds in each.
    by_field("cluster", "cluster__name", also=Q(cluster=None)),
    by_field("namespace", also=Q(namespace="")),
]
SEARCHED = ["user__username", "cluster__name", "namespace", "kind"]


class ScopedListing(Listing):
    @admin.display(description="Role", ordering="role")
    def role_name(self, row: Scoped) -> str:
        return row.role

    @admin.display(description="Where", ordering="cluster__name")
    def place(self, row: Scoped) -> str:
        return place_of(row)


def place_of(row: Scoped) -> str:
    namespace = row.namespace and f"namespace {row.namespace}{' (trusted)' if row.trusted else ''}"
    return ", ".join(filter(None, [str(row.cluster or "all clusters"), namespace, row.kind and f"kind {row.kind}"]))


def described(row: Scoped) -> str:
    return f"{row}, in {place_of(row)}"


def form_for(request: HttpRequest, model: type[ScopeSpec], base: Object, **more_choices: list[str]) -> Form:
    """A field whose `more_choices` are empty is left out."""
    schema = schema_of(model)
    choices = more_choices | {
        "cluster": list(access_of(request).clusters().values_list("name", flat=True)),
        "kind": [provider.parent.name for provider in installed().all() if not provider.parent.internal],
    }
    offered = [name for name in schema["properties"] if more_choices.get(name) != [] or request.POST.get(name)]
    # Whom or what it is for comes before the scope.
    names = sorted(offered, key=lambda name: name in ScopeSpec.model_fields)
    fields = {name: schema["properties"][name] | ({"enum": choices[name]} if name in choices else {}) for name in names}
    return Form(schema | {"properties": fields}, base, request.POST or None, {"role": "What it may do, and where"})
