"""Grants and tokens."""

from typing import Any

from rest_framework.request import Request
from rest_framework.response import Response

from api.base import View
from controlplane.administration import grants, pod_security, tokens


class Grants(View):
    write_parameters = ()
    bodies = {"post": grants.GrantSpec}

    def get(self, request: Request) -> Response:
        """The grants that you may manage."""
        return Response({"items": list(map(grants.document, grants.managed_by(self.author.access)))})

    def post(self, request: Request) -> Response:
        """Give a user or group a role."""
        grant = grants.give(self.author, self.options_body(grants.GrantSpec))
        headers = {"Warning": f'299 - "{warning}"'} if (warning := pod_security.warning_for(grant)) else None
        return Response(grants.document(grant), status=201, headers=headers)


class OneGrant(View):
    write_parameters = ()

    def delete(self, request: Request, id: int) -> Response:
        """Withdraw a grant."""
        return Response(grants.withdraw(self.author, id))


class _TokenView(View):
    write_parameters = ()

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        tokens.require_full(self.token)


class Tokens(_TokenView):
    bodies = {"post": tokens.TokenSpec}

    def get(self, request: Request) -> Response:
        """Your tokens; for a superuser, everyone's."""
        return Response({"items": list(map(tokens.document, tokens.managed_by(self.author, self.user)))})

    def post(self, request: Request) -> Response:
        """Issue a token to yourself or a service account. This answer is the only place that shows its secret."""
        token, secret = tokens.issue(self.author, self.user, self.options_body(tokens.TokenSpec), self.token)
        return Response(tokens.document(token) | {"secret": secret}, status=201, headers={"Cache-Control": "no-store"})


class OneToken(_TokenView):
    def delete(self, request: Request, id: int) -> Response:
        """Revoke a token."""
        return Response(tokens.revoke(self.author, self.user, id))
