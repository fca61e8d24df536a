"""What all requests to one API server share, however they travel: credentials, holds, and what answers mean."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlencode, urlsplit

import orjson

from controlplane import counters
from controlplane.clusters.bearer import bearer_for
from controlplane.clusters.endpoint import Endpoint
from controlplane.clusters.errors import ApiError, ClusterError, Unreachable
from controlplane.clusters.throttling import Throttle
from controlplane.documents.values import Object, dig, storable

CONNECT_SECONDS = 5
# The second is Rancher's name for it.
_ANONYMOUS = re.compile(r'User "system:(anonymous|unauthenticated)" cannot ')
_SOURCE_LINE = re.compile(r"^_ssl\.c:\d+: | \(_ssl\.c:\d+\)$")


def error_from_status(code: int, status: Any) -> ApiError:
    if dig(status, "kind") != "Status":
        # Not the API server's own answer, so it gets no reason that a caller could act on.
        return ApiError(code, f"the server answered HTTP {code}", is_status=False)
    status = storable(status)
    causes = [(c.get("field", ""), c.get("message", "")) for c in dig(status, "details", "causes") or []]
    return ApiError(code, status.get("message") or f"HTTP {code}", status.get("reason") or "", causes)


class Session:
    def __init__(self, endpoint: Endpoint, label: str) -> None:
        self.endpoint = endpoint
        self.bearer = bearer_for(endpoint)
        self.throttle = Throttle()
        self._prefix = urlsplit(endpoint.server).path
        self._label = label

    def target(self, path: str, query: Mapping[str, str] | None) -> str:
        return self._prefix + path + (f"?{urlencode(query)}" if query else "")

    def headers(self, token: str) -> dict[str, str]:
        headers = {"Accept": "application/json", "User-Agent": "controlplane"}
        return headers | {"Authorization": f"Bearer {token}"} if token else headers

    def count(self, method: str, code: int) -> None:
        """The code is 0 for a request that got no answer."""
        counters.add("cluster_requests", cluster=self._label, method=method, code=str(code or "none"))

    def refusal(self, method: str, path: str, code: int, headers: Mapping[str, str], data: bytes) -> ClusterError:
        """For a status of 300 or more. Headers are looked up in lower case."""
        try:
            status = orjson.loads(data)
        except orjson.JSONDecodeError:
            status = None
        refusal = error_from_status(code, status)
        if code == 401 or (code == 403 and _ANONYMOUS.search(refusal.message)):
            self.bearer.was_refused()
            what = "refused our credentials (401 Unauthorized)"
            if code == 403:
                what = "takes us for an anonymous user: it got no credentials that it knows"
            return Unreachable(f"{self.endpoint.server} {what}", "Unauthorized")
        if code == 429:
            if not refusal.is_status and headers.get("content-type", "text/plain").startswith("text/plain"):
                refusal.message = storable(data[:200].decode(errors="replace").strip()) or refusal.message
            return self.throttle.hold(method, path, refusal, headers.get("retry-after", ""))
        return refusal

    def decode(self, data: bytes | bytearray) -> Object:
        try:
            if isinstance(answer := orjson.loads(data), dict):
                return answer
        except orjson.JSONDecodeError:
            pass
        raise Unreachable(f"{self.endpoint.server} does not answer as a Kubernetes API server")

    def unreachable(self, error: BaseException) -> Unreachable:
        """By the innermost cause. The outer ones print object addresses, which differ on every try."""
        while (cause := error.__cause__ or error.__context__) and not isinstance(error, OSError):
            error = cause
        unnamed = "timed out" if isinstance(error, TimeoutError) else type(error).__name__
        why = getattr(error, "strerror", None) or str(error) or unnamed
        return Unreachable(f"cannot reach {self.endpoint.server}: {_SOURCE_LINE.sub('', why)}")
