"""The program that runs Apprise for `services.py`: a request on each line, and an answer to each.

Apprise opens its own connections, so the address rule is enforced here, where they open. Its log lines may quote
the URL, so an answer names only a status or an error's type.
"""

import json
import logging
import signal
import smtplib
import sys
from typing import Any
from urllib.parse import urlsplit

import apprise
from requests import PreparedRequest, Response
from requests.adapters import HTTPAdapter

from controlplane.notifications.senders.errors import ONLY_SUPERUSERS
from controlplane.sources.access import Access
from controlplane.sources.errors import SourceError
from controlplane.sources.fetching.addresses import is_public, route_to

# Those that anyone may use. Of the others, some run programs or write to this host's own log.
_OPEN = {
    *("slack", "discord", "workflows", "gchat", "mmosts", "rockets", "tgram", "matrixs", "zulip", "wxteams"),
    *("mailtos", "sendgrid", "mailgun", "ses", "o365", "pagerduty", "opsgenie", "ntfys", "gotifys", "pover", "jsons"),
}
_ASSET = apprise.AppriseAsset(
    app_id="controlplane",
    app_desc="controlplane",
    app_url="",
    image_url_mask="",
    image_url_logo="",
    async_mode=False,
    http_redirects=False,
    pgp_autogen=False,
    pem_autogen=False,
    allow_templates=False,
    reject_path="*",
    reject_url="*",
)


class _Attempt(logging.Handler):
    """Watches one request's connections and errors."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.begin(is_trusted=False)

    def begin(self, is_trusted: bool) -> None:
        self.is_trusted, self.proxies = is_trusted, set[str]()
        self.failure: dict[str, Any] = {}

    def emit(self, record: logging.LogRecord) -> None:
        """Apprise warns while it handles an error, and then drops it."""
        if isinstance(error := sys.exception(), smtplib.SMTPResponseException):
            self.failure = self.failure or {"problem": f"The mail server answered {error.smtp_code}."}
        elif error:
            self.failure = self.failure or {"problem": f"The service could not be used: {type(error).__name__}."}

    def check_socket(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("socket.connect", "socket.sendto") and not self.is_trusted:
            address = arguments[1]
            if not isinstance(address, tuple) or not (address[0] in self.proxies or is_public(address[0])):
                self._refuse(f"The service is not at a public address. {ONLY_SUPERUSERS}")

    def check_request(self, url: str) -> None:
        """Behind a proxy, the socket's address says nothing of the receiver's."""
        parts = urlsplit(url)
        if not self.is_trusted:
            try:
                route = route_to(
                    f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}", Access(passed_over=ONLY_SUPERUSERS)
                )
            except SourceError as error:
                self._refuse(str(error))
            else:
                self.proxies = set(route.addresses if route.proxy else ())

    def _refuse(self, why: str) -> None:
        self.failure = {"problem": why}
        raise PermissionError(why)


_attempt, _send = _Attempt(), HTTPAdapter.send


def _checked_send(adapter: HTTPAdapter, request: PreparedRequest, *arguments: Any, **options: Any) -> Response:
    _attempt.check_request(request.url or "")
    response = _send(adapter, request, *arguments, **options)
    if response.status_code >= 300:
        _attempt.failure = {"status": response.status_code, "retryAfter": response.headers.get("Retry-After", "")}
    return response


def _answer(request: dict[str, Any]) -> dict[str, Any]:
    _attempt.begin(request["isTrusted"])
    service = apprise.Apprise.instantiate(request["url"], asset=_ASSET)
    if service is None or not service.enabled:
        return {"problem": "Apprise cannot use this URL. Check its scheme and tokens. Files and templates are refused."}
    schemes = {urlsplit(service.url()).scheme, urlsplit(request["url"]).scheme}  # type: ignore[no-untyped-call]
    if not request["isTrusted"] and not schemes & _OPEN:
        return {"problem": f"Only a superuser may use this service. Anyone may use {', '.join(sorted(_OPEN))}."}
    # Such options would make a failure look like a delivery, or repeat one.
    service.optional, service.retry = False, 0
    answer = {"service": str(service.service_name)}
    if "words" not in request or apprise.Apprise(service, asset=_ASSET).notify(body_format="text", **request["words"]):
        return answer
    return answer | (_attempt.failure or {"problem": f"{answer['service']} did not take the message."})


def main() -> None:
    HTTPAdapter.send = _checked_send  # type: ignore[assignment,method-assign]
    logging.getLogger("apprise").addHandler(_attempt)
    sys.addaudithook(_attempt.check_socket)
    print(flush=True)
    for line in sys.stdin:
        signal.alarm(int(sys.argv[1]))
        print(json.dumps(_answer(json.loads(line))), flush=True)
        signal.alarm(0)


if __name__ == "__main__":
    main()
