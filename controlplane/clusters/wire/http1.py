"""HTTP/1.1: one request at a time, on a connection that is kept for the next."""

import asyncio
from collections.abc import Mapping

import h11

from controlplane.clusters.wire.connections import MOST_UNREAD_BYTES, Connection, Response


class Http1(Connection):
    def __init__(self, transport: asyncio.Transport) -> None:
        super().__init__(transport)
        self._parser = h11.Connection(h11.CLIENT)
        self._response: Response | None = None
        self._is_paused = False

    @property
    def has_room(self) -> bool:
        return not (self.is_closed or self._response)

    def send(self, authority: str, target: str, headers: Mapping[str, str], method: str = "GET") -> Response:
        request = h11.Request(method=method, target=target, headers=[("Host", authority), *headers.items()])
        self._transport.write(self._parser.send(request) + self._parser.send(h11.EndOfMessage()))
        self._response = Response(self._resume, self._release)
        return self._response

    def receive(self, data: bytes) -> None:
        if not (response := self._response):
            self.close()
            return
        try:
            self._parser.receive_data(data)
            while not response.has_ended and isinstance(event := self._parser.next_event(), h11.Event):
                if isinstance(event, h11.Response):
                    response.begin(event.status_code, event.headers)
                elif isinstance(event, h11.Data):
                    response.feed(event.data)
                elif not isinstance(event, h11.InformationalResponse):
                    response.end()
        except h11.ProtocolError:
            self.close(ConnectionError("the answer is not HTTP") if data else None)
        if len(response.unread) > MOST_UNREAD_BYTES and not (self._is_paused or self.is_closed):
            self._is_paused = True
            self._transport.pause_reading()

    def doubt(self) -> None:
        if self.has_room:
            self.close()

    def _resume(self, count: int) -> None:
        if self._is_paused and not self.is_closed:
            self._is_paused = False
            self._transport.resume_reading()

    def _release(self) -> None:
        is_reusable = self._parser.our_state is self._parser.their_state is h11.DONE
        if is_reusable and not (self._is_paused or self._parser.trailing_data[0]):
            self._parser.start_next_cycle()
            self._response = None
        else:
            self.close()

    def _end_responses(self, error: OSError) -> None:
        if self._response:
            self._response.end(error)
