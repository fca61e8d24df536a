"""Who is asking, and whether they may."""

from django.contrib.auth.models import User
from rest_framework.authentication import BaseAuthentication
from rest_framework.permissions import BasePermission
from rest_framework.request import Request
from rest_framework.views import APIView

from controlplane.accounts.models import Token
from controlplane.store.errors import Forbidden, Unauthorized


class BearerToken(BaseAuthentication):
    """Cookies count for nothing here, so no other site can make a browser write."""

    def authenticate(self, request: Request) -> tuple[User, Token]:
        scheme, _, secret = request.headers.get("Authorization", "").strip().partition(" ")
        if scheme.lower() != "bearer":
            raise Unauthorized("Send a token in the header `Authorization: Bearer TOKEN`.")
        token = Token.find(secret.strip())
        if token is None:
            raise Unauthorized("The token is unknown or revoked.")
        return token.user, token


class Superuser(BasePermission):
    def has_permission(self, request: Request, view: APIView) -> bool:
        if not getattr(request.user, "is_superuser", False):
            raise Forbidden(f"Only superusers may use this API, and {request.user} is not one.")
        return True
