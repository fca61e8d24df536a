"""A small HTTP server on loopback, around a function from a request to its reply."""

import base64
import hmac
import ssl
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from controlplane.stack.home import LOOPBACK


@dataclass(frozen=True)
class Request:
    method: str
    # With the query.
    path: str
    # Names are in lower case.
    headers: dict[str, str]
    body: bytes

    def is_from(self, username: str, password: str) -> bool:
        expected = b"Basic " + base64.b64encode(f"{username}:{password}".encode())
        return hmac.compare_digest(self.headers.get("authorization", "").encode(), expected)


@dataclass(frozen=True)
class Reply:
    status: int = 200
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)


UNAUTHORIZED = Reply(401, headers={"WWW-Authenticate": 'Basic realm="loopback"'})


class Listener(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, port: int, reply_to: Callable[[Request], Reply]) -> None:
        super().__init__((LOOPBACK, port), _Handler)
        self.reply_to = reply_to


class _Handler(BaseHTTPRequestHandler):
    server: Listener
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
        reply = self.server.reply_to(Request(self.command, self.path, headers, body))
        self.send_response(reply.status)
        for name, value in ({"Content-Length": str(len(reply.body))} | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(reply.body)

    do_HEAD = do_POST = do_CONNECT = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        """Polls would fill the log."""
