"""Notifiers and their deliveries. Their URLs never leave the server."""

from rest_framework.request import Request
from rest_framework.response import Response

from api.base import View
from controlplane.administration import notifiers
from controlplane.administration.notifiers import NotifierDocument
from controlplane.documents.reading import read_object
from controlplane.notifications import delivering
from controlplane.notifications.models import Notifier
from controlplane.store import paging

DEFAULT_PAGE = 200


def _answer(notifier: Notifier, key: str, status: int = 200) -> Response:
    made = {"secret": key} if key else {}
    return Response(notifiers.document(notifier) | made, status=status, headers={"Cache-Control": "no-store"})


class Notifiers(View):
    write_parameters = ()
    bodies = {"post": NotifierDocument}

    def get(self, request: Request) -> Response:
        """The notifiers that you may manage."""
        return Response({"items": notifiers.documents(notifiers.managed_by(self.author.access))})

    def post(self, request: Request) -> Response:
        """Add a notifier. If a signing key is made for it, this answer is the only place that shows it."""
        return _answer(*notifiers.add(self.author, read_object(self.body())), status=201)


class OneNotifier(View):
    write_parameters = ()
    bodies = {"put": NotifierDocument, "patch": "patch"}

    def get(self, request: Request, notifier: str) -> Response:
        """A notifier, and whether its messages arrive."""
        return Response(notifiers.document(notifiers.find(self.author, notifier)))

    def put(self, request: Request, notifier: str) -> Response:
        """Change a notifier. A URL or secret that is left out stays."""
        return _answer(*notifiers.change(self.author, notifier, read_object(self.body())))

    def patch(self, request: Request, notifier: str) -> Response:
        """Change part of a notifier, with a merge patch."""
        return _answer(*notifiers.change(self.author, notifier, read_object(self.body()), is_patch=True))

    def delete(self, request: Request, notifier: str) -> Response:
        """Remove a notifier, with what it has yet to deliver."""
        return Response(notifiers.remove(self.author, notifier))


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
        rows = rows.filter(pk__lt=before) if (before := self.number("continue")) else rows
        limit = paging.page_size(self.number("limit"), DEFAULT_PAGE)
        found = list(rows[: limit + 1])
        metadata = {"continue": str(found[limit - 1].pk)} if len(found) > limit else {}
        return Response({"metadata": metadata, "items": list(map(notifiers.delivery_document, found[:limit]))})
