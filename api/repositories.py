"""The registry of repositories. Secrets never leave the server."""

from rest_framework.request import Request
from rest_framework.response import Response

from api.base import View
from controlplane.administration import repositories
from controlplane.administration.repositories import RepositoryDocument
from controlplane.documents.reading import read_object
from controlplane.documents.values import Object
from controlplane.repositories import checks


class _Registry(View):
    write_parameters = ()

    def sent(self) -> Object:
        repositories.require_manager(self.author)
        return read_object(self.body())


class Repositories(_Registry):
    bodies = {"post": RepositoryDocument}

    def get(self, request: Request) -> Response:
        """The registered repositories."""
        return Response({"items": repositories.documents(self.author)})

    def post(self, request: Request) -> Response:
        """Register a repository."""
        return Response(repositories.document(repositories.register(self.author, self.sent())), status=201)


class OneRepository(_Registry):
    bodies = {"put": RepositoryDocument, "patch": "patch"}

    def get(self, request: Request, repository: str) -> Response:
        """A repository, with the names of its secrets and its webhook's URL."""
        return Response(repositories.document(repositories.find(self.author, repository)))

    def put(self, request: Request, repository: str) -> Response:
        """Change a repository. A secret that is left out stays, and an empty one is removed."""
        return self.change(repository, is_patch=False)

    def patch(self, request: Request, repository: str) -> Response:
        """Change part of a repository, with a merge patch."""
        return self.change(repository, is_patch=True)

    def delete(self, request: Request, repository: str) -> Response:
        """Remove a repository. Its bundles keep what they last rendered."""
        return Response(repositories.document(repositories.remove(self.author, repository)))

    def change(self, name: str, is_patch: bool) -> Response:
        repository, warning = repositories.change(self.author, name, self.sent(), is_patch=is_patch)
        headers = {"Warning": f'299 - "{warning}"'} if warning else None
        return Response(repositories.document(repository), headers=headers)


class Check(View):
    read_parameters = ("url",)

    def get(self, request: Request, repository: str) -> Response:
        """Connect now, with the repository's credentials."""
        return Response(checks.check(repositories.find(self.author, repository), self.parameter("url")))
