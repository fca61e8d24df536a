"""Merges a watch's events while they come fast, since each batch costs the listener a transaction."""

import asyncio
import time
from contextlib import suppress

from controlplane.clusters.link import Events
from controlplane.documents.values import Object

MOST_HELD = 250
PAUSE_SECONDS = 0.7
# With about this many events in the last second, the stream counts as busy.
FEW = 12


class Debounce:
    """A quiet stream's events pass at once. A busy one's are held a moment, until a deletion or many have come."""

    def __init__(self) -> None:
        self._recent, self._since = 0.0, time.monotonic()
        self._holding: asyncio.Timeout | None = None

    def hurry(self) -> None:
        """Pass on what is being held."""
        if self._holding and not self._holding.expired():
            self._holding.reschedule(0)

    async def read(self, watch: Events) -> list[Object] | None:
        if (events := await watch.read()) is None:
            return None
        now = time.monotonic()
        self._recent, self._since = self._recent * 0.4 ** (now - self._since), now
        if self._recent > FEW:
            with suppress(TimeoutError):
                await self._gather(watch, events)
        self._recent += len(events)
        return events

    async def _gather(self, watch: Events, events: list[Object]) -> None:
        latest: list[Object] | None = events
        try:
            async with asyncio.timeout(PAUSE_SECONDS) as self._holding:
                while latest and len(events) < MOST_HELD and all(event["type"] != "DELETED" for event in latest):
                    latest = await watch.read()
                    events += latest or []
        finally:
            self._holding = None
