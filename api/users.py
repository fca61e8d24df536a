"""Users and groups, for superusers. Passwords never leave the server."""

from typing import Any

from rest_framework.request import Request
from rest_framework.response import Response

from api.base import View
from controlplane.administration import audit, directory, users
from controlplane.documents.reading import read_object


class _Directory(View):
    write_parameters = ()

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        audit.require_superuser(self.author, "see or change users and groups")

    @property
    def name_in_route(self) -> str:
        """A name may hold a slash, so the route takes the final one along."""
        return str(self.kwargs["name"]).removesuffix("/")


class Users(_Directory):
    bodies = {"post": directory.UserDocument}

    def get(self, request: Request) -> Response:
        """People and service accounts."""
        return Response({"items": directory.user_documents()})

    def post(self, request: Request) -> Response:
        """Add a user. One without a password is a service account."""
        return Response(directory.add_user(self.author, read_object(self.body())), status=201)


class OneUser(_Directory):
    bodies = {"put": directory.UserDocument, "patch": "patch"}

    def get(self, request: Request, name: str) -> Response:
        """A user, with their groups."""
        return Response(directory.user_document(directory.find_user(self.name_in_route)))

    def put(self, request: Request, name: str) -> Response:
        """Change a user. A password that is left out stays, and an empty one is disabled."""
        return Response(directory.change_user(self.author, self.name_in_route, read_object(self.body())))

    def patch(self, request: Request, name: str) -> Response:
        """Change part of a user, with a merge patch."""
        return Response(directory.change_user(self.author, self.name_in_route, read_object(self.body()), is_patch=True))

    def delete(self, request: Request, name: str) -> Response:
        """Delete a user, with their grants and tokens."""
        return Response(directory.delete_user(self.author, self.name_in_route))


class Unlock(_Directory):
    def post(self, request: Request, name: str) -> Response:
        """Lift the lock that wrong passwords have caused."""
        with users.changing():
            users.unlock(self.author, user := directory.find_user(name))
        return Response(directory.user_document(user))


class Groups(_Directory):
    bodies = {"post": directory.GroupDocument}

    def get(self, request: Request) -> Response:
        """The groups, with their members."""
        return Response({"items": directory.group_documents()})

    def post(self, request: Request) -> Response:
        """Add a group. A user joins it through their spec.groups."""
        return Response(directory.save_group(self.author, read_object(self.body())), status=201)


class OneGroup(_Directory):
    bodies = {"put": directory.GroupDocument}

    def get(self, request: Request, name: str) -> Response:
        """A group, with its members."""
        return Response(directory.group_document(directory.find_group(self.name_in_route)))

    def put(self, request: Request, name: str) -> Response:
        """Rename a group."""
        return Response(directory.save_group(self.author, read_object(self.body()), self.name_in_route))

    def delete(self, request: Request, name: str) -> Response:
        """Delete a group, with its grants."""
        return Response(directory.delete_group(self.author, self.name_in_route))
