"""HTTP to one API server: credentials, timeouts and errors. Nothing else imports `kubernetes`."""

import copy
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from typing import Any
from urllib.parse import urlencode, urlsplit

import orjson
import urllib3
from kubernetes.client import ApiClient, Configuration

from controlplane import counters
from controlplane.clusters import overlap
from controlplane.clusters.bearer import bearer_for
from controlplane.clusters.concurrency import EXTRA_PER_CLUSTER, Limit
from controlplane.clusters.endpoint import Endpoint
from controlplane.clusters.errors import ApiError, Unreachable
from controlplane.clusters.throttling import Throttle
from controlplane.clusters.tls import LOOPBACK_HOSTS, tls_context
from controlplane.documents.values import Object, dig, storable

CONNECT_SECONDS = 5
READ_SECONDS = 15
# The server gives up on a slow admission webhook within 34 s, and its answer then blames that object alone.
WRITE_SECONDS = 36
# The second is Rancher's name for it.
_ANONYMOUS = re.compile(r'User "system:(anonymous|unauthenticated)" cannot ')
# A code, an agent, a quoted text and perhaps a quoted date (RFC 7234).
_WARNING = re.compile(r'(\d{3}) \S+ "((?:[^"\\]|\\.)*)"(?: "[^"]*")?')


def error_from_status(code: int, status: Any) -> ApiError:
    if dig(status, "kind") != "Status":
        # Not the API server's own answer, so it gets no reason that a caller could act on.
        return ApiError(code, f"the server answered HTTP {code}", is_status=False)
    status = storable(status)
    causes = [(c.get("field", ""), c.get("message", "")) for c in dig(status, "details", "causes") or []]
    return ApiError(code, status.get("message") or f"HTTP {code}", status.get("reason") or "", causes)


def _warnings(response: urllib3.BaseHTTPResponse) -> list[str]:
    """Kubernetes writes UTF-8 and uses code 299; the other codes are caches'."""
    header = response.headers.get("Warning", "").encode("latin-1").decode(errors="replace")
    return [storable(re.sub(r"\\(.)", r"\1", text)) for code, text in _WARNING.findall(header) if code == "299"]


class Transport:
    def __init__(self, endpoint: Endpoint, label: str = "") -> None:
        configuration = Configuration(host=endpoint.server)
        configuration.keep_alive = True
        configuration.connection_pool_maxsize = 32 + EXTRA_PER_CLUSTER
        configuration.tls_server_name = endpoint.tls_server_name or None
        if urlsplit(endpoint.server).hostname in LOOPBACK_HOSTS:
            configuration.proxy = None
        self._pools = ApiClient(configuration).rest_client.pool_manager
        self._pools.connection_pool_kw["ssl_context"] = tls_context(endpoint)
        # The layers above the pool would parse the URL and find it anew, for a third of each request's CPU.
        self._pool = cache(partial(self._pools.connection_from_url, endpoint.server))
        self._server = endpoint.server
        self._prefix = urlsplit(endpoint.server).path
        self._headers = {"Accept": "application/json", "User-Agent": "controlplane"}
        self._bearer = bearer_for(endpoint)
        self._label = label
        self._read_seconds: float = 0
        self._overlaps = False
        self._throttle = Throttle()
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
        return self._decode(data)

    def text(self, path: str, query: Mapping[str, str]) -> str:
        with self._network_errors():
            response = self._open("GET", path, query, None, "", self._read_seconds or READ_SECONDS)
            data = response.data
        self._raise_if_refused("GET", path, response)
        return data.decode(errors="replace")

    def stream(self, path: str, query: Mapping[str, str], read_seconds: float) -> Iterator[list[Object]]:
        """The JSON lines of a long response, as they arrive. An empty first batch says that it is open."""
        with self._network_errors():
            response = self._open("GET", path, query, None, "", read_seconds)
            self._raise_if_refused("GET", path, response)
            try:
                yield []
                unfinished = bytearray()
                for chunk in response.stream(1 << 16):
                    unfinished += chunk
                    if b"\n" in chunk:
                        *lines, unfinished = unfinished.split(b"\n")
                        yield [self._decode(line) for line in lines if line]
            finally:
                response.close()

    def _open(
        self,
        method: str,
        path: str,
        query: Mapping[str, str] | None,
        body: Object | bytes | None,
        content_type: str,
        read_seconds: float,
    ) -> urllib3.BaseHTTPResponse:
        self._throttle.check(path)
        headers = self._headers | ({} if body is None else {"Content-Type": content_type})
        if token := self._bearer.token():
            headers["Authorization"] = f"Bearer {token}"
        code = "none"
        try:
            response: urllib3.BaseHTTPResponse = self._pool().urlopen(
                method,
                self._prefix + path + (f"?{urlencode(query)}" if query else ""),
                body=body if body is None or isinstance(body, bytes) else orjson.dumps(body),
                headers=headers,
                timeout=urllib3.Timeout(connect=min(CONNECT_SECONDS, read_seconds), read=read_seconds),
                retries=False,
                redirect=False,
                assert_same_host=False,
                preload_content=False,
            )
            code = str(response.status)
        finally:
            counters.add("cluster_requests", cluster=self._label, method=method, code=code)
        return response

    def _raise_if_refused(self, method: str, path: str, response: urllib3.BaseHTTPResponse) -> None:
        if response.status < 300:
            return
        try:
            status = orjson.loads(response.data)
        except orjson.JSONDecodeError:
            status = None
        refusal = error_from_status(response.status, status)
        if response.status == 401 or (response.status == 403 and _ANONYMOUS.search(refusal.message)):
            self._bearer.was_refused()
            what = "refused our credentials (401 Unauthorized)"
            if response.status == 403:
                what = "takes us for an anonymous user: it got no credentials that it knows"
            raise Unreachable(f"{self._server} {what}", "Unauthorized")
        if response.status == 429:
            self.limit.throttled()
            if not refusal.is_status and response.headers.get("Content-Type", "text/plain").startswith("text/plain"):
                refusal.message = storable(response.data[:200].decode(errors="replace").strip()) or refusal.message
            raise self._throttle.hold(method, path, refusal, response.headers.get("Retry-After", ""))
        raise refusal

    def _decode(self, data: bytes | bytearray) -> Object:
        try:
            if isinstance(answer := orjson.loads(data), dict):
                return answer
        except orjson.JSONDecodeError:
            pass
        raise Unreachable(f"{self._server} does not answer as a Kubernetes API server")

    @contextmanager
    def _network_errors(self) -> Iterator[None]:
        try:
            yield
        except (urllib3.exceptions.HTTPError, OSError) as error:
            # Whatever broke this connection has probably broken the pooled ones too.
            self._disconnect()
            raise Unreachable(f"cannot reach {self._server}: {_plain_cause(error)}") from None


def _drop_connections(pools: urllib3.PoolManager, forget_pool: Callable[[], None]) -> None:
    """Requests under way keep theirs."""
    pools.clear()
    forget_pool()


def _plain_cause(error: BaseException) -> str:
    """The innermost cause. The outer ones print object addresses, which differ on every try."""
    while (cause := error.__cause__ or error.__context__) and not isinstance(error, OSError):
        error = cause
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
