"""The way from a form to `administration`, and back to the person."""

from collections.abc import Callable
from typing import Any
from urllib.parse import quote

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.urls import reverse

from controlplane.dashboard.confirmations import Done, way_back
from controlplane.dashboard.pages import page
from controlplane.dashboard.schema_form import SchemaForm
from controlplane.documents.values import Object
from controlplane.store.errors import Conflict, Invalid, Refusal
from controlplane.store.installation import identity
from controlplane.store.revisions import diff_between


class Form(SchemaForm):
    """`headings` names the fields with which its sections start."""

    def __init__(self, schema: Object, base: Object, data: Any, headings: dict[str, str] | None = None) -> None:
        super().__init__(schema, base, data)
        self.base, self._headings = base, headings or {}
        self.version = identity().digest(editable(base))
        self.overwritten: list[Object] = []
        self.secret_fields = {slot.path[-1] for slot in self.slots if slot.schema.get("format") == "password"}

    def sections(self) -> list[tuple[str, list[Any]]]:
        sections: list[tuple[str, list[Any]]] = [("", [])]
        for slot in self.slots:
            if slot.name in self._headings:
                sections.append((self._headings[slot.name], []))
            sections[-1][1].append(self[slot.name])
        return sections

    def submit(self, save: Callable[[Object], HttpResponse]) -> HttpResponse | None:
        """None if it is to be shown, with whatever was wrong."""
        try:
            if (sent := self.document()) is not None:
                return save(sent)
        except Invalid as invalid:
            self.show(invalid.causes)
        except Refusal as refusal:
            self.add_error(None, str(refusal))
        return None

    def require_current(self, would_be: Object) -> None:
        """A form that was opened before another's change would take that back."""
        if self.data.get("version", self.version) != self.version:
            spec = {key: value for key, value in would_be.get("spec", {}).items() if key not in self.secret_fields}
            self.overwritten = diff_between(editable(self.base), editable(would_be | {"spec": spec}))
            raise Conflict("Nothing was saved, because someone changed it meanwhile. Save again to overwrite that.")


def editable(document: Object) -> Object:
    return {part: document.get(part, {}) for part in ("metadata", "spec")}


def form_page(
    request: HttpRequest, title: str, form: Form, label: str, home: str, template: str = "form", **values: Any
) -> HttpResponse:
    values |= {"return_to": way_back(request, reverse(f"admin:{home}"))}
    return page(request, f"manage/{template}", title, form=form, label=label, **values)


def reveal(request: HttpRequest, done: Done, what: str, advice: str, filename: str = "") -> HttpResponse:
    """The one page that shows a new secret."""
    if not done.secret:
        why = f"{done.message} A {what} is shown only once, and nothing new was made."
        return Done(why, done.url, messages.INFO).respond(request)
    download = {"filename": filename, "content": quote(done.secret)} if filename else None
    return page(request, "manage/secret", f"New {what}", done=done, advice=advice, download=download)
