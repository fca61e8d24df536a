"""One open watch: a thread that follows the shared change feed and holds no database connection."""

import select
import threading
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any
from uuid import UUID

import orjson
from django.db import OperationalError
from django.http import StreamingHttpResponse

from api.base import ALL_CLUSTERS, View
from api.presentation import Presentation
from controlplane import lifecycle
from controlplane.accounts.access import Access, Scope
from controlplane.accounts.models import Role
from controlplane.db import release_connection, snapshot
from controlplane.documents.values import Object
from controlplane.kinds.declarations import Kind
from controlplane.store import feed
from controlplane.store.errors import Expired, Forbidden, Refusal, TooManyRequests, Unauthorized, Unavailable
from controlplane.store.filters import Selection
from controlplane.store.models import FeedEntry, Resource
from controlplane.store.paging import Page, Pager

LONGEST_SECONDS = 1800
BOOKMARK_SECONDS = 30
# How long a revoked token may go on: before an event is sent, and while there is none to send.
BUSY_CHECK_SECONDS = 0.5
IDLE_CHECK_SECONDS = 5

# Open watches, by user. One user's leak must leave room for the others.
_open: Counter[int] = Counter()
_counting = threading.Lock()


def _line(event_type: str, content: Object) -> bytes:
    return orjson.dumps({"type": event_type, "object": content}, option=orjson.OPT_APPEND_NEWLINE)


class WatchStream:
    def __init__(self, view: View, kind: Kind[Any, Any], selection: Selection, presentation: Presentation) -> None:
        self._view = view
        self._kind = kind
        self._selection = selection
        self._presentation = presentation
        self._access, self._checked_at = view.author.access, time.monotonic()
        self._until = time.monotonic() + min(view.number("timeoutSeconds") or LONGEST_SECONDS, LONGEST_SECONDS)
        self._version = view.number("resourceVersion")
        # The versions of those initial events that are later than where the watch starts.
        self._ahead: dict[UUID, int] = {}
        self._place = {"group": kind.group, "kind": kind.name} | {
            part: view.kwargs[part]
            for part in ("cluster", "namespace")
            if view.kwargs.get(part, ALL_CLUSTERS) != ALL_CLUSTERS
        }

    def respond(self, pager: Pager[Resource]) -> StreamingHttpResponse:
        self._pager = pager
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
            yield from self._follow()
        except (Expired, Unauthorized, Unavailable) as refusal:
            yield self._last_words(refusal)
        except OperationalError:
            yield self._last_words(Unavailable("The database is unavailable; watch again."))

    def _last_words(self, refusal: Refusal) -> bytes:
        return self._released([_line("ERROR", refusal.as_status())])

    def _released(self, lines: list[bytes]) -> bytes:
        """A client that reads slowly must not keep a connection from the pool."""
        release_connection()
        return b"".join(lines)

    def _start(self) -> Iterator[list[bytes]]:
        """At least once, since the headers go out with the first."""
        view = self._view
        wants_present = view.flag("sendInitialEvents") if view.parameter("sendInitialEvents") else not self._version
        if self._version and not wants_present:
            feed.require_known(self._version)
            yield []
            return
        with snapshot():
            self._version, page = feed.latest_version(), self._pager.page() if wants_present else Page([], ())
        for present in self._pager.onwards(page):
            self._check_token(BUSY_CHECK_SECONDS)
            self._ahead |= {one.pk: one.resource_version for one in present if one.resource_version > self._version}
            yield [_line("ADDED", self._presentation.one(resource)) for resource in present]
        if view.flag("sendInitialEvents"):
            yield [self._bookmark({"k8s.io/initial-events-end": "true"})]

    def _follow(self) -> Iterator[bytes]:
        bookmark_at = time.monotonic() + BOOKMARK_SECONDS
        while (left := self._until - time.monotonic()) > 0 and lifecycle.is_serving() and not self._has_hung_up():
            self._check_token(IDLE_CHECK_SECONDS)
            for change in feed.tail.after(self._version, min(left, 1)):
                self._version = change.version
                if event_type := self._event_type(change):
                    yield self._released([_line(event_type, self._presentation.one(feed.resource_after(change)))])
            if self._view.flag("allowWatchBookmarks") and time.monotonic() > min(bookmark_at, self._until):
                bookmark_at = time.monotonic() + BOOKMARK_SECONDS
                yield self._bookmark({})

    def _event_type(self, change: FeedEntry) -> str | None:
        """What the change looks like from inside the selection, if anything."""
        row = change.row
        if any(row.get(part) != name for part, name in self._place.items()):
            return None
        if change.version <= self._ahead.get(change.resource_uid, 0):
            return None
        # Entries from before an upgrade have no former state.
        former = row | {"state": row.get("former_state", row["state"])}
        was = change.type != "ADDED" and self._selection.holds(row["former_labels"], former)
        is_now = change.type != "DELETED" and self._selection.holds(row["labels"], row)
        if not (was or is_now):
            return None
        self._check_token(BUSY_CHECK_SECONDS)
        if not self._access.allows(Scope(Role.VIEW, row["cluster"], row["namespace"], row["kind"])):
            return None
        return "MODIFIED" if was and is_now else "ADDED" if is_now else "DELETED"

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
        return _line("BOOKMARK", {"apiVersion": self._kind.api_version, "kind": self._kind.name, "metadata": metadata})

    def _has_hung_up(self) -> bool:
        """A client sends nothing during a watch, so anything to read is its goodbye."""
        if (connection := self._view.request.META.get("gunicorn.socket")) is None:
            return False
        poller = select.poll()
        poller.register(connection, select.POLLIN)
        return bool(poller.poll(0))
