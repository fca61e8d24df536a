"""The renders of one poll and cluster. Those that end together are stored together, while the rest go on."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Generic, Protocol, Self, TypeVar

from controlplane.engine.jobs import run_job
from controlplane.engine.sources import room

# One transaction and one wake-up for many is far cheaper, and so are the passes that then start together.
MOST_RENDERS = 50
MOST_BYTES = 2**20
LONGEST_WAIT_SECONDS = 0.5


class _Sized(Protocol):
    @property
    def size(self) -> int: ...


T = TypeVar("T", bound=_Sized)


class Batches(Generic[T]):
    """On leaving `with`, everything is stored. The last render does not wait, so neither does a lone one."""

    def __init__(self, store: Callable[[Sequence[T]], None]) -> None:
        self._store = store
        self._threads = ThreadPoolExecutor(room.RENDERS_AT_ONCE, "render")
        self._timers: list[threading.Timer] = []
        self._lock = threading.Lock()
        self._unfinished = 0
        self._waiting: list[T] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._threads.shutdown()
        for timer in self._timers:
            timer.join()

    def submit(self, render: Callable[[], T]) -> Future[Any]:
        with self._lock:
            self._unfinished += 1
        return self._threads.submit(run_job, self._run, render)

    def _run(self, render: Callable[[], T]) -> None:
        # Storing too, or a burst of large renders would take every database connection.
        with room.place():
            results: list[T] = []
            run_job(lambda: results.append(render()))
            with self._lock:
                self._unfinished -= 1
                is_first = not self._waiting
                self._waiting += results
                is_full = len(self._waiting) >= MOST_RENDERS or sum(one.size for one in self._waiting) >= MOST_BYTES
                batch = self._take() if is_full or not self._unfinished else []
                if is_first and self._waiting:
                    self._timers.append(timer := threading.Timer(LONGEST_WAIT_SECONDS, self._store_overdue))
                    timer.start()
            if batch:
                run_job(self._store, batch)

    def _store_overdue(self) -> None:
        with self._lock:
            batch = self._take()
        if batch:
            with room.place():
                run_job(self._store, batch)

    def _take(self) -> list[T]:
        if self._timers:
            self._timers[-1].cancel()
        batch, self._waiting = self._waiting, []
        return batch
