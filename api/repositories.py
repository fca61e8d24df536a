"""The registry of repositories. Secrets never leave the server."""

from rest_framework.request import Request
from rest_framework.response import Response

from api import registries
from api.base import View
from controlplane.administration import repositories
from controlplane.administration.repositories import RepositoryDocument
from controlplane.repositories import checks


class Repositories(registries.Entries):
    registry = repositories.REGISTRY
    bodies = {"post": RepositoryDocument}


class OneRepository(registries.Entry):
    registry = repositories.REGISTRY
    bodies = {"put": RepositoryDocument, "patch": "patch"}


class Check(View):
    read_parameters = ("url",)

    def get(self, request: Request, repository: str) -> Response:
        """Connect now, with the repository's credentials."""
        return Response(checks.check(repositories.find(self.author, repository), self.parameter("url")))
