"""Opens a connection: straight or through a proxy's tunnel, then TLS, then the version of HTTP that was agreed."""

import asyncio
import socket
import ssl
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import cast
from urllib.parse import SplitResult

from controlplane.clusters.wire.connections import Connection
from controlplane.clusters.wire.http1 import Http1
from controlplane.clusters.wire.threads import on_own_thread


@dataclass(frozen=True)
class Hop:
    url: SplitResult
    # None for plain HTTP.
    context: ssl.SSLContext | None
    server_name: str = ""
    # What a proxy wants with the request for a tunnel.
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)

    @property
    def port(self) -> int:
        return self.url.port or (443 if self.context else 80)


class _Socket(asyncio.Protocol):
    """A server may speak before it is known which version of HTTP that is."""

    def __init__(self) -> None:
        self.connection: Connection | None = None
        self._early = b""
        self._is_lost = False

    def attach(self, connection: Connection) -> Connection:
        self.connection, early, self._early = connection, self._early, b""
        if early:
            connection.receive(early)
        if self._is_lost or connection.is_closed:
            connection.close()
            raise ConnectionError("the connection was closed")
        return connection

    def data_received(self, data: bytes) -> None:
        if self.connection:
            self.connection.receive(data)
        else:
            self._early += data

    def connection_lost(self, error: Exception | None) -> None:
        self._is_lost = True
        if connection := self.connection:
            if not (error or connection.is_closed):
                connection.receive(b"")
            connection.close(error if isinstance(error, OSError) else None)


async def dial(
    server: Hop, proxy: Hop | None, seconds: float, http2: Callable[[asyncio.Transport], Connection]
) -> Connection:
    ours = _Socket()
    transport = await _connect(proxy or server, ours, seconds)
    try:
        async with asyncio.timeout(seconds * (2 if proxy else 1)):
            if proxy:
                transport = await _secured(transport, ours, proxy)
                await _tunnel(transport, ours, proxy, server, seconds)
            transport = await _secured(transport, ours, server)
    except BaseException:
        transport.abort()
        raise
    is_http2 = server.context and transport.get_extra_info("ssl_object").selected_alpn_protocol() == "h2"
    return ours.attach(http2(transport) if is_http2 else Http1(transport))


async def _connect(hop: Hop, ours: _Socket, seconds: float) -> asyncio.Transport:
    failure = OSError("the name has no address")
    for *_, address in await on_own_thread(socket.getaddrinfo, hop.url.hostname, hop.port, 0, socket.SOCK_STREAM):
        try:
            async with asyncio.timeout(seconds):
                return (await asyncio.get_running_loop().create_connection(lambda: ours, str(address[0]), hop.port))[0]
        except OSError as error:
            failure = error
    raise failure


async def _secured(transport: asyncio.Transport, ours: _Socket, hop: Hop) -> asyncio.Transport:
    if not hop.context:
        return transport
    name = (hop.server_name or hop.url.hostname or "").rstrip(".")
    secured = await asyncio.get_running_loop().start_tls(transport, ours, hop.context, server_hostname=name)
    return cast(asyncio.Transport, secured)


async def _tunnel(transport: asyncio.Transport, ours: _Socket, proxy: Hop, server: Hop, seconds: float) -> None:
    authority = server.url.netloc if server.url.port else f"{server.url.netloc}:{server.port}"
    ours.attach(connection := Http1(transport))
    response = connection.send(authority, authority, proxy.headers, "CONNECT")
    await response.head(seconds)
    if response.status != 200:
        raise ConnectionError(f"the proxy refused a tunnel (HTTP {response.status})")
    ours.connection = None
