"""Loopback servers that stand in for a distant cluster and for one that hangs. They end with the process."""

import queue
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import urlsplit


def _in_background(work: Callable[..., None], *arguments: object) -> None:
    threading.Thread(target=work, args=arguments, daemon=True).start()


def _serve(handle: Callable[[socket.socket], None]) -> str:
    server = socket.create_server(("127.0.0.1", 0))

    def accept() -> None:
        while True:
            _in_background(handle, server.accept()[0])

    _in_background(accept)
    return f"https://127.0.0.1:{server.getsockname()[1]}"


def hanging() -> str:
    def swallow(client: socket.socket) -> None:
        with client, suppress(OSError):
            while client.recv(1 << 16):
                pass

    return _serve(swallow)


def delayed(server: str, round_trip: float) -> str:
    def forward(source: socket.socket, sink: socket.socket) -> None:
        under_way: queue.Queue[tuple[float, bytes]] = queue.Queue()

        def deliver() -> None:
            with sink, suppress(OSError):
                while (packet := under_way.get())[1]:
                    time.sleep(max(0, packet[0] - time.monotonic()))
                    sink.sendall(packet[1])

        _in_background(deliver)
        with suppress(OSError):
            while data := source.recv(1 << 16):
                under_way.put((time.monotonic() + round_trip / 2, data))
        under_way.put((0, b""))

    def relay(client: socket.socket) -> None:
        with suppress(OSError):
            # TCP's handshake, which loopback has already answered.
            time.sleep(round_trip)
            upstream = socket.create_connection(("127.0.0.1", urlsplit(server).port or 0))
            for end in (client, upstream):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            _in_background(forward, upstream, client)
            forward(client, upstream)

    return _serve(relay)
