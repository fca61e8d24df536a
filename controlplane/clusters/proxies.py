"""A proxy as the environment names it."""

from base64 import b64encode
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import unquote_to_bytes, urlsplit


class UnusableProxy(OSError):
    """Its text never quotes the URL, which may hold a password."""


@dataclass(frozen=True)
class Proxy:
    # Without the login, which is in the headers.
    url: str
    headers: dict[str, str] = field(repr=False)


def with_scheme(text: str) -> str:
    return text if "://" in text else f"http://{text}"


def read_proxy(text: str, scheme: str = "https") -> Proxy:
    """As kubectl and curl do. `scheme` is that of the requests which it is for."""
    with suppress(ValueError):
        url = urlsplit(with_scheme(text))
        if url.scheme in ("http", "https") and url.hostname and url.port != 0 and "@" not in url.path:
            login, _, address = url.netloc.rpartition("@")
            basic = b64encode(unquote_to_bytes(login if ":" in login else f"{login}:")).decode()
            return Proxy(f"{url.scheme}://{address}", {"Proxy-Authorization": f"Basic {basic}"} if login else {})
    raise UnusableProxy(f"{scheme.upper()}_PROXY must be an http:// or https:// URL")
