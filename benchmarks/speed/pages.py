"""An address for every page in the site's URL table, so that a new page is measured without being listed here."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from django.contrib import admin
from django.contrib.auth.models import Group, User
from django.urls import URLResolver, reverse

from benchmarks.speed.installation import Samples
from controlplane.accounts.models import Grant, Token
from controlplane.administration import grants, notifiers, repositories, tokens
from controlplane.dashboard.actions import ACTIONS
from controlplane.engine.models import InventoryItem
from controlplane.store.models import Resource
from controlplane.store.revisions import OPERATOR

# They take only a POST, or are no pages.
_LEFT_OUT = ("logout", "login", "jsi18n", "autocomplete", "view_on_site", "unlock")
_QUERIES = {
    "resources": ["kind=Fleet", "state=Stalled", "q=deploy/web", "q=absent", "page=2"],
    "matrix": ["state=Stalled", "q=2.1.1", "labels=env=staging"],
    "history": ["q=deploy/web", "q=absent", "entry=revision"],
    "add": ["kind=Bundle"],
}


def add_administration(user: User, own_address: str) -> None:
    """One of each thing that has pages of its own. Nothing is sent to the address, since no worker runs."""
    Group.objects.create(name="team")
    grants.give(OPERATOR, grants.GrantSpec(group="team", role="view"))
    tokens.issue(OPERATOR, user, tokens.TokenSpec(name="ci"))
    document = {"metadata": {"name": "sandbox"}, "spec": {"url": own_address}}
    repositories.register(OPERATOR, document)
    notifiers.add(OPERATOR, document)


def routes(patterns: Sequence[Any]) -> Iterator[tuple[str, list[str]]]:
    """Each name with its parameters."""
    for one in patterns:
        if isinstance(one, URLResolver):
            yield from routes(one.url_patterns)
        elif one.name and not one.name.endswith(_LEFT_OUT):
            yield one.name, list(one.pattern.regex.groupindex)


def every_page(samples: Samples) -> dict[str, str]:
    """By a name for the figures. It fails on a route whose parameters it cannot fill."""
    models: dict[str, Any] = {"user": User, "group": Group, "grant": Grant, "token": Token}
    workload = InventoryItem.objects.get(owner=samples.application, kind="Deployment").uid
    found = {}
    for name, parameters in routes(admin.site.get_urls()):
        values = {"uid": samples.gone if name == "restore" else samples.application, "child": workload}
        values |= {"name": "reconcile" if name == "act" else "sandbox", "app_label": "auth"}
        if model := next((model for word, model in models.items() if word in name.split("_")), None):
            values |= dict.fromkeys(("key", "id", "object_id"), model.objects.earliest("pk").pk)
        found[name] = reverse(f"admin:{name}", kwargs={parameter: values[parameter] for parameter in parameters})
        found |= {f"{name}?{query}": f"{found[name]}?{query}" for query in _QUERIES.get(name, [])}
    found["delete_many"] += f"?uid={samples.application}"
    for action in set(ACTIONS) - {"reconcile"}:
        found[f"act, {action}"] = reverse("admin:act", args=[samples.application, action]) + "?revision=1"
    found["act, approve"] = reverse("admin:act", args=[samples.fleet, "approve"]) + "?wave=prod&generation=1"
    failing = Resource.objects.filter(state="Stalled").distinct("kind").values_list("kind", "pk")
    for which, uid in (asdict(samples) | {f"failing {kind}": uid for kind, uid in failing}).items():
        found[f"resource, {which}"] = reverse("admin:resource", args=[uid])
    del found["resource, application"]
    for name in ("edit", "compare"):
        found[f"{name}, large"] = reverse(f"admin:{name}", args=[samples.large])
    found["act, delete large"] = reverse("admin:act", args=[samples.large, "delete"])
    return dict(sorted(found.items()))
