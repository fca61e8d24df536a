"""One request to a notifier's receiver, under the address rule of repositories."""

from collections.abc import Container, Mapping
from urllib.parse import unquote

from urllib3.util import make_headers, parse_url

from controlplane.notifications.models import Notifier
from controlplane.notifications.senders.errors import ABOUT_THE_MESSAGE, ONLY_SUPERUSERS, UndeliveredError, for_status
from controlplane.sources.access import Access
from controlplane.sources.errors import SourceError
from controlplane.sources.fetching.connections import exchange
from controlplane.sources.fetching.credentials import UntrustedError

ANSWER_SECONDS = 10


def origin_of(url: str) -> str:
    parts = parse_url(url)
    return f"{parts.scheme}://{parts.netloc}"


def access_of(notifier: Notifier) -> Access:
    name = notifier.name if notifier.is_trusted else ""
    return Access(name, certificate_authority=notifier.certificate_authority, passed_over=ONLY_SUPERUSERS)


def request(
    notifier: Notifier,
    url: str,
    headers: Mapping[str, str],
    body: bytes | None,
    final: Container[int] = ABOUT_THE_MESSAGE,
) -> None:
    """A POST, or without a body a GET."""
    parts, origin = parse_url(url), origin_of(url)
    login = make_headers(basic_auth=unquote(parts.auth), basic_auth_encoding="utf-8") if parts.auth else {}
    headers = {"Content-Type": "application/json", **login, **headers}
    try:
        response = exchange(
            "GET" if body is None else "POST",
            parts._replace(auth=None).url,
            access_of(notifier),
            headers,
            0,
            body=body,
            seconds=ANSWER_SECONDS,
            alias=origin,
        )
    except UntrustedError:
        why = "has expired, is for another host, or needs its authority in certificateAuthority"
        raise UndeliveredError(f"The certificate of {origin} {why}.") from None
    except SourceError as error:
        raise UndeliveredError(str(error)) from None
    if not 200 <= response.status < 300:
        # GitHub says 403 when its limit is reached.
        is_limited = response.headers.get("X-RateLimit-Remaining") == "0"
        raise for_status(origin, response.status, response.headers.get("Retry-After", "60" * is_limited), final)
