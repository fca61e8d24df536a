"""One open watch: a thread that follows the shared change feed and holds no database connection."""

import time
from collections.abc import Iterator
from typing import Any
from uuid import UUID

from api import streams
from api.base import ALL_CLUSTERS, View
from api.presentation import Presentation
from controlplane.accounts.access import Scope
from controlplane.accounts.models import Role
from controlplane.db import snapshot
from controlplane.kinds.declarations import Kind
from controlplane.store import feed
from controlplane.store.filters import Selection
from controlplane.store.models import FeedEntry, Resource
from controlplane.store.paging import Page, Pager

BOOKMARK_SECONDS = 30


class WatchStream(streams.Stream):
    def __init__(
        self, view: View, kind: Kind[Any, Any], selection: Selection, presentation: Presentation, pager: Pager[Resource]
    ) -> None:
        super().__init__(view, kind.api_version, kind.name)
        self._selection = selection
        self._presentation = presentation
        self._pager = pager
        # The versions of those initial events that are later than where the watch starts.
        self._ahead: dict[UUID, int] = {}
        self._place = {"group": kind.group, "kind": kind.name} | {
            part: view.kwargs[part]
            for part in ("cluster", "namespace")
            if view.kwargs.get(part, ALL_CLUSTERS) != ALL_CLUSTERS
        }

    def _start(self) -> Iterator[list[bytes]]:
        if self._version and not self._wants_present:
            feed.require_known(self._version)
            yield []
            return
        with snapshot():
            self._version, page = feed.latest_version(), self._pager.page() if self._wants_present else Page([], ())
        for present in self._pager.onwards(page):
            self._check_token(streams.BUSY_CHECK_SECONDS)
            self._ahead |= {one.pk: one.resource_version for one in present if one.resource_version > self._version}
            yield [streams.line("ADDED", self._presentation.one(resource)) for resource in present]

    def _follow(self) -> Iterator[list[bytes]]:
        bookmark_at = time.monotonic() + BOOKMARK_SECONDS
        for left in self._turns():
            for change in feed.tail.after(self._version, min(left, 1)):
                self._version = change.version
                if event_type := self._event_type(change):
                    yield [streams.line(event_type, self._presentation.one(feed.resource_after(change)))]
            if self._view.flag("allowWatchBookmarks") and time.monotonic() > min(bookmark_at, self._until):
                bookmark_at = time.monotonic() + BOOKMARK_SECONDS
                yield [self._bookmark({})]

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
        self._check_token(streams.BUSY_CHECK_SECONDS)
        if not self._access.allows(Scope(Role.VIEW, row["cluster"], row["namespace"], row["kind"])):
            return None
        return "MODIFIED" if was and is_now else "ADDED" if is_now else "DELETED"
