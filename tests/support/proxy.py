"""A proxy in front of the real API server that records requests and injects faults."""

import http.client
import threading
from contextlib import suppress
from dataclasses import dataclass, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from controlplane.clusters.transport import tls_context


@dataclass(frozen=True)
class Seen:
    method: str
    path: str
    user: str | None
    has_token: bool

    @property
    def is_watch(self):
        return "watch=true" in self.path

    @property
    def is_list(self):
        return "limit=" in self.path


class Proxy(ThreadingHTTPServer):
    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream = urlsplit(upstream.server)
        self.context = tls_context(upstream)
        self.endpoint = replace(upstream, server=f"http://127.0.0.1:{self.server_port}")
        self.requests = []
        # Called with each request. It may block, or return (status, headers, body) to answer instead.
        self.intercept = lambda request: None
        self.epoch = 0
        self.closed = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *exception):
        self.closed.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients hang up on watches all the time."""

    @property
    def writes(self):
        return [request for request in self.requests if request.method != "GET" and "dryRun" not in request.path]

    def silence_open_watches(self):
        """They stay open and carry nothing more."""
        self.epoch += 1


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        super().setup()
        proxy = self.server
        self.upstream = http.client.HTTPSConnection(proxy.upstream.netloc, context=proxy.context)

    def finish(self):
        self.upstream.close()
        super().finish()

    def log_message(self, *arguments):
        pass

    def forward(self):
        proxy, request = (
            self.server,
            Seen(self.command, self.path, self.headers.get("Impersonate-User"), "Authorization" in self.headers),
        )
        epoch = proxy.epoch
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if proxy.closed.is_set():
            raise ConnectionAbortedError
        proxy.requests.append(request)
        if answer := proxy.intercept(request):
            self.answer(*answer)
            return
        self.upstream.request(self.command, self.path, body, dict(self.headers))
        response = self.upstream.getresponse()
        if not (request.is_watch and response.status == 200):
            self.answer(response.status, {}, response.read())
            return
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        while True:
            chunk = response.read1()
            if epoch != proxy.epoch:
                with suppress(OSError):
                    self.rfile.read()
                raise ConnectionAbortedError
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
            if not chunk:
                return

    def answer(self, status, headers, body):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = forward
