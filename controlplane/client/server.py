"""The control plane that a kubeconfig's context names."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlencode, urlsplit
from urllib.request import getproxies, proxy_bypass

import orjson
import urllib3

from controlplane.client.errors import ClientError, Unanswered
from controlplane.clusters.bearer import Bearer
from controlplane.clusters.endpoint import Endpoint
from controlplane.clusters.errors import Unreachable
from controlplane.clusters.kubeconfig import KubeconfigError, read_among
from controlplane.clusters.proxies import UnusableProxy, read_proxy
from controlplane.clusters.tls import LOOPBACK_HOSTS, tls_context
from controlplane.documents.limits import BODY_TOO_LARGE, MAX_BODY_BYTES
from controlplane.documents.values import Object, dig

CONNECT_SECONDS = 10
_PLACE = re.compile(r"(.*?)(/clusters/[^/]+|/fleet)")


class Server:
    def __init__(self, kubeconfig: str | None, context: str | None) -> None:
        listed = [kubeconfig] if kubeconfig else os.environ.get("KUBECONFIG", "").split(os.pathsep)
        paths = [Path(name) for name in listed if name] or [Path.home() / ".kube/config"]
        try:
            name, self.namespace, endpoint = read_among(paths, context)
        except KubeconfigError as error:
            raise ClientError(str(error)) from None
        # Asked before anything is sent, since the input may hold secrets.
        if not (match := _PLACE.fullmatch(urlsplit(endpoint.server).path)):
            raise ClientError(
                f"The context {name} is not a control plane's: its server, {endpoint.server}, "
                "ends in neither /clusters/NAME nor /fleet. Name another with --context, "
                "such as `controlplane` in the kubeconfig that `up` writes."
            )
        self.place = match[2]
        self._root = endpoint.server.removesuffix(self.place)
        self._bearer = Bearer(endpoint)
        self._pools = _pools_for(endpoint)

    def post(self, path: str, query: Mapping[str, str], body: Object, seconds: float) -> Object:
        if len(data := orjson.dumps(body)) > MAX_BODY_BYTES:
            raise ClientError(BODY_TOO_LARGE)
        try:
            response = self._pools.request(
                "POST",
                f"{self._root}{path}?{urlencode({key: value for key, value in query.items() if value})}",
                body=data,
                headers={"Authorization": f"Bearer {self._bearer.token()}", "Content-Type": "application/json"},
                timeout=urllib3.Timeout(connect=min(CONNECT_SECONDS, seconds), read=seconds),
                retries=False,
                redirect=False,
            )
        except urllib3.exceptions.HTTPError as error:
            raise Unanswered(f"No answer from {self._root}: {error.__cause__ or error}") from None
        except Unreachable as error:
            raise ClientError(f"No token for {self._root}: {error}") from None
        return self._answer_in(response)

    def _answer_in(self, response: urllib3.BaseHTTPResponse) -> Object:
        try:
            answer = orjson.loads(response.data)
        except orjson.JSONDecodeError:
            answer = None
        if response.status == 200 and isinstance(answer, dict) and "items" in answer:
            return answer
        error = Unanswered if response.status >= 500 or response.status == 429 else ClientError
        if causes := dig(answer, "details", "causes"):
            raise error("The input is invalid:", *(f"  {one['field']}: {one['message']}" for one in causes))
        raise error(dig(answer, "message") or f"{self._root} answered HTTP {response.status}, and not as we expect.")


def _pools_for(endpoint: Endpoint) -> urllib3.PoolManager:
    url, context, name = urlsplit(endpoint.server), tls_context(endpoint), endpoint.tls_server_name or None
    named = getproxies().get(url.scheme)
    if named and url.hostname not in LOOPBACK_HOSTS and not proxy_bypass(url.netloc):
        try:
            proxy = read_proxy(named)
        except UnusableProxy as error:
            raise ClientError(f"{error}.") from None
        return urllib3.ProxyManager(proxy.url, proxy_headers=proxy.headers, ssl_context=context, server_hostname=name)
    return urllib3.PoolManager(ssl_context=context, server_hostname=name)
