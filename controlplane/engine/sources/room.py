"""How many renders a process runs at once."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# Of one poll and cluster, or of one plan.
RENDERS_AT_ONCE = max(2, min(os.cpu_count() or 1, 4))
# A render that takes longer probably waits for a cluster or a repository, so it lets the next one in.
SLICE_SECONDS = 3
MOST_RENDERS = 16

_computing = threading.Semaphore(2 * RENDERS_AT_ONCE)
_running = threading.Semaphore(MOST_RENDERS)


@contextmanager
def place() -> Iterator[None]:
    """Wait for it without a database connection."""
    has_left = threading.Lock()

    def leave() -> None:
        if has_left.acquire(blocking=False):
            _computing.release()

    timer = threading.Timer(SLICE_SECONDS, leave)
    with _running:
        _computing.acquire()
        try:
            timer.start()
            yield
        finally:
            timer.cancel()
            leave()
