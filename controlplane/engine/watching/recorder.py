"""What the listeners of all watches share: the lease, the watch's health, and the lock for their writes."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from uuid import UUID

from django.db import transaction

from controlplane.clusters.client import PAGE_SIZE
from controlplane.clusters.following import Listener, Name
from controlplane.db import query
from controlplane.documents.values import Object
from controlplane.engine.models import Watch
from controlplane.queue import marking

# Of the recorder's parameters.
IS_HELD = "EXISTS (SELECT FROM engine_watch WHERE id = %(watch)s AND lease = %(lease)s)"


class Replaced(Exception):
    """Another watcher or reflector has the watch now."""


class Recorder(Listener, ABC):
    """It only reports; what a change means is for a pass to say."""

    def __init__(
        self, watch: Watch, stop: threading.Event, namespace: str, tell: Callable[[str, bool, int], None]
    ) -> None:
        """`tell` gets the problem, empty while it works; whether that is a lack of rights; and the new lists' count."""
        self._watch = watch
        self._kind = {"cluster": watch.cluster_id, "group": watch.group, "kind": watch.kind}
        if namespace:
            self._kind["namespace"] = namespace
        self._tell = tell
        self._stop = stop
        self._fence = {"watch": watch.pk, "lease": watch.lease}
        self._problem: str | None = None
        self._lists = 0

    @abstractmethod
    def _record(self, objects: dict[Name, Object | None]) -> None: ...

    @abstractmethod
    def _expected(self) -> set[Name]:
        """The objects that stored state takes to exist."""

    def changed(self, objects: dict[Name, Object | None]) -> None:
        if objects and not self._stop.is_set():
            with suppress(Replaced):
                self._record(objects)

    def listed(self, names: set[Name]) -> None:
        missing = list(self._expected() - names)
        for start in range(0, len(missing), PAGE_SIZE):
            self.changed(dict.fromkeys(missing[start : start + PAGE_SIZE]))
        self._lists += 1

    def heard(self) -> None:
        self.failed("")

    def failed(self, problem: str, is_refusal: bool = False) -> None:
        if problem != self._problem or is_refusal or self._lists:
            self._problem, lists, self._lists = problem, self._lists, 0
            self._tell(problem, is_refusal, lists)

    def refused(self, problem: str) -> None:
        self.failed(problem, is_refusal=True)

    @contextmanager
    def _locking(self, resources: Collection[UUID]) -> Iterator[None]:
        with transaction.atomic():
            marking.lock(resources)
            # Checked under those locks, so a watcher or reflector that was replaced cannot overwrite its successor.
            [(is_held,)] = query(f"SELECT {IS_HELD}", self._fence)
            if self._stop.is_set() or not is_held:
                raise Replaced
            yield
