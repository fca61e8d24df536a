"""What the pages of repositories and notifiers share."""

from collections.abc import Callable, Sequence
from typing import Any

from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.urls import reverse

from controlplane.administration.registries import Registry
from controlplane.dashboard.confirmations import Done, Question, confirm, once
from controlplane.dashboard.manage import lists
from controlplane.dashboard.manage.forms import Form, editable, form_page, reveal
from controlplane.dashboard.pages import author_of
from controlplane.documents.values import Object
from controlplane.kinds.json_schema import schema_of


class RegistryListing(lists.Listing):
    registry: Registry
    list_filter = [lists.by_listed("cluster", "clusters"), lists.by_listed("namespace", "namespaces")]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return self.registry.managed_by(author_of(request))

    def prepare(self, request: HttpRequest, rows: list[Any]) -> None:
        self.statuses = {one["metadata"]["name"]: one["status"] for one in self.registry.documents(rows)}

    @admin.display(description="Clusters")
    def in_clusters(self, row: Any) -> str:
        return lists.listed(row.clusters)

    @admin.display(description="Namespaces")
    def in_namespaces(self, row: Any) -> str:
        return lists.listed(row.namespaces)


def edit(
    request: HttpRequest, registry: Registry, name: str, home: str, removed: Sequence[str] = (), template: str = "form"
) -> HttpResponse:
    """Without a name it adds one. `removed` names secrets that are to go."""
    author, noun = author_of(request), registry.noun
    registry.require_manager(author)
    base = registry.document(registry.find(author, name)) if name else editable({})
    whole = schema_of(registry.schema)
    parts = {part: whole["properties"][part] for part in (["spec"] if name else ["metadata", "spec"])}
    form = Form(whole | {"properties": parts}, base, request.POST or None)

    def save(sent: Object) -> Done:
        form.require_current(sent)
        sent["spec"] = dict.fromkeys(removed, "") | sent.get("spec", {})
        saved = registry.change(author, name, sent) if name else registry.add(author, sent)
        message, url = f"Saved the {noun} {saved.row}. {saved.warning}", reverse(f"admin:{noun}", args=[saved.row.name])
        return Done(message.strip(), url, messages.WARNING if saved.warning else messages.SUCCESS, saved.secret)

    def respond(sent: Object) -> HttpResponse:
        done = once(request, lambda: save(sent))
        return (
            reveal(request, done, "signing key", "Give it to the receiver.") if done.secret else done.respond(request)
        )

    title = f"Edit {noun} {name}" if name else f"Add a {noun}"
    return form.submit(respond) or form_page(request, title, form, "Save", home, template, removed=removed)


def remove(
    request: HttpRequest, registry: Registry, name: str, home: str, effect: str, affected: Callable[[Any], Object]
) -> HttpResponse:
    author, url = author_of(request), reverse(f"admin:{home}")

    def facts() -> Object:
        row = registry.find(author, name)
        # Each save encrypts anew.
        return {"affected": affected(row), "version": row.encrypted_secrets}

    def act(entered: Object) -> Done:
        registry.remove(author, name)
        return Done(f"Removed the {registry.noun} {name}.", url)

    return confirm(
        request, Question(f"Remove {registry.noun} {name}", "Remove", effect, url, is_final=True), facts, act
    )
