"""The server that helm takes for the cluster, so that it never holds a credential and can only read."""

import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from hmac import compare_digest
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from controlplane.documents.values import Object
from controlplane.sources.helm.lookups import ABSENT, Answer

_POLL_SECONDS = 0.01
_IDLE_SECONDS = 60


class Relay(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, get: Callable[[str], Answer]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.get = get
        # Anyone on the machine can connect. Only helm can read the kubeconfig that holds this.
        self.prefix = f"/{secrets.token_hex(16)}"

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_port}{self.prefix}"

    @property
    def kubeconfig(self) -> Object:
        return {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "relay", "cluster": {"server": self.url}}],
            "contexts": [{"name": "relay", "context": {"cluster": "relay"}}],
            "current-context": "relay",
        }

    def server_bind(self) -> None:
        """HTTPServer's own asks DNS for the host's name."""
        self.socket.bind(self.server_address)
        self.server_port = self.socket.getsockname()[1]

    def handle_error(self, request: Any, client_address: Any) -> None:
        """helm sees the connection close, and fails."""


@contextmanager
def relaying(get: Callable[[str], Answer]) -> Iterator[Relay]:
    with Relay(get) as relay:
        threading.Thread(target=relay.serve_forever, args=[_POLL_SECONDS], name="helm-relay", daemon=True).start()
        try:
            yield relay
        finally:
            relay.get = lambda path: ABSENT
            relay.shutdown()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = _IDLE_SECONDS
    server: Relay

    def do_GET(self) -> None:
        path, prefix = self.path.partition("?")[0], self.server.prefix
        is_helm = compare_digest(path[: len(prefix)].encode(), prefix.encode())
        answer = self.server.get(path[len(prefix) :]) if is_helm else ABSENT
        self.send_response(answer.code)
        self.send_header("Content-Type", answer.content_type)
        self.send_header("Content-Length", str(len(answer.body)))
        self.end_headers()
        self.wfile.write(answer.body)

    def log_message(self, format: str, *arguments: Any) -> None:
        pass
