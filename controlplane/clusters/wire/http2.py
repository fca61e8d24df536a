"""HTTP/2: many requests on one connection, which is pinged when it falls silent."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.errors import ErrorCodes
from h2.exceptions import H2Error, StreamClosedError
from h2.settings import SettingCodes
from hyperframe.frame import Frame, GoAwayFrame

from controlplane.clusters.wire.connections import MOST_UNREAD_BYTES, Connection, Response

# What servers commonly allow, and so safe before this one has said.
MOST_STREAMS = 100
# Normalising would keep the token out of the compression table, and encoding it anew costs more than all the rest.
_CONFIGURATION = H2Configuration(normalize_outbound_headers=False, validate_outbound_headers=False)


class _Parser(H2Connection):
    # For frames that cross a cancellation. With h2's own number, a few days of probes leave 11 MB on each connection.
    MAX_CLOSED_STREAMS = 2 * MOST_STREAMS

    def _receive_goaway_frame(self, frame: GoAwayFrame) -> tuple[list[Frame], list[events.Event]]:
        """h2 would refuse the answers that are still to come. An API server sends its 401 after a GOAWAY."""
        event = events.ConnectionTerminated()
        event.last_stream_id = frame.last_stream_id
        return [], [event]


class Http2(Connection):
    pings = True

    def __init__(self, transport: asyncio.Transport, quiet_seconds: float, ping_seconds: float) -> None:
        super().__init__(transport)
        self._quiet_seconds, self._ping_seconds = quiet_seconds, ping_seconds
        self._responses: dict[int, Response] = {}
        self._is_draining = False
        self._heard_at = time.monotonic()
        self._pinged_at: float | None = None
        self._timer = asyncio.get_running_loop().call_later(quiet_seconds, self._check)
        self._parser = _Parser(_CONFIGURATION)
        self._parser.initiate_connection()
        self._parser.update_settings({SettingCodes.INITIAL_WINDOW_SIZE: MOST_UNREAD_BYTES, SettingCodes.ENABLE_PUSH: 0})
        # So that streams which are not being read hold up no other.
        self._parser.increment_flow_control_window(4 * MOST_STREAMS * MOST_UNREAD_BYTES)
        self._flush()

    @property
    def has_room(self) -> bool:
        most = min(MOST_STREAMS, self._parser.remote_settings.max_concurrent_streams)
        return not (self.is_closed or self._is_draining) and len(self._responses) < most

    def send(self, authority: str, target: str, headers: Mapping[str, str]) -> Response:
        stream = self._parser.get_next_available_stream_id()
        fields = [(":method", "GET"), (":scheme", "https"), (":authority", authority), (":path", target)]
        self._parser.send_headers(stream, [*fields, *((k.lower(), v) for k, v in headers.items())], end_stream=True)
        self._flush()
        self._responses[stream] = Response(partial(self._acknowledge, stream), partial(self._release, stream))
        return self._responses[stream]

    def receive(self, data: bytes) -> None:
        self._heard_at = time.monotonic()
        try:
            for event in self._parser.receive_data(data):
                self._handle(event)
        except (H2Error, ValueError):
            self.close(ConnectionError("the answer is not HTTP/2"))
        self._flush()

    def _handle(self, event: events.Event) -> None:
        if isinstance(event, events.ConnectionTerminated):
            self._drain(event.last_stream_id or 0)
        elif response := self._responses.get(getattr(event, "stream_id", 0)):
            if isinstance(event, events.ResponseReceived):
                response.begin(int(dict(event.headers)[b":status"]), event.headers)
            elif isinstance(event, events.DataReceived):
                response.feed(event.data)
                if padding := event.flow_controlled_length - len(event.data):
                    self._acknowledge(event.stream_id, padding)
            elif isinstance(event, events.StreamEnded):
                response.end()
            elif isinstance(event, events.StreamReset):
                response.end(ConnectionError("the server broke its answer off"))

    def _drain(self, last_stream: int) -> None:
        self._is_draining = True
        for stream, response in self._responses.items():
            if stream > last_stream:
                response.end(ConnectionError("the server is closing the connection"))
        if not self._responses:
            self.close()

    def doubt(self) -> None:
        if self._pinged_at is None and not self.is_closed:
            self._pinged_at = time.monotonic()
            self._parser.ping(bytes(8))
            self._flush()
            self._check_in(self._ping_seconds)

    def _check(self) -> None:
        pinged_at, self._pinged_at = self._pinged_at, None
        if pinged_at is not None and self._heard_at < pinged_at:
            self.close(TimeoutError("it has stopped answering pings"))
        elif (left := self._heard_at + self._quiet_seconds - time.monotonic()) > 0.01:
            self._check_in(left)
        else:
            self.doubt()

    def _check_in(self, seconds: float) -> None:
        self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(seconds, self._check)

    def _acknowledge(self, stream: int, count: int) -> None:
        if count and not self.is_closed:
            self._parser.acknowledge_received_data(count, stream)
            self._flush()

    def _release(self, stream: int) -> None:
        response = self._responses.pop(stream)
        if self._is_draining and not self._responses:
            self.close()
        if not self.is_closed:
            if not response.has_ended or self._is_draining:
                with suppress(StreamClosedError):
                    self._parser.reset_stream(stream, ErrorCodes.CANCEL)
            self._acknowledge(stream, len(response.unread))
            self._flush()

    def _flush(self) -> None:
        if (data := self._parser.data_to_send()) and not (self.is_closed or self._transport.is_closing()):
            self._transport.write(data)

    def _end_responses(self, error: OSError) -> None:
        self._timer.cancel()
        for response in self._responses.values():
            response.end(error)
