"""The base of the small HTTP servers that tests and benchmarks fetch from."""

import base64
import shutil
import ssl
import tempfile
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Self

from controlplane.sources.access import Access
from controlplane.stack.certificates import issue
from controlplane.stack.home import LOOPBACK, Home

USERNAME = "reader"


@dataclass(frozen=True)
class Request:
    method: str
    # With the query.
    path: str
    # Names are in lower case.
    headers: dict[str, str]
    body: bytes


@dataclass(frozen=True)
class Reply:
    status: int = 200
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)


class Server:
    """Listens from the moment it is made. `stop` and `start` keep the port; `close`, or leaving a `with`, ends it."""

    def __init__(self, *, tls: bool = False, password: str = "") -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="controlplane-server-"))
        self.username = USERNAME if password else ""
        self.password = password
        self.requests: list[Request] = []
        # Sees each request first. It may wait, or reply in the server's place.
        self.intercept: Callable[[Request], Reply | None] = lambda request: None
        self.issued = issue(Home(self.folder), "server") if tls else None
        self.certificate_authority = self.issued.authority.read_text() if self.issued else ""
        self.port = 0
        self._listener: ThreadingHTTPServer | None = None
        self.start()
        self.origin = f"{'https' if tls else 'http'}://{LOOPBACK}:{self.port}"

    @property
    def access(self) -> Access:
        """As if it were registered."""
        return Access("loopback", self.username, self.password, certificate_authority=self.certificate_authority)

    def access_for(self, url: str) -> Access:
        return self.access if f"{url}/".startswith(f"{self.origin}/") else Access()

    def answer(self, request: Request) -> Reply:
        return Reply(404)

    def start(self) -> None:
        if self._listener:
            return
        self._listener = _Listener(self)
        self.port = self._listener.server_port
        threading.Thread(target=self._listener.serve_forever, args=(0.05,), daemon=True).start()

    def stop(self) -> None:
        if self._listener:
            self._listener.shutdown()
            self._listener.server_close()
            self._listener = None

    def close(self) -> None:
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def reply_to(self, request: Request) -> Reply:
        self.requests.append(request)
        if reply := self.intercept(request):
            return reply
        expected = f"Basic {base64.b64encode(f'{self.username}:{self.password}'.encode()).decode()}"
        if self.password and request.headers.get("authorization") != expected:
            return Reply(401, headers={"WWW-Authenticate": 'Basic realm="loopback"'})
        return self.answer(request)


class _Listener(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, owner: Server) -> None:
        super().__init__((LOOPBACK, owner.port), _Handler)
        self.owner = owner
        if owner.issued:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(owner.issued.certificate, owner.issued.key)
            self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)


class _Handler(BaseHTTPRequestHandler):
    server: _Listener
    disable_nagle_algorithm = True

    def handle(self) -> None:
        try:
            super().handle()
        except (ConnectionError, ssl.SSLError):
            # Clients refuse certificates and give up on long answers.
            return

    def do_GET(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply = self.server.owner.reply_to(Request(self.command, self.path, headers, body))
        self.send_response(reply.status)
        for name, value in ({"Content-Length": str(len(reply.body))} | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(reply.body)

    do_HEAD = do_POST = do_CONNECT = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        """`Server.requests` is the log."""
