"""JSON out, and every failure as a Kubernetes Status."""

from collections.abc import Iterable, Mapping
from typing import Any

import orjson
import structlog
from django.db import InterfaceError, InternalError, OperationalError
from rest_framework import exceptions
from rest_framework.negotiation import DefaultContentNegotiation
from rest_framework.renderers import BaseRenderer
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.documents.errors import UnreadableError
from controlplane.store.errors import BadRequest, MethodNotAllowed, Refusal, Unauthorized, Unavailable

log = structlog.get_logger("controlplane.api")


class JsonRenderer(BaseRenderer):
    media_type = "application/json"
    format = "json"
    charset = None

    def render(
        self,
        data: Any,
        accepted_media_type: str | None = None,
        renderer_context: Mapping[str, Any] | None = None,
    ) -> bytes:
        return orjson.dumps(data, option=orjson.OPT_APPEND_NEWLINE)


class AlwaysJson(DefaultContentNegotiation):
    def select_renderer(
        self, request: Request, renderers: Iterable[BaseRenderer], format_suffix: str | None = None
    ) -> tuple[BaseRenderer, str]:
        return JsonRenderer(), JsonRenderer.media_type


def answer_with_status(error: Exception, context: Mapping[str, Any]) -> Response:
    refusal = _as_refusal(error)
    headers = {"WWW-Authenticate": "Bearer"} if isinstance(refusal, Unauthorized) else None
    return Response(refusal.as_status(), status=refusal.code, headers=headers)


def _as_refusal(error: Exception) -> Refusal:
    match error:
        case Refusal():
            return error
        case UnreadableError():
            return BadRequest(f"Cannot read the body: {error}")
        case exceptions.MethodNotAllowed():
            return MethodNotAllowed(str(error))
        case OperationalError() | InterfaceError() | InternalError():
            log.warning("the database is unavailable", error=str(error))
            return Unavailable("The database is unavailable; try again.")
    log.error("request failed", exc_info=error)
    return Refusal("Internal error; the server's log has the details.")
