"""Notifiers and their deliveries. Their URLs never leave the server."""

from rest_framework.request import Request
from rest_framework.response import Response

from api import registries
from api.base import View
from controlplane.administration import notifiers
from controlplane.administration.notifiers import NotifierDocument
from controlplane.notifications import delivering
from controlplane.store import paging

DEFAULT_PAGE = 200


class Notifiers(registries.Entries):
    registry = notifiers.REGISTRY
    bodies = {"post": NotifierDocument}


class OneNotifier(registries.Entry):
    registry = notifiers.REGISTRY
    bodies = {"put": NotifierDocument, "patch": "patch"}


class Test(View):
    write_parameters = ()

    def post(self, request: Request, notifier: str) -> Response:
        """Send a test message now, and answer with its delivery."""
        delivery = delivering.send_test(notifiers.find(self.author, notifier), self.author.name)
        return Response(notifiers.delivery_document(delivery))


class Deliveries(View):
    read_parameters = ("limit", "continue")

    def get(self, request: Request, notifier: str) -> Response:
        """Its messages and what became of them, newest first."""
        rows = notifiers.deliveries_of(self.author, notifiers.find(self.author, notifier))
        after = paging.key_in(self.parameter("continue"), int)
        page = paging.Pager(rows, {"-pk": int}).page(after, paging.page_size(self.number("limit"), DEFAULT_PAGE))
        metadata = {"continue": paging.token_for(page.next)} if page.next else {}
        return Response({"metadata": metadata, "items": list(map(notifiers.delivery_document, page.items))})
