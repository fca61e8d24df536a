"""A form counts once, however often it is sent.

Django masks the CSRF token anew for each page, so what is posted tells one showing of a form from any other.
"""

from base64 import urlsafe_b64encode
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from datetime import timedelta
from functools import wraps
from typing import Any

import orjson
from cryptography.fernet import Fernet
from django.conf import settings
from django.contrib import messages
from django.db import transaction
from django.db.models.functions import Now
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils import timezone
from django.utils.crypto import salted_hmac

from controlplane import db
from controlplane.dashboard.models import Receipt
from controlplane.store.errors import Refusal

View = Callable[..., HttpResponse]
# Long enough for a double click, whose first answer the browser drops.
SECRET_REPEATED_FOR = timedelta(seconds=10)


@dataclass(frozen=True)
class Done:
    """What really happened, and where to go next."""

    message: str
    url: str
    level: int = messages.SUCCESS
    # Such as a new token. A later repeat gets none.
    secret: str = ""

    def respond(self, request: HttpRequest) -> HttpResponse:
        waiting: Any = messages.get_messages(request)
        is_waiting = self.message in [one.message for one in waiting]
        waiting.used = False
        if not is_waiting:
            messages.add_message(request, self.level, self.message)
        return redirect(self.url)


def once(request: HttpRequest, act: Callable[[], Done]) -> Done:
    """Act, in one transaction, unless this form has been acted on. If `act` raises, the form may be sent again."""
    with transaction.atomic():
        if not _is_from_a_page(request):
            return act()
        digest = _digest(request)
        # This waits for a twin that is under way.
        if not db.insert(Receipt, [{"digest": digest, "outcome": ""}], "ON CONFLICT DO NOTHING RETURNING 1"):
            return _opened(request, Receipt.objects.get(pk=digest))
        done = act()
        Receipt.objects.filter(pk=digest).update(outcome=_cipher(request).encrypt(orjson.dumps(asdict(done))).decode())
    # Signing in again changes the CSRF secret, so no form outlives a session.
    Receipt.objects.filter(time__lt=Now() - timedelta(seconds=2 * settings.SESSION_COOKIE_AGE)).delete()
    return done


def earlier(request: HttpRequest) -> Done | None:
    """What came of this form, if it has been acted on."""
    receipt = Receipt.objects.filter(pk=_digest(request)).first() if _is_from_a_page(request) else None
    return _opened(request, receipt) if receipt else None


def answering_repeats(view: View) -> View:
    """For a view that would refuse a repeat before it gets to `once`, as when it has removed its own subject."""

    @wraps(view)
    def run(request: HttpRequest, *arguments: Any, **route: Any) -> HttpResponse:
        if done := earlier(request):
            return done.respond(request)
        try:
            return view(request, *arguments, **route)
        except Refusal:
            if done := earlier(request):
                return done.respond(request)
            raise

    return run


def _is_from_a_page(request: HttpRequest) -> bool:
    return "csrfmiddlewaretoken" in request.POST


def _keyed(request: HttpRequest, purpose: str) -> bytes:
    sent = orjson.dumps([request.user.pk, request.get_full_path(), sorted(request.POST.lists())])
    return salted_hmac(f"{__name__}.{purpose}", sent, algorithm="sha256").digest()


def _digest(request: HttpRequest) -> str:
    return _keyed(request, "digest").hex()


def _cipher(request: HttpRequest) -> Fernet:
    return Fernet(urlsafe_b64encode(_keyed(request, "cipher")))


def _opened(request: HttpRequest, receipt: Receipt) -> Done:
    done = Done(**orjson.loads(_cipher(request).decrypt(receipt.outcome)))
    return done if timezone.now() - receipt.time < SECRET_REPEATED_FOR else replace(done, secret="")
