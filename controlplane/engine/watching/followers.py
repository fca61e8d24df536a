"""The reflectors of one watch: one for the whole cluster, and while that is forbidden, one for each namespace."""

import asyncio
import threading
from collections.abc import Callable, Collection
from functools import partial

from controlplane.clusters.following import Offload, Reflector
from controlplane.clusters.link import Link
from controlplane.documents.values import Object
from controlplane.engine.models import Watch
from controlplane.engine.watching.children import ChildRecorder
from controlplane.engine.watching.others import ReferenceRecorder

WHOLE_CLUSTER = ""
# An API server that has just started refuses for a moment, which must not cost a request for every namespace.
MOST_STARTED_AT_ONCE = 10
# Each refusal is a line in the cluster's audit log.
LONGEST_PAUSE_SECONDS = 300


class Followers:
    """It lives on the event loop."""

    def __init__(
        self, watch: Watch, selector: str, link: Link, offload: Offload, tell: Callable[[Object], None]
    ) -> None:
        """`selector` finds our children. `tell` gets the watch's state whenever that changes."""
        self._watch, self._link, self._offload, self._tell = watch, link, offload, tell
        self._selector = "" if watch.everything else selector
        # Both by namespace. A reflector has no problem, not even an empty one, until it has been heard from.
        self._running: dict[str, tuple[Reflector, asyncio.Task[None], threading.Event]] = {}
        self._problems: dict[str, str] = {}
        # None until the database has said which namespaces those are.
        self.needed: set[str] | None = {WHOLE_CLUSTER}
        # Of the whole cluster's reflector, since it last worked.
        self.refusals = 0
        self._lists = watch.lists
        self._told = self._state()
        self._start(WHOLE_CLUSTER)

    def stop(self) -> None:
        self._follow_only(set())

    def match_namespaces(self, needed: Collection[str], with_orphans: Collection[str]) -> None:
        """Only a watch tells that an orphan has gone, though nothing relies on that."""
        if self.refusals:
            self.needed = set(needed)
            self._follow_only({WHOLE_CLUSTER, *needed, *with_orphans})
            self._report()

    def _follow_only(self, namespaces: set[str]) -> None:
        for namespace in self._running.keys() - namespaces:
            _, task, stop = self._running.pop(namespace)
            stop.set()
            task.cancel()
            self._problems.pop(namespace, None)
        for namespace in sorted(namespaces - self._running.keys())[:MOST_STARTED_AT_ONCE]:
            self._start(namespace)

    def _start(self, namespace: str) -> None:
        watch, stop = self._watch, threading.Event()
        recording = ReferenceRecorder if watch.everything else ChildRecorder
        recorder = recording(watch, stop, namespace, partial(self._heard, namespace, stop))
        reflector = Reflector(self._link, watch.type, recorder, self._offload, self._selector, namespace=namespace)
        self._running[namespace] = reflector, asyncio.create_task(reflector.run()), stop

    def _heard(self, namespace: str, stop: threading.Event, problem: str, is_refusal: bool, lists: int) -> None:
        if stop.is_set():
            return
        self._problems[namespace] = problem
        self._lists += lists
        if namespace == WHOLE_CLUSTER and is_refusal:
            self.needed = self.needed if self.refusals else None
            self.refusals += 1
            if WHOLE_CLUSTER not in (self.needed or ()):
                self._running[namespace][0].wait_before_retry(min(self.refusals**2, LONGEST_PAUSE_SECONDS))
        elif namespace == WHOLE_CLUSTER and self.refusals and not problem:
            self.refusals, self.needed = 0, {WHOLE_CLUSTER}
            if len(self._running) > 1:
                # A namespace's late event may have overwritten what the list stored, so it is made again.
                self.stop()
                self._start(WHOLE_CLUSTER)
        self._report()

    def _state(self) -> Object:
        problems = {namespace: self._problems.get(namespace) for namespace in sorted(self.needed or ())}
        return {
            "problem": next(filter(None, problems.values()), ""),
            "namespaces": [name for name, problem in problems.items() if problem == ""] if self.refusals else None,
            "lists": self._lists,
            # One with nothing left to follow is not down.
            "is_open": "" in problems.values() or self.needed == set(),
        }

    def _report(self) -> None:
        before, self._told = self._told, self._state()
        if self._told != before:
            was_heard = before["is_open"] or self._told["is_open"]
            self._tell({"id": self._watch.pk, "lease": self._watch.lease, "was_heard": was_heard, **self._told})
