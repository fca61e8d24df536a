"""The pages that say why a request failed, and what to do about it."""

from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string

from controlplane.dashboard.pages import page

_BY_STATUS = {
    403: ("Not allowed", "Ask an admin for the access that you need, or sign in as someone who has it."),
    404: ("Not found", "Check the address. What was deleted is still in the history."),
}


def refused(request: HttpRequest, status: int, why: str) -> HttpResponse:
    title, advice = _BY_STATUS.get(status, ("That did not work", "Go back, and try again once that is mended."))
    return page(request, "refusal", title, status=status, why=why, advice=advice)


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return refused(request, 403, "Only a superuser may do that.")


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return refused(request, 404, "There is no page at this address.")


def stale_form(request: HttpRequest, reason: str = "") -> HttpResponse:
    why = "Nothing was done. The form is from before your last sign-in or from another site, or cookies are blocked."
    advice = (
        "Go back, copy what you typed, reload that page and send it again. If this keeps happening, "
        "the operator should check that CONTROLPLANE_URL is the address in your browser."
    )
    return page(request, "refusal", "The form has expired", status=403, why=why, advice=advice, detail=reason)


def locked_out(request: HttpRequest, response: HttpResponse | None, credentials: Any) -> HttpResponse:
    minutes = int(settings.AXES_COOLOFF_TIME.total_seconds() // 60)
    advice = f"Try again in {minutes} minutes, or ask a superuser to lift the lock. Tokens still work meanwhile."
    return page(request, "refusal", "Locked out", status=429, why="Too many wrong passwords.", advice=advice)


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    advice = "Check the address. If it is right, the operator should add its host to CONTROLPLANE_ALLOWED_HOSTS."
    return _standing_alone(
        400, "That did not work", "The request is malformed, too large, or for another host.", advice
    )


def server_error(request: HttpRequest) -> HttpResponse:
    advice = (
        "If you were saving something, look in the history whether it went through. Then try again. "
        "If this keeps happening, tell the operator the time and the address: the cause is in the web process's log."
    )
    return _standing_alone(500, "Something went wrong", "The server could not answer.", advice)


def _standing_alone(status: int, title: str, why: str, advice: str) -> HttpResponse:
    """With neither the session nor the database, which may be what failed."""
    values = {"site_header": "controlplane", "site_title": "controlplane", "title": title, "why": why, "advice": advice}
    return HttpResponse(render_to_string("controlplane/refusal.html", values), status=status)
