"""The pages of notifiers."""

from collections.abc import Mapping

from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.html import format_html

from controlplane.accounts.models import Role
from controlplane.administration import notifiers
from controlplane.dashboard.confirmations import answering_repeats
from controlplane.dashboard.manage import lists, registries
from controlplane.dashboard.pages import access_of, author_of, page, require_role
from controlplane.dashboard.templatetags.dashboard import badge
from controlplane.documents.values import Object
from controlplane.notifications import delivering
from controlplane.notifications.models import Notifier

SHOWN_DELIVERIES = 50


class Notifiers(registries.RegistryListing):
    model, registry, row_page = Notifier, notifiers.REGISTRY, "notifier"
    list_display = ["name", "state", "receiver", "in_clusters", "in_namespaces", "told"]
    search_fields = ["name", "receiver"]
    search_help_text = "Name or receiver"
    when_empty = "None yet, so nobody is told when a release fails."

    def buttons(self, request: HttpRequest) -> Mapping[str, str]:
        return {"Add a notifier": "admin:add_notifier"} if access_of(request).has_role(Role.ADMIN) else {}

    def state(self, notifier: Notifier) -> str:
        status = self.statuses[notifier.name]
        waiting = f" {status['pending']} waiting." if status["pending"] else ""
        return format_html("{} {}{}", badge(status["state"]), status["message"], waiting)

    @admin.display(description="Events")
    def told(self, notifier: Notifier) -> str:
        return "commit statuses" if notifier.commit_status else lists.listed(notifier.events)


def show(request: HttpRequest, name: str) -> HttpResponse:
    """Posting to it sends a test."""
    author = author_of(request)
    notifier = notifiers.find(author, name)
    if request.method != "POST":
        latest = list(map(notifiers.delivery_document, notifiers.deliveries_of(author, notifier)[:SHOWN_DELIVERIES]))
        return page(
            request, "manage/notifier", f"Notifier {name}", notifier=notifiers.document(notifier), deliveries=latest
        )
    if problem := delivering.send_test(notifier, author.name).problem:
        messages.error(request, f"The test was not delivered. {problem}")
    else:
        messages.success(request, f"{notifier.receiver} took the test.")
    return redirect("admin:notifier", name)


def edit(request: HttpRequest, name: str = "") -> HttpResponse:
    require_role(request, Role.ADMIN, "manage notifiers")
    return registries.edit(request, notifiers.REGISTRY, name, "notifiers")


@answering_repeats
def remove(request: HttpRequest, name: str) -> HttpResponse:
    def affected(notifier: Notifier) -> Object:
        return {"This receiver gets no more messages": [notifier.receiver]}

    effect = "Its URL is deleted, and so are the messages that are waiting."
    return registries.remove(request, notifiers.REGISTRY, name, "notifiers", effect, affected)
