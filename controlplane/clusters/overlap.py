"""Runs jobs so that their requests overlap, while all else that they do stays on the caller's thread.

Each job runs in a greenlet until it sends a request, which another thread waits for. Jobs go on in the order of their
requests, never in that of the answers. So they need no locks, and the cluster's timing does not decide their order.
"""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import Any, Generic, TypeVar

from greenlet import getcurrent, greenlet

from controlplane.clusters.concurrency import Limit

T = TypeVar("T")
A = TypeVar("A")

# A read that has lain so long behind a slow request is made again, since a write may rest on it.
FRESH_SECONDS = 1.0

_is_alone = ContextVar("alone", default=False)


def run(
    jobs: Sequence[Callable[[], T]], limit: Limit, before_waiting: Callable[[int], None] = lambda position: None
) -> list[T]:
    """Their results, in order. Once one raises no more begin, and those under way end before that is raised here.

    `before_waiting` gets the position of the job for whose answer the thread is about to wait. Within a job of
    another run they go one by one, and that run waits, so that no slow neighbour ages what they have read.
    """
    if isinstance(getcurrent(), _Strand):
        with alone():
            return [job() for job in jobs]
    results: list[T] = []
    while len(results) < len(jobs):
        if (width := limit.width_for(len(jobs) - len(results))) > 1:
            with limit.share() as ask, ThreadPoolExecutor(width, "request") as senders:
                return _Run(jobs, results, width, ask, senders, before_waiting).finish()
        results.append(jobs[len(results)]())
    return results


def wait_for(exchange: Callable[[], A], is_read: bool) -> A:
    """Within a job, the other jobs run meanwhile. So its caller must hold no lock and no transaction of its own."""
    strand = getcurrent()
    return strand.wait_for(exchange, is_read) if isinstance(strand, _Strand) and not _is_alone.get() else exchange()


@contextmanager
def alone() -> Iterator[None]:
    """No other job runs meanwhile."""
    token = _is_alone.set(True)
    try:
        yield
    finally:
        _is_alone.reset(token)


class _Request(Generic[A]):
    def __init__(self, senders: ThreadPoolExecutor, exchange: Callable[[], A], is_read: bool) -> None:
        self._senders, self._exchange, self._is_read = senders, exchange, is_read
        self.send()

    def send(self) -> None:
        self._answered_at = math.inf
        self.answer = self._senders.submit(self._wait)

    def _wait(self) -> A:
        answer = self._exchange()
        self._answered_at = time.monotonic()
        return answer

    @property
    def is_stale(self) -> bool:
        return self._is_read and time.monotonic() - self._answered_at > FRESH_SECONDS


class _Strand(greenlet):
    """Takes job after job, so that those which send nothing cost no greenlet of their own."""

    def __init__(self, owner: "_Run[T]") -> None:
        super().__init__()
        self.gr_context = copy_context()
        self._owner = owner
        self._position = 0

    def run(self) -> None:
        while self._owner.may_begin():
            self._position = self._owner.begun
            self._owner.run_next()

    def wait_for(self, exchange: Callable[[], A], is_read: bool) -> A:
        owner, request = self._owner, _Request(self._owner.senders, exchange, is_read)
        owner.waiting.append((self, request))
        assert self.parent is not None
        self.parent.switch()
        owner.before_waiting(self._position)
        if request.is_stale:
            # Those behind it have lain about as long, and would each make the next one wait.
            for one in [request, *(other for _, other in owner.waiting if other.is_stale)]:
                one.send()
        return request.answer.result()


class _Run(Generic[T]):
    def __init__(
        self,
        jobs: Sequence[Callable[[], T]],
        results: list[T],
        width: int,
        ask: Callable[[int], bool],
        senders: ThreadPoolExecutor,
        before_waiting: Callable[[int], None],
    ) -> None:
        self.begun = len(results)
        self.waiting = deque[tuple[_Strand, _Request[Any]]]()
        self.senders, self.before_waiting = senders, before_waiting
        self._jobs, self._width, self._ask = jobs, width, ask
        self._results = dict(enumerate(results))
        self._errors: list[BaseException] = []

    def may_begin(self) -> bool:
        """The place is taken for the whole job, so no request queues between its fence and the wire."""
        if self._errors or self.begun == len(self._jobs):
            self._ask(len(self.waiting))
            return False
        return len(self.waiting) < self._width and self._ask(len(self.waiting))

    def run_next(self) -> None:
        position, self.begun = self.begun, self.begun + 1
        try:
            self._results[position] = self._jobs[position]()
        except BaseException as error:
            self._errors.append(error)

    def finish(self) -> list[T]:
        while (may_begin := self.may_begin()) or self.waiting:
            (_Strand(self) if may_begin else self.waiting.popleft()[0]).switch()
        if self._errors:
            raise self._errors[0]
        return [self._results[position] for position in range(len(self._jobs))]
