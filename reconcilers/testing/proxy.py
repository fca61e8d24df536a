"""A proxy in front of the real API server that records requests and injects faults."""

import http.client
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import urlsplit

from controlplane.clusters.endpoint import Endpoint
from controlplane.clusters.tls import tls_context

# The status, headers and body.
Answer = tuple[int, Mapping[str, str], bytes]


@dataclass(frozen=True)
class Seen:
    method: str
    path: str
    user: str | None
    has_token: bool
    client_port: int
    body: bytes = field(default=b"", repr=False)

    @property
    def is_watch(self) -> bool:
        return "watch=true" in self.path

    @property
    def is_list(self) -> bool:
        return "limit=" in self.path


class Proxy(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, upstream: Endpoint) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream = urlsplit(upstream.server)
        self.context = tls_context(upstream)
        self.endpoint = replace(upstream, server=f"http://127.0.0.1:{self.server_port}")
        self.requests: list[Seen] = []
        # It may block, or answer in the server's place.
        self.intercept: Callable[[Seen], Answer | None] = lambda request: None
        self.loses_answer: Callable[[Seen], bool] = lambda request: False
        self.rewrite: Callable[[str], str] = lambda path: path
        self.epoch = 0
        self.closed = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *exception: object) -> None:
        self.closed.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Clients hang up on watches all the time."""

    @property
    def writes(self) -> list[Seen]:
        return [request for request in self.requests if request.method != "GET" and "dryRun" not in request.path]

    def silence_open_watches(self) -> None:
        """They stay open and carry nothing more."""
        self.epoch += 1


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Proxy

    def setup(self) -> None:
        super().setup()
        self.upstream = http.client.HTTPSConnection(self.server.upstream.netloc, context=self.server.context)

    def finish(self) -> None:
        self.upstream.close()
        super().finish()

    def log_message(self, format: str, *arguments: Any) -> None:
        pass

    def forward(self) -> None:
        proxy, epoch, headers = self.server, self.server.epoch, dict(self.headers)
        body, user = self.rfile.read(int(self.headers.get("Content-Length", 0))), headers.get("Impersonate-User")
        request = Seen(self.command, self.path, user, "Authorization" in headers, self.client_address[1], body)
        if proxy.closed.is_set():
            raise ConnectionAbortedError
        proxy.requests.append(request)
        if answer := proxy.intercept(request):
            self.answer(*answer)
            return
        self.upstream.request(self.command, proxy.rewrite(self.path), body, headers)
        response = self.upstream.getresponse()
        if proxy.loses_answer(request):
            raise ConnectionAbortedError
        if request.is_watch and response.status == 200:
            self.stream(response, epoch)
        else:
            passed_on = {name: value for name in ("Warning", "Retry-After") if (value := response.getheader(name))}
            self.answer(response.status, passed_on, response.read())

    def stream(self, response: http.client.HTTPResponse, epoch: int) -> None:
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        while True:
            chunk = response.read1()
            if epoch != self.server.epoch:
                with suppress(OSError):
                    self.rfile.read()
                raise ConnectionAbortedError
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
            if not chunk:
                return

    def answer(self, status: int, headers: Mapping[str, str], body: bytes) -> None:
        self.send_response(status)
        for name, value in {**headers, "Content-Length": str(len(body))}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = forward
