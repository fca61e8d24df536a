"""Who is asking, and what they should know of their rights."""

from urllib.parse import quote

from django.contrib.auth.models import User
from django.http.response import HttpResponseBase
from rest_framework.authentication import BaseAuthentication
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.accounts.access import Access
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
            raise Unauthorized("The token is unknown, expired or revoked.")
        if "Impersonate-User" in request.headers:
            # Ignoring it would answer, and act, with the sender's own rights.
            raise Forbidden("Impersonation (kubectl --as) is not served. Use a token of that user, or a narrowed one.")
        token.note_use()
        return token.user, token


def explain_lapse(response: HttpResponseBase, access: Access) -> None:
    """A list just comes back shorter, so every answer has the header, which kubectl prints."""
    if notice := access.lapse_notice:
        text = quote(notice, safe=" ,:/")
        response["Warning"] = ", ".join(filter(None, [response.get("Warning"), f'299 - "{text}"']))
        if isinstance(response, Response) and response.status_code in (403, 404):
            response.data["message"] += f" {notice}"
