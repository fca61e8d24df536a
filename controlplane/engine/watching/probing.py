"""Asks a cluster who it is, over the connection of its watches. While the answer stays, workers need not probe it."""

import asyncio
import random
from collections.abc import Callable

from controlplane.clusters.errors import ApiError, Unreachable
from controlplane.clusters.identity import IDENTITY_PATH, PROBE_EVERY_SECONDS, PROBE_TIMEOUT_SECONDS
from controlplane.clusters.link import Link
from controlplane.clusters.models import Reachability
from controlplane.documents.values import Object, dig, storable

# Then a worker starts its own probe, so that an outage does not take two timeouts in a row to notice.
OVERDUE_SECONDS = 2
# A health, an identity and a cause. The empty one agrees with no cluster's entry.
Answer = tuple[str, str, str]
_NONE = "", "", ""


class Prober:
    """A watch would not do: it outlasts its credentials, and a cache serves it while the storage is down."""

    def __init__(self, link: Link, tell: Callable[[Object], None]) -> None:
        self._link, self._tell = link, tell
        self._last: Answer | None = None

    async def run(self) -> None:
        loop, pause = asyncio.get_running_loop(), random.uniform(0, PROBE_EVERY_SECONDS)
        while True:
            overdue = loop.call_later(OVERDUE_SECONDS, self._doubt)
            try:
                self._note(await self._ask())
            except Exception:
                self._note(_NONE)
            finally:
                overdue.cancel()
            await asyncio.sleep(pause)
            pause = PROBE_EVERY_SECONDS

    async def _ask(self) -> Answer:
        try:
            data = await self._link.fetch(IDENTITY_PATH, {}, seconds=PROBE_TIMEOUT_SECONDS)
            return Reachability.REACHABLE, storable(str(dig(self._link.session.decode(data), "metadata", "uid"))), ""
        except Unreachable as error:
            return error.reason, "", str(error)
        except ApiError as error:
            return (Reachability.REACHABLE, "", "") if error.code == 403 and error.is_status else _NONE

    def _doubt(self) -> None:
        if self._last and self._last[0] == Reachability.REACHABLE:
            self._note(_NONE)

    def _note(self, answer: Answer) -> None:
        if answer != self._last:
            self._tell({"health": answer[0], "identity": answer[1], "is_change": self._last is not None})
            self._last = answer
