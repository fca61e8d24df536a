"""The pages of notifiers."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from controlplane.administration import notifiers
from controlplane.dashboard.pages import author_of, page
from controlplane.dashboard.schema_form import SchemaForm
from controlplane.kinds.json_schema import schema_of
from controlplane.notifications import delivering
from controlplane.notifications.models import Notifier
from controlplane.store.errors import Invalid, Refusal

SHOWN_DELIVERIES = 50


def show_all(request: HttpRequest) -> HttpResponse:
    found = notifiers.documents(notifiers.managed_by(author_of(request)))
    return page(request, "notifiers", "Notifiers", notifiers=found)


def show(request: HttpRequest, name: str) -> HttpResponse:
    """Posting to it sends a test."""
    notifier = notifiers.find(author_of(request), name)
    if request.method != "POST":
        return _page_of(request, notifier)
    if problem := delivering.send_test(notifier, author_of(request).name).problem:
        messages.error(request, f"The test was not delivered. {problem}")
    else:
        messages.success(request, f"{notifier.receiver} took the test.")
    return redirect("admin:notifier", name)


def _page_of(request: HttpRequest, notifier: Notifier, key: str = "") -> HttpResponse:
    latest = notifiers.deliveries_of(author_of(request), notifier)[:SHOWN_DELIVERIES]
    values = {"notifier": notifiers.document(notifier), "deliveries": list(map(notifiers.delivery_document, latest))}
    return page(request, "manage/notifier", f"Notifier {notifier}", 200, key=key, **values)


def edit(request: HttpRequest, name: str = "") -> HttpResponse:
    author = author_of(request)
    base = notifiers.document(notifiers.find(author, name)) if name else {"metadata": {}, "spec": {}}
    whole = schema_of(notifiers.NotifierDocument)
    parts = {part: whole["properties"][part] for part in (["spec"] if name else ["metadata", "spec"])}
    form = SchemaForm(whole | {"properties": parts}, base, request.POST or None)
    if (sent := form.document()) is not None:
        try:
            saved, key, _ = notifiers.change(author, name, sent) if name else notifiers.add(author, sent)
        except Invalid as invalid:
            form.show(invalid.causes)
        except Refusal as refusal:
            form.add_error(None, str(refusal))
        else:
            messages.success(request, f"Saved the notifier {saved}.")
            return _page_of(request, saved, key) if key else redirect("admin:notifier", saved.name)
    return page(request, "notifier_form", f"Edit notifier {name}" if name else "Add a notifier", form=form)


def remove(request: HttpRequest, name: str) -> HttpResponse:
    notifier = notifiers.find(author_of(request), name)
    if request.method == "POST":
        notifiers.remove(author_of(request), name)
        messages.success(request, f"Removed the notifier {name}.")
        return redirect("admin:notifiers")
    effect = f"Its URL is deleted, and {notifier.receiver} gets no more messages, not even those that are waiting."
    action = {"label": "Remove", "effect": effect, "is_final": True}
    return page(request, "confirm", f"Remove notifier {notifier}", form=forms.Form(), action=action)
