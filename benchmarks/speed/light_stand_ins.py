"""A stand-in for a thousand API servers, in a process of its own. It is no Kubernetes: it only repeats answers.

Each has a port with TLS, HTTP/2 and HTTP/1.1, and an identity. All hold the same objects, copied from a real cluster,
under owners of their own. Watches bring a bookmark each minute and end on time. SIGUSR1 closes some of the ports.
"""

import asyncio
import signal
import ssl
import sys
from collections.abc import Callable
from email.utils import formatdate
from functools import partial
from pathlib import Path
from typing import Any, cast
from urllib.parse import parse_qsl, urlsplit
from uuid import uuid4

import h11
import orjson
import uvloop
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.events import RequestReceived, StreamReset

BOOKMARK_SECONDS = 60
_VERSION = b'"metadata":{"resourceVersion":"1"}'


def owner_uid(cluster: int, number: int) -> str:
    return f"{cluster:08x}-0000-4000-8000-{number:012x}"


def identity_of(cluster: int) -> str:
    return f"stand-in-{cluster}"


def _headers() -> list[tuple[str, str]]:
    """As many as a real server sends, with as many that change, since decoding them is much of a probe's cost."""
    constant = ["cache-control", "x-kubernetes-pf-flowschema-uid", "x-kubernetes-pf-prioritylevel-uid"]
    changing = [("audit-id", str(uuid4())), ("date", formatdate(usegmt=True))]
    return [("content-type", "application/json"), *changing, *((name, owner_uid(0, 0)) for name in constant)]


class _Cluster:
    def __init__(self, number: int, content: dict[str, Any]) -> None:
        self._number, self._content = number, content
        self.transports: set[asyncio.Transport] = set()

    def answer(self, path: str) -> bytes | None:
        if path.endswith("/kube-system"):
            return orjson.dumps({"metadata": {"name": "kube-system", "uid": identity_of(self._number)}})
        if path in self._content["lists"]:
            items = b",".join(self._object(one) for one in self._content["lists"][path])
            return b'{%s,"items":[%s]}' % (_VERSION, items)
        if path in self._content["objects"]:
            return self._object(path)
        return self._content["fixed"].get(path, "").encode() or None

    def _object(self, path: str) -> bytes:
        number, owner, text = self._content["objects"][path]
        return str(text).replace(owner, owner_uid(self._number, number)).encode()


class _Connection(asyncio.Protocol):
    def __init__(self, cluster: _Cluster) -> None:
        self._cluster = cluster
        self._timers: dict[int, asyncio.TimerHandle] = {}
        self._http1 = h11.Connection(h11.SERVER)
        self._http2: H2Connection | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._cluster.transports.add(self._transport)
        if transport.get_extra_info("ssl_object").selected_alpn_protocol() == "h2":
            self._http2 = H2Connection(H2Configuration(client_side=False))
            self._http2.initiate_connection()

    def connection_lost(self, error: Exception | None) -> None:
        self._cluster.transports.discard(self._transport)
        for timer in self._timers.values():
            timer.cancel()

    def data_received(self, data: bytes) -> None:
        if self._http2:
            for event in self._http2.receive_data(data):
                if isinstance(event, RequestReceived):
                    self._serve(event.stream_id, dict(event.headers)[b":path"])
                elif isinstance(event, StreamReset) and event.stream_id in self._timers:
                    self._timers.pop(event.stream_id).cancel()
            self._transport.write(self._http2.data_to_send())
            return
        self._http1.receive_data(data)
        while isinstance(part := self._http1.next_event(), h11.Event):
            if isinstance(part, h11.Request):
                self._target = part.target
            elif isinstance(part, h11.EndOfMessage):
                self._serve(0, self._target)

    def _serve(self, stream: int, target: bytes) -> None:
        url = urlsplit(target.decode())
        seconds = float(dict(parse_qsl(url.query)).get("timeoutSeconds", 0))
        body = b"" if seconds else self._cluster.answer(url.path)
        status = 404 if body is None else 200
        if self._http2:
            self._http2.send_headers(stream, [(":status", str(status)), *_headers()])
        else:
            self._transport.write(self._http1.send(h11.Response(status_code=status, headers=_headers())))
        self._send(stream, body or b"", seconds)

    def _send(self, stream: int, data: bytes, seconds_left: float) -> None:
        self._timers.pop(stream, None)
        if self._http2:
            for start in range(0, len(data), size := self._http2.max_outbound_frame_size):
                self._http2.send_data(stream, data[start : start + size])
            if not seconds_left:
                self._http2.end_stream(stream)
            self._transport.write(self._http2.data_to_send())
        else:
            self._transport.write(self._http1.send(h11.Data(data)))
            if not seconds_left:
                self._transport.write(self._http1.send(h11.EndOfMessage()))
                self._http1.start_next_cycle()
        if pause := min(seconds_left, BOOKMARK_SECONDS):
            bookmark = b'{"type":"BOOKMARK","object":{%s}}\n' % _VERSION
            later: Callable[..., asyncio.TimerHandle] = asyncio.get_running_loop().call_later
            self._timers[stream] = later(pause, self._send, stream, bookmark, seconds_left - pause)


async def _main(folder: Path) -> None:
    content, loop = orjson.loads((folder / "stand-ins.json").read_bytes()), asyncio.get_running_loop()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(content["certificate"], content["key"])
    context.set_alpn_protocols(["h2", "http/1.1"])
    clusters = [_Cluster(number, content) for number in range(content["count"])]
    servers = [await loop.create_server(partial(_Connection, one), "127.0.0.1", 0, ssl=context) for one in clusters]

    def refuse() -> None:
        for server, cluster in list(zip(servers, clusters, strict=True))[: content["refusing"]]:
            server.close()
            for transport in list(cluster.transports):
                transport.abort()

    loop.add_signal_handler(signal.SIGUSR1, refuse)
    (draft := folder / "ports.draft").write_bytes(orjson.dumps([one.sockets[0].getsockname()[1] for one in servers]))
    draft.replace(folder / "stand-in-ports.json")
    await asyncio.Event().wait()


if __name__ == "__main__":
    uvloop.run(_main(Path(sys.argv[1])))
