"""Who is asking."""

from django.contrib.auth.models import User
from rest_framework.authentication import BaseAuthentication
from rest_framework.request import Request

from controlplane.accounts.models import Token
from controlplane.store.errors import Unauthorized


class BearerToken(BaseAuthentication):
    """Cookies count for nothing here, so no other site can make a browser write."""

    def authenticate(self, request: Request) -> tuple[User, Token]:
        scheme, _, secret = request.headers.get("Authorization", "").strip().partition(" ")
        if scheme.lower() != "bearer":
            raise Unauthorized("Send a token in the header `Authorization: Bearer TOKEN`.")
        token = Token.find(secret.strip())
        if token is None:
            raise Unauthorized("The token is unknown, expired or revoked.")
        return token.user, token
