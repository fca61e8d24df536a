"""HTTP to one API server: pools and timeouts, for threads. Nothing else imports `kubernetes`."""

import copy
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from urllib.parse import urlsplit

import orjson
import urllib3
from kubernetes.client import ApiClient, Configuration
from kubernetes.client.rest import should_bypass_proxies

from controlplane.clusters import overlap
from controlplane.clusters.concurrency import EXTRA_PER_CLUSTER, Limit
from controlplane.clusters.endpoint import Endpoint
from controlplane.clusters.proxies import Proxy, UnusableProxy, read_proxy
from controlplane.clusters.session import CONNECT_SECONDS, Session
from controlplane.clusters.tls import LOOPBACK_HOSTS, tls_context
from controlplane.documents.values import Object, storable

READ_SECONDS = 15
# The server gives up on a slow admission webhook within 34 s, and its answer then blames that object alone.
WRITE_SECONDS = 36
# A code, an agent, a quoted text and perhaps a quoted date (RFC 7234).
_WARNING = re.compile(r'(\d{3}) \S+ "((?:[^"\\]|\\.)*)"(?: "[^"]*")?')


def _warnings(response: urllib3.BaseHTTPResponse) -> list[str]:
    """Kubernetes writes UTF-8 and uses code 299; the other codes are caches'."""
    header = response.headers.get("Warning", "").encode("latin-1").decode(errors="replace")
    return [storable(re.sub(r"\\(.)", r"\1", text)) for code, text in _WARNING.findall(header) if code == "299"]


def proxy_for(endpoint: Endpoint) -> Proxy | None:
    """The one that the environment names for it. Raises UnusableProxy."""
    named, is_local = Configuration(host=endpoint.server), urlsplit(endpoint.server).hostname in LOOPBACK_HOSTS
    if is_local or not named.proxy or should_bypass_proxies(endpoint.server, named.no_proxy or ""):
        return None
    return read_proxy(named.proxy)


class Transport:
    def __init__(self, endpoint: Endpoint, label: str = "") -> None:
        self.session = Session(endpoint, label)
        try:
            proxy, self._obstacle = proxy_for(endpoint), ""
        except UnusableProxy as error:
            # Each request tells of it, so that it becomes the cluster's health.
            proxy, self._obstacle = None, str(error)
        configuration = Configuration(host=endpoint.server)
        configuration.proxy, configuration.proxy_headers = (proxy.url, proxy.headers) if proxy else (None, None)
        configuration.keep_alive = True
        configuration.connection_pool_maxsize = 32 + EXTRA_PER_CLUSTER
        configuration.tls_server_name = endpoint.tls_server_name or None
        self._pools = ApiClient(configuration).rest_client.pool_manager
        self._pools.connection_pool_kw["ssl_context"] = tls_context(endpoint)
        # The layers above the pool would parse the URL and find it anew, for a third of each request's CPU.
        self._pool = cache(partial(self._pools.connection_from_url, endpoint.server))
        self._headers: dict[str, str] = {}
        self._read_seconds: float = 0
        self._overlaps = False
        # No method, whose cycle would keep a dropped client's sockets open until the next collection.
        self._disconnect = partial(_drop_connections, self._pools, self._pool.cache_clear)
        self.limit = Limit(self._disconnect)

    def variant(self, user: str, read_seconds: float, overlaps: bool = False) -> "Transport":
        """On the same connections."""
        other = copy.copy(self)
        other._headers = self._headers | ({"Impersonate-User": user} if user else {})
        other._read_seconds = read_seconds or self._read_seconds
        other._overlaps = overlaps or self._overlaps
        return other

    def accepting(self, media_type: str) -> "Transport":
        other = copy.copy(self)
        other._headers = self._headers | {"Accept": media_type}
        return other

    def request(
        self,
        method: str,
        path: str,
        query: Mapping[str, str] | None = None,
        body: Object | bytes | None = None,
        content_type: str = "application/json",
        read_seconds: float = 0,
        on_warning: Callable[[str], None] | None = None,
    ) -> Object:
        seconds = read_seconds or self._read_seconds or (READ_SECONDS if method == "GET" else WRITE_SECONDS)

        def exchange() -> tuple[urllib3.BaseHTTPResponse, bytes]:
            started = time.monotonic()
            with self._network_errors():
                response = self._open(method, path, query, body, content_type, seconds)
                self.limit.answered(time.monotonic() - started)
                return response, response.data

        response, data = overlap.wait_for(exchange, is_read=method == "GET") if self._overlaps else exchange()
        if on_warning:
            for text in _warnings(response):
                on_warning(text)
        self._raise_if_refused(method, path, response)
        return self.session.decode(data)

    def text(self, path: str, query: Mapping[str, str]) -> str:
        with self._network_errors():
            response = self._open("GET", path, query, None, "", self._read_seconds or READ_SECONDS)
            data = response.data
        self._raise_if_refused("GET", path, response)
        return data.decode(errors="replace")

    def _open(
        self,
        method: str,
        path: str,
        query: Mapping[str, str] | None,
        body: Object | bytes | None,
        content_type: str,
        read_seconds: float,
    ) -> urllib3.BaseHTTPResponse:
        if self._obstacle:
            raise UnusableProxy(self._obstacle)
        self.session.throttle.check(path)
        headers = self.session.headers(self.session.bearer.token()) | self._headers
        if body is not None:
            headers["Content-Type"] = content_type
        code = 0
        try:
            response: urllib3.BaseHTTPResponse = self._pool().urlopen(
                method,
                self.session.target(path, query),
                body=body if body is None or isinstance(body, bytes) else orjson.dumps(body),
                headers=headers,
                timeout=urllib3.Timeout(connect=min(CONNECT_SECONDS, read_seconds), read=read_seconds),
                retries=False,
                redirect=False,
                assert_same_host=False,
                preload_content=False,
            )
            code = response.status
        finally:
            self.session.count(method, code)
        return response

    def _raise_if_refused(self, method: str, path: str, response: urllib3.BaseHTTPResponse) -> None:
        if response.status == 429:
            self.limit.throttled()
        if response.status >= 300:
            raise self.session.refusal(method, path, response.status, response.headers, response.data)

    @contextmanager
    def _network_errors(self) -> Iterator[None]:
        try:
            yield
        except (urllib3.exceptions.HTTPError, OSError) as error:
            # Whatever broke this connection has probably broken the pooled ones too.
            self._disconnect()
            raise self.session.unreachable(error) from None


def _drop_connections(pools: urllib3.PoolManager, forget_pool: Callable[[], None]) -> None:
    """Requests under way keep theirs."""
    pools.clear()
    forget_pool()
