"""A TCP relay in front of a server, which leaves its TLS and HTTP/2 as they are."""

import selectors
import socket
import socketserver
import threading
from base64 import b64encode
from dataclasses import replace
from urllib.parse import urlsplit


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, upstream, is_proxy=False, context=None, login=None):
        """As a proxy, it may speak TLS itself, and may want a login."""
        super().__init__(("127.0.0.1", 0), _Handler)
        self.login = login
        if context:
            self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.upstream, self.is_proxy = ("127.0.0.1", urlsplit(upstream.server).port), is_proxy
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.endpoint = replace(upstream, server=f"https://{self.address}")
        # For each connection: as a proxy, its request line.
        self.connections, self.silenced = [], 0
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients hang up."""

    def silence(self):
        """The open connections stay open and carry nothing more."""
        self.silenced = len(self.connections)


class _Handler(socketserver.BaseRequestHandler):
    def handle(self):
        relay, client = self.server, self.request
        head = client.recv(4096).decode().splitlines() if relay.is_proxy else [""]
        relay.connections.append(head[0])
        number = len(relay.connections)
        if relay.login and f"Proxy-Authorization: Basic {b64encode(relay.login.encode()).decode()}" not in head:
            client.sendall(b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n")
            return
        if relay.is_proxy:
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        with socket.create_connection(relay.upstream) as upstream:
            selector = selectors.PollSelector()
            for end in (client, upstream):
                selector.register(end, selectors.EVENT_READ)
            while data := (source := selector.select()[0][0].fileobj).recv(1 << 16):
                if number > relay.silenced:
                    (upstream if source is client else client).sendall(data)
