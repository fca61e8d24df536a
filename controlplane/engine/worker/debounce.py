"""Lets work collect while it pours in one resource at a time, since a batch costs about as much as a pass."""

import threading
from collections import deque
from time import monotonic, sleep

# With so many wake-ups within so many seconds, a cluster counts as busy.
BUSY_WAKEUPS, BUSY_SECONDS = 16, 0.5
PAUSE_SECONDS = 0.1
# Passes that take this long together are not worth spreading over lanes.
BATCH_SECONDS = 0.4
LARGEST_BATCH = 32


class Debounce:
    """One cluster's. Work for a quiet cluster never waits, and nor does work for one whose passes are slow."""

    def __init__(self) -> None:
        self._wakeups = deque[float](maxlen=BUSY_WAKEUPS)
        self._pass_seconds = BATCH_SECONDS
        self._waiting = threading.Lock()

    def absorbs_wakeup(self) -> bool:
        """Counts one. True if a runner is waiting, whose claim is still to come."""
        self._wakeups.append(monotonic())
        return self._waiting.locked()

    def note_pace(self, seconds_per_pass: float) -> None:
        self._pass_seconds = (self._pass_seconds + seconds_per_pass) / 2

    def worthwhile_batch(self) -> int:
        if len(self._wakeups) < BUSY_WAKEUPS or monotonic() - self._wakeups[0] > BUSY_SECONDS:
            return 1
        return max(1, min(LARGEST_BATCH, int(BATCH_SECONDS / self._pass_seconds)))

    def wait(self) -> bool:
        """The caller must claim after it. False at once if another runner is waiting, and will do that."""
        if not self._waiting.acquire(blocking=False):
            return False
        sleep(PAUSE_SECONDS)
        self._waiting.release()
        return True
