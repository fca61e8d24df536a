"""How many requests one process may have in flight to a cluster, beyond the one that each pass always may."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

PER_PASS = 16
# Shared evenly by the passes that want some.
EXTRA_PER_CLUSTER = 32
EXTRA_PER_PROCESS = 256
# A 429 takes all extra requests away, and one comes back after each such time.
REGAIN_SECONDS = 2.0
# Another thread and connection must save this much waiting, or they cost more CPU than they are worth.
WORTH_SECONDS = 0.03
# Only so many clusters, the latest that needed them, keep their extra connections open.
CONNECTED_CLUSTERS = 16

_lock = threading.Lock()
_connected: dict["Limit", None] = {}


class Limit:
    """One cluster's."""

    _extra_in_process = 0

    def __init__(self, disconnect: Callable[[], None]) -> None:
        # The quickest answer so far, which tells of the link and not of the load.
        self.round_trip = math.inf
        self._disconnect = disconnect
        self._throttled_at = -math.inf
        self._extra: dict[object, int] = {}

    def answered(self, seconds: float) -> None:
        self.round_trip = min(self.round_trip, seconds)

    def throttled(self) -> None:
        self._throttled_at = time.monotonic()

    def width_for(self, objects: int) -> int:
        """How many of them are worth working on at once."""
        if self.round_trip == math.inf:
            return 1
        return min(PER_PASS, objects, math.ceil(objects * self.round_trip / WORTH_SECONDS))

    @contextmanager
    def share(self) -> Iterator[Callable[[int], bool]]:
        """Gives a function that asks for so many extra requests. It gives back those that are no longer asked for."""
        holder = object()
        with _lock:
            self._extra[holder] = 0
        try:
            yield lambda count: self._ask(holder, count)
        finally:
            self._ask(holder, 0)
            with _lock:
                del self._extra[holder]

    def _ask(self, holder: object, count: int) -> bool:
        with _lock:
            held = self._extra[holder]
            if not (is_granted := count == 0 or self._has_room(count, count - held)):
                count = min(held, count - 1)
            self._extra[holder] = count
            Limit._extra_in_process += count - held
            if count > held:
                self._keep_connected()
        return is_granted

    def _has_room(self, count: int, more: int) -> bool:
        most = int(min(EXTRA_PER_CLUSTER, (time.monotonic() - self._throttled_at) / REGAIN_SECONDS))
        return (
            count <= math.ceil(most / len(self._extra))
            and sum(self._extra.values()) + more <= most
            and Limit._extra_in_process + more <= EXTRA_PER_PROCESS
        )

    def _keep_connected(self) -> None:
        _connected.pop(self, None)
        _connected[self] = None
        idle = [limit for limit in list(_connected)[:-CONNECTED_CLUSTERS] if not limit._extra]
        for limit in idle:
            del _connected[limit]
            limit._disconnect()
