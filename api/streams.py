"""What all watches share: a limit on their number, their end, and a token that must stay valid."""

import select
import threading
import time
from collections import Counter
from collections.abc import Iterator

import orjson
from django.db import OperationalError
from django.http import StreamingHttpResponse

from api.base import View
from controlplane import lifecycle
from controlplane.accounts.access import Access
from controlplane.db import release_connection
from controlplane.documents.values import Object
from controlplane.store.errors import Expired, Forbidden, Refusal, TooManyRequests, Unauthorized, Unavailable

PARAMETERS = ("watch", "resourceVersion", "resourceVersionMatch", "allowWatchBookmarks", "sendInitialEvents")
LONGEST_SECONDS = 1800
# How long a revoked token may go on: before an event is sent, and while there is none to send.
BUSY_CHECK_SECONDS = 0.5
IDLE_CHECK_SECONDS = 5
INITIAL_EVENTS_END = {"k8s.io/initial-events-end": "true"}

# Open watches, by user. One user's leak must leave room for the others.
_open: Counter[int] = Counter()
_counting = threading.Lock()


def line(event_type: str, content: Object) -> bytes:
    return orjson.dumps({"type": event_type, "object": content}, option=orjson.OPT_APPEND_NEWLINE)


class Stream:
    def __init__(self, view: View, api_version: str, kind: str) -> None:
        self._view = view
        self._type = {"apiVersion": api_version, "kind": kind}
        self._access, self._checked_at = view.author.access, time.monotonic()
        self._until = time.monotonic() + min(view.number("timeoutSeconds") or LONGEST_SECONDS, LONGEST_SECONDS)
        self._version = view.number("resourceVersion")
        is_stated = view.parameter("sendInitialEvents")
        self._wants_present = view.flag("sendInitialEvents") if is_stated else not self._version

    def respond(self) -> StreamingHttpResponse:
        if not self._access.scopes:
            raise Forbidden(f"{self._view.author.name} has no grant, so there is nothing to watch.")
        with _counting:
            if _open.total() >= lifecycle.MOST_WATCHES or _open[self._view.user.pk] >= lifecycle.MOST_WATCHES // 2:
                raise TooManyRequests(
                    f"A process serves {lifecycle.MOST_WATCHES} watches, and half of them to one user."
                )
            _open[self._view.user.pk] += 1
        # Django calls `close` when the response ends, even if it never began.
        return StreamingHttpResponse(self, content_type="application/json", headers={"X-Accel-Buffering": "no"})

    def close(self) -> None:
        with _counting:
            _open[self._view.user.pk] -= 1

    def __iter__(self) -> Iterator[bytes]:
        """As in Kubernetes, a failure after the request was accepted is an event."""
        try:
            yield from map(self._released, self._start())
            if self._wants_present and self._view.flag("sendInitialEvents"):
                yield self._bookmark(INITIAL_EVENTS_END)
            yield from map(self._released, self._follow())
        except (Expired, Unauthorized, Unavailable) as refusal:
            yield self._last_words(refusal)
        except OperationalError:
            yield self._last_words(Unavailable("The database is unavailable; watch again."))

    def _start(self) -> Iterator[list[bytes]]:
        """At least once, since the headers go out with the first."""
        raise NotImplementedError

    def _follow(self) -> Iterator[list[bytes]]:
        raise NotImplementedError

    def _turns(self) -> Iterator[float]:
        """The seconds that are left, for as long as the watch is to go on."""
        while (left := self._until - time.monotonic()) > 0 and lifecycle.is_serving() and not self._has_hung_up():
            self._check_token(IDLE_CHECK_SECONDS)
            yield left

    def _polls(self, seconds: float) -> Iterator[None]:
        """For what has no change feed."""
        for left in self._turns():
            release_connection()
            time.sleep(min(left, seconds))
            self._check_token(BUSY_CHECK_SECONDS)
            yield

    def _last_words(self, refusal: Refusal) -> bytes:
        return self._released([line("ERROR", refusal.as_status())])

    def _released(self, lines: list[bytes]) -> bytes:
        """A client that reads slowly must not keep a connection from the pool."""
        release_connection()
        return b"".join(lines)

    def _check_token(self, every_seconds: float) -> None:
        if time.monotonic() - self._checked_at < every_seconds:
            return
        token = self._view.token.as_it_is_now()
        if token is None:
            raise Unauthorized("The token has expired or was revoked.")
        if set(Access.of(token.user, token).scopes) != set(self._access.scopes):
            raise Expired("The user's grants have changed; list again and watch from there.")
        self._checked_at = time.monotonic()
        release_connection()

    def _bookmark(self, annotations: dict[str, str]) -> bytes:
        metadata = {"resourceVersion": str(self._version), "annotations": annotations}
        return line("BOOKMARK", self._type | {"metadata": metadata})

    def _has_hung_up(self) -> bool:
        """A client sends nothing during a watch, so anything to read is its goodbye."""
        if (connection := self._view.request.META.get("gunicorn.socket")) is None:
            return False
        poller = select.poll()
        poller.register(connection, select.POLLIN)
        return bool(poller.poll(0))
