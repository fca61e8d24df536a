"""The base of the small HTTP servers that tests and benchmarks fetch from."""

import shutil
import ssl
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Self

from controlplane.sources.access import Access
from controlplane.stack.certificates import issue
from controlplane.stack.home import LOOPBACK, Home
from controlplane.stack.listener import UNAUTHORIZED, Listener, Reply, Request

__all__ = ["Reply", "Request", "Server"]

USERNAME = "reader"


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
        self._listener: Listener | None = None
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
        self._listener = Listener(self.port, self.reply_to)
        if self.issued:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(self.issued.certificate, self.issued.key)
            plain = self._listener.socket
            self._listener.socket = context.wrap_socket(plain, server_side=True, do_handshake_on_connect=False)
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
        if self.password and not request.is_from(self.username, self.password):
            return UNAUTHORIZED
        return self.answer(request)
