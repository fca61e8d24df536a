"""Reads from one API server on an event loop, over as few connections as it allows."""

import asyncio
import random
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from typing import cast
from urllib.parse import urlsplit

from controlplane.clusters.discovery import Discovery, Route
from controlplane.clusters.endpoint import Endpoint
from controlplane.clusters.errors import Unreachable
from controlplane.clusters.references import ObjectType
from controlplane.clusters.session import CONNECT_SECONDS, Session, error_from_status
from controlplane.clusters.tls import proxy_context, tls_context
from controlplane.clusters.transport import READ_SECONDS, Transport, proxy_for
from controlplane.clusters.wire.connections import Connection, Response
from controlplane.clusters.wire.dialing import Hop, dial
from controlplane.clusters.wire.http2 import Http2
from controlplane.clusters.wire.threads import on_own_thread
from controlplane.documents.values import Object

# How late a ping's answer or the end of a watch may be.
GRACE_SECONDS = 5
FIRST_RETRY_SECONDS = 0.25
LONGEST_RETRY_SECONDS = 4.0
# Where pings show that the connection works, a watch lasts this many times as long as without them.
LONGER_WITH_PINGS = 40
# A gateway may answer the pings itself. So a watch that brings not even the minute's bookmark is reopened.
QUIETER_WITH_PINGS = 6


class Events:
    """One watch request's answer."""

    def __init__(self, session: Session, response: Response, seconds: float, may_be_quiet: bool) -> None:
        self._session, self._response = session, response
        self._seconds, self._may_be_quiet = seconds, may_be_quiet
        self._unfinished = bytearray()
        self._has_ended = False
        self.close = response.close

    async def read(self) -> list[Object] | None:
        """Those that have arrived, or None at the end. Cancelling it loses none."""
        while not self._has_ended:
            try:
                data = await self._response.read(self._seconds)
            except OSError as error:
                if not (self._may_be_quiet and isinstance(error, TimeoutError)):
                    raise self._session.unreachable(error) from None
                data = b""
            self._has_ended = not data
            self._unfinished += data
            if b"\n" in data:
                *lines, self._unfinished = self._unfinished.split(b"\n")
                events = [self._session.decode(line) for line in lines if line]
                for status in (event["object"] for event in events if event["type"] == "ERROR"):
                    raise error_from_status(status.get("code", 500), status)
                return events
        return None


class Link:
    def __init__(self, endpoint: Endpoint, label: str, quiet_seconds: int) -> None:
        """A connection that has died is noticed after `quiet_seconds` and the grace."""
        self.session = Session(endpoint, label)
        self._quiet_seconds = quiet_seconds
        self._connections: list[Connection] = []
        self._hops: tuple[Hop, Hop | None] | None = None
        self._dialing: asyncio.Task[OSError | None] | None = None
        self._pause = self._dial_at = 0.0
        self._is_closed = False
        self._renewing_token = asyncio.Lock()
        self._discovering: dict[str, asyncio.Lock] = {}
        self._discovery = Discovery(cast(Transport, _FromThread(self)))
        self._routes: dict[ObjectType, Route] = {}

    def close(self) -> None:
        self._is_closed = True
        if self._dialing:
            self._dialing.cancel()
        for connection in self._connections:
            connection.close()

    async def route(self, object_type: ObjectType) -> Route:
        if object_type not in self._routes:
            # First, so that all kinds share one failure to connect, and no thread waits for it.
            with self._network_errors():
                await self._connection()
            # For each API, since an aggregated one may hang while the others work.
            async with self._discovering.setdefault(object_type.api_version, asyncio.Lock()):
                self._routes[object_type] = await on_own_thread(self._discovery.route_in_any_version, object_type)
        return self._routes[object_type]

    def forget_routes(self) -> None:
        self._routes.clear()
        self._discovery.forget()

    async def fetch(self, path: str, query: Mapping[str, str], accept: str = "", seconds: float = 0) -> bytes:
        """Undecoded, which takes far less memory while it waits for its reader."""
        seconds = seconds or READ_SECONDS
        with self._network_errors():
            headers = await self._headers(path, accept)
            with closing(await self._open(await self._connection(), path, query, headers, seconds)) as response:
                return await response.body(seconds)

    async def watch(self, path: str, query: Mapping[str, str], accept: str = "") -> Events:
        """Without pings, only a watch's punctual end tells a quiet cluster from a dead connection."""
        with self._network_errors():
            headers, connection = await self._headers(path, accept), await self._connection()
            seconds = self._quiet_seconds * (LONGER_WITH_PINGS if connection.pings else 1)
            seconds = max(1, round(seconds * random.uniform(0.8, 1)))
            query = {"watch": "true", "allowWatchBookmarks": "true", **query, "timeoutSeconds": str(seconds)}
            patience = min(seconds, self._quiet_seconds) + GRACE_SECONDS
            response = await self._open(connection, path, query, headers, patience)
        patience = self._quiet_seconds * QUIETER_WITH_PINGS if connection.pings else patience
        return Events(self.session, response, patience, may_be_quiet=connection.pings)

    async def _headers(self, path: str, accept: str) -> dict[str, str]:
        self.session.throttle.check(path)
        if (token := self.session.bearer.at_hand()) is None:
            async with self._renewing_token:
                token = await on_own_thread(self.session.bearer.token)
        return self.session.headers(token) | ({"Accept": accept} if accept else {})

    async def _open(
        self, connection: Connection, path: str, query: Mapping[str, str], headers: Mapping[str, str], seconds: float
    ) -> Response:
        response = connection.send(
            urlsplit(self.session.endpoint.server).netloc, self.session.target(path, query), headers
        )
        try:
            await response.head(seconds)
            self._pause = 0
            if response.status >= 300:
                raise self.session.refusal("GET", path, response.status, response.headers, await response.body(seconds))
        except BaseException:
            response.close()
            raise
        finally:
            self.session.count("GET", response.status)
        return response

    async def _connection(self) -> Connection:
        """One with room, which lasts until the caller next awaits. All who wait for one share each attempt."""
        while not self._is_closed:
            self._connections = [connection for connection in self._connections if not connection.is_closed]
            if free := next((connection for connection in self._connections if connection.has_room), None):
                return free
            if not self._dialing or self._dialing.done():
                self._dialing = asyncio.create_task(self._dial())
            if error := await asyncio.shield(self._dialing):
                raise self.session.unreachable(error)
        raise Unreachable("the cluster is no longer being watched")

    async def _dial(self) -> OSError | None:
        # A server that accepts and hangs up is no better than one that refuses, so only an answer ends the pauses.
        if self._pause and not self._connections:
            await asyncio.sleep(self._dial_at - time.monotonic())
        self._pause = min(max(2 * self._pause, FIRST_RETRY_SECONDS), LONGEST_RETRY_SECONDS)
        self._dial_at = time.monotonic() + self._pause * random.uniform(0.75, 1)
        try:
            self._hops = self._hops or await on_own_thread(_hops_to, self.session.endpoint)
            http2 = partial(Http2, quiet_seconds=self._quiet_seconds, ping_seconds=GRACE_SECONDS)
            connection = await dial(*self._hops, CONNECT_SECONDS, http2)
            self._connections.append(connection)
        except OSError as error:
            self.session.count("GET", 0)
            return error.with_traceback(None)
        return None

    @contextmanager
    def _network_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if isinstance(error, TimeoutError):
                for connection in self._connections:
                    connection.doubt()
            raise self.session.unreachable(error) from None


class _FromThread:
    """As much of a Transport as finding a route takes."""

    def __init__(self, link: Link) -> None:
        self._link, self._loop = link, asyncio.get_running_loop()

    def request(self, method: str, path: str) -> Object:
        answer = asyncio.run_coroutine_threadsafe(self._link.fetch(path, {}), self._loop)
        return self._link.session.decode(answer.result())


def _hops_to(endpoint: Endpoint) -> tuple[Hop, Hop | None]:
    url, through = urlsplit(endpoint.server), None
    if proxy := proxy_for(endpoint):
        first = urlsplit(proxy.url)
        through = Hop(first, proxy_context() if first.scheme == "https" else None, headers=proxy.headers)
    context = tls_context(endpoint, offers_http2=True) if url.scheme == "https" else None
    return Hop(url, context, endpoint.tls_server_name), through
