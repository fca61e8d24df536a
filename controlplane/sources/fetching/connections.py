"""One HTTP request, to an address that the rule allows, bounded in time and size."""

import http.client
import os
import socket
import ssl
import threading
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache

from urllib3 import HTTPHeaderDict, exceptions
from urllib3.connection import HTTPConnection, HTTPSConnection, ProxyConfig
from urllib3.util import parse_url

from controlplane.clusters.endpoint import Endpoint
from controlplane.clusters.proxies import read_proxy
from controlplane.clusters.tls import tls_context
from controlplane.sources.access import Access
from controlplane.sources.errors import Reason, SourceError
from controlplane.sources.fetching import credentials, limits
from controlplane.sources.fetching.addresses import Route, route_to
from controlplane.sources.fetching.wording import shown_url


class NoTlsError(SourceError):
    """The port answered, but not in TLS."""


@dataclass(frozen=True)
class Response:
    url: str = field(repr=False)
    access: Access
    status: int
    headers: HTTPHeaderDict = field(repr=False)
    # Read only if the status is 200.
    body: bytes = field(repr=False)


def exchange(
    method: str,
    url: str,
    access: Access,
    headers: Mapping[str, str],
    most: int,
    *,
    body: bytes | None = None,
    seconds: float = 0,
    alias: str = "",
) -> Response:
    """With `most` at 0, no answer's body is read. Errors name `alias`, a URL of the same origin, if there is one."""
    route, where = route_to(alias or url, access), shown_url(alias or url)
    try:
        parts = parse_url(url)
        target = parts._replace(fragment=None).url if route.proxy and route.scheme == "http" else parts.request_uri
        headers = {"Host": parts.netloc or "", "User-Agent": "controlplane", **headers}
        if route.proxy and route.scheme == "http":
            headers |= read_proxy(route.proxy).headers
        with closing(_connected(route, access)) as connection, _deadline(connection, where, seconds):
            connection.timeout = limits.ASK_SECONDS
            # Some servers label a .tgz as gzip-encoded, so only what was asked to be is decoded.
            is_decoded = "Accept-Encoding" in headers
            connection.request(method, target, body, headers, preload_content=False, decode_content=is_decoded)
            with closing(connection.getresponse()) as response:
                answer, is_wanted = bytearray(), most and response.status == 200
                while is_wanted and (chunk := response.read(limits.MIB, decode_content=is_decoded)):
                    answer += chunk
                    if len(answer) + (response.length_remaining or 0) > most:
                        raise limits.too_large(where, most)
                return Response(url, access, response.status, response.headers, bytes(answer))
    except ssl.SSLCertVerificationError:
        raise credentials.untrusted(alias or url) from None
    except ssl.SSLError as error:
        if getattr(error, "reason", "") in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE"):
            raise NoTlsError(Reason.FETCH_FAILED, f"The server of {where} does not speak HTTPS.") from None
        raise SourceError(Reason.FETCH_FAILED, f"Could not set up TLS with {where}.") from None
    except (OSError, ValueError, exceptions.HTTPError, http.client.HTTPException) as error:
        raise SourceError(Reason.FETCH_FAILED, _problem(error, route).format(where)) from None


def _problem(error: Exception, route: Route) -> str:
    """Never the error's own text, which may quote a header."""
    if isinstance(error, exceptions.ConnectTimeoutError):
        return "Could not connect to the proxy for {}." if route.proxy else "Could not connect to {}."
    if isinstance(error, TimeoutError | exceptions.TimeoutError):
        return "{} did not answer in time."
    if str(error).startswith("Tunnel connection failed"):
        return "The proxy refused to connect to {}."
    return "The answer of {} broke off or is not HTTP."


@lru_cache(maxsize=64)
def _trust(authority: str) -> ssl.SSLContext:
    # ssl takes ASCII only, and a bundle's comments may hold more.
    return tls_context(Endpoint("", authority.encode("ascii", "ignore").decode()))


def _connected(route: Route, access: Access) -> HTTPConnection:
    for address in route.addresses[:-1]:
        with suppress(exceptions.ConnectTimeoutError):
            return _connect(address, route, access)
    return _connect(route.addresses[-1], route, access)


def _connect(address: str, route: Route, access: Access) -> HTTPConnection:
    proxy = parse_url(route.proxy)
    port, timeout = route.first_port, limits.CONNECT_SECONDS
    connection: HTTPConnection
    if route.scheme == "https":
        connection = HTTPSConnection(
            # Our own proxy needs no pinning, and its certificate is for its name.
            proxy.host or address,
            port,
            timeout=timeout,
            ssl_context=_trust(access.certificate_authority),
            server_hostname=route.host,
            proxy_config=ProxyConfig(_trust(""), False, None, None) if route.proxy else None,
        )
        if route.proxy:
            host = f"[{route.host}]" if ":" in route.host else route.host
            connection.set_tunnel(host, route.port, read_proxy(route.proxy).headers, proxy.scheme or "http")
    elif proxy.scheme == "https":
        connection = HTTPSConnection(address, port, timeout=timeout, ssl_context=_trust(""), server_hostname=proxy.host)
    else:
        connection = HTTPConnection(address, port, timeout=timeout)
    try:
        connection.connect()
    except BaseException:
        connection.close()
        raise
    return connection


@contextmanager
def _deadline(connection: HTTPConnection, where: str, seconds: float) -> Iterator[None]:
    """A socket's timeout is for each read, so a server could trickle bytes for ever."""
    is_late, seconds = threading.Event(), seconds or limits.DOWNLOAD_SECONDS

    def cut() -> None:
        is_late.set()
        with suppress(OSError):
            line.shutdown(socket.SHUT_RDWR)

    with socket.socket(fileno=os.dup(connection.sock.fileno())) as line:
        timer = threading.Timer(seconds, cut)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            if is_late.is_set():
                raise limits.too_slow(where, seconds)
