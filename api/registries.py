"""The routes that repositories and notifiers have in common. Their secrets never leave the server."""

from typing import Any

from rest_framework.request import Request
from rest_framework.response import Response

from api.base import View
from controlplane.administration.registries import Registry, Saved
from controlplane.documents.reading import read_object
from controlplane.documents.values import Object


class _RegistryView(View):
    registry: Registry
    write_parameters = ()

    @classmethod
    def summary_of(cls, method: str) -> str:
        return super().summary_of(method).format(noun=cls.registry.noun)

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        self.registry.require_manager(self.author)

    def sent(self) -> Object:
        return read_object(self.body())

    def answer(self, saved: Saved, status: int = 200) -> Response:
        made = {"secret": saved.secret} if saved.secret else {}
        headers = {"Cache-Control": "no-store"} | ({"Warning": f'299 - "{saved.warning}"'} if saved.warning else {})
        return Response(self.registry.document(saved.row) | made, status=status, headers=headers)


class Entries(_RegistryView):
    def get(self, request: Request) -> Response:
        """Each {noun} that you may manage."""
        return Response({"items": self.registry.documents(self.registry.managed_by(self.author))})

    def post(self, request: Request) -> Response:
        """Add a {noun}. No later answer shows a secret of it."""
        return self.answer(self.registry.add(self.author, self.sent()), status=201)


class Entry(_RegistryView):
    @property
    def name_in_route(self) -> str:
        return str(self.kwargs[self.registry.noun])

    def get(self, request: Request, **route: str) -> Response:
        """A {noun}, with its status and without its secrets."""
        return Response(self.registry.document(self.registry.find(self.author, self.name_in_route)))

    def put(self, request: Request, **route: str) -> Response:
        """Change a {noun}. A secret that is left out stays."""
        return self.answer(self.registry.change(self.author, self.name_in_route, self.sent()))

    def patch(self, request: Request, **route: str) -> Response:
        """Change part of a {noun}, with a merge patch."""
        return self.answer(self.registry.change(self.author, self.name_in_route, self.sent(), is_patch=True))

    def delete(self, request: Request, **route: str) -> Response:
        """Remove a {noun}, with its secrets."""
        return Response(self.registry.remove(self.author, self.name_in_route))
