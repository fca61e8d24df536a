"""What holds for every request: the limits, and the content security policy."""

from collections.abc import Callable
from urllib.parse import unquote

from django.conf import settings
from django.http import HttpRequest, HttpResponse, JsonResponse

from controlplane.documents.limits import BODY_TOO_LARGE, MAX_BODY_BYTES
from controlplane.store.errors import BadRequest, Refusal, TooLarge

Handler = Callable[[HttpRequest], HttpResponse]
# The YAML editor and the API browser set styles from script.
_POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
    "object-src 'none'; base-uri 'none'; frame-ancestors 'none'"
)


def body_too_large(request: HttpRequest) -> TooLarge:
    if "fieldManager=kubectl-client-side-apply" in request.META.get("QUERY_STRING", ""):
        return TooLarge(f"{BODY_TOO_LARGE} kubectl apply sends a document twice over; with --server-side, only once.")
    return TooLarge(BODY_TOO_LARGE)


def _refusal(request: HttpRequest) -> Refusal | None:
    length = request.META.get("CONTENT_LENGTH") or ""
    if length.isdecimal() and int(length) > MAX_BODY_BYTES:
        return body_too_large(request)
    if "\0" in request.path + unquote(request.META.get("QUERY_STRING", "")):
        return BadRequest("The URL holds a NUL character.")
    if request.META.get("QUERY_STRING", "").count("&") >= settings.DATA_UPLOAD_MAX_NUMBER_FIELDS:
        return BadRequest("The URL has too many parameters.")
    return None


def refuse_unreadable_requests(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponse:
        if refusal := _refusal(request):
            return JsonResponse(refusal.as_status(), status=refusal.code)
        return get_response(request)

    return middleware


def set_content_security_policy(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        response.headers["Content-Security-Policy"] = _POLICY
        return response

    return middleware
