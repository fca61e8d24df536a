"""What both versions of HTTP offer: connections that take requests, and responses that are read as they arrive."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping

# Of one response. Past this the server has to wait for the reader.
MOST_UNREAD_BYTES = 1 << 19


class Response:
    def __init__(self, was_read: Callable[[int], None], release: Callable[[], None]) -> None:
        self.status = 0
        # Names are in lower case.
        self.headers: dict[str, str] = {}
        self.unread = bytearray()
        self.has_ended = False
        self._error: OSError | None = None
        self._news = asyncio.Event()
        self._was_read = was_read
        self.close = release

    def begin(self, status: int, headers: Iterable[tuple[bytes, bytes]]) -> None:
        self.status = status
        self.headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in headers}
        self._news.set()

    def feed(self, data: bytes) -> None:
        self.unread += data
        self._news.set()

    def end(self, error: OSError | None = None) -> None:
        if not self.has_ended:
            self.has_ended, self._error = True, error
            self._news.set()

    async def head(self, seconds: float) -> None:
        if not await self._until(lambda: self.status, seconds):
            raise ConnectionError("the answer has no status")

    async def read(self, seconds: float) -> bytes:
        """All that has arrived, or nothing at the end. Cancelling it loses no data."""
        if not await self._until(lambda: self.unread, seconds):
            return b""
        data, self.unread = bytes(self.unread), bytearray()
        self._was_read(len(data))
        return data

    async def body(self, seconds: float) -> bytes:
        parts = []
        while data := await self.read(seconds):
            parts.append(data)
        return b"".join(parts)

    async def _until(self, is_there: Callable[[], object], seconds: float) -> bool:
        while not (is_there() or self.has_ended):
            self._news.clear()
            async with asyncio.timeout(seconds):
                await self._news.wait()
        if not is_there() and self._error:
            raise ConnectionError(*self._error.args)
        return bool(is_there())


class Connection(ABC):
    # Whether it finds out by itself that the other end has gone.
    pings = False

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self.is_closed = False

    @property
    @abstractmethod
    def has_room(self) -> bool: ...

    @abstractmethod
    def send(self, authority: str, target: str, headers: Mapping[str, str]) -> Response:
        """The caller closes the response."""

    @abstractmethod
    def receive(self, data: bytes) -> None:
        """Nothing, once the other end has closed."""

    @abstractmethod
    def doubt(self) -> None:
        """A request to the same server has timed out."""

    @abstractmethod
    def _end_responses(self, error: OSError) -> None: ...

    def close(self, error: OSError | None = None) -> None:
        if not self.is_closed:
            self.is_closed = True
            self._transport.abort()
            self._end_responses(error or ConnectionError("the connection was closed"))
