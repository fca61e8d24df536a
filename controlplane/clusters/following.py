"""List and watch: keeps a listener in step with all objects of one kind, in a cluster or a namespace."""

import asyncio
import random
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from typing import Any

import structlog
import uvloop

from controlplane.clusters.client import ClusterClient, complete_page, page_query
from controlplane.clusters.debounce import Debounce
from controlplane.clusters.discovery import Route
from controlplane.clusters.errors import ApiError, ClusterError
from controlplane.clusters.link import FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS, Link
from controlplane.clusters.references import ObjectType
from controlplane.clusters.wire.threads import on_own_thread
from controlplane.documents.values import Object

log = structlog.get_logger(__name__)

# After a cluster is restored from a backup, a watch from a later version stays silent for ever.
RELIST_SECONDS = 1800
# A listener that takes longer over one batch has fallen behind, so the watch counts as down.
LONGEST_CALL_SECONDS = 30
# A server that cannot leave the rest out sends whole objects.
_METADATA = "application/json;as=PartialObjectMetadata{};g=meta.k8s.io;v=v1,application/json"

Name = tuple[str, str]
# Runs a blocking call off the loop. It is told whether the call is for a list, which is less urgent than an event.
Offload = Callable[[Callable[[], Any], bool], Awaitable[Any]]

# This process's reflectors, each with its loop.
running: dict["Reflector", asyncio.AbstractEventLoop] = {}


class Listener:
    """`left`, `changed` and `listed` may block. The others run on the event loop."""

    # Whether it needs no more of an object than its metadata.
    takes_metadata = False

    def left(self, objects: dict[Name, Object]) -> None:
        """The last state of objects that `changed` is about to report as gone."""

    def changed(self, objects: dict[Name, Object | None]) -> None:
        """The latest state by namespace and name; None for one that left the selection."""

    def listed(self, names: set[Name]) -> None:
        """A list has finished, and these are all the objects there are."""

    def heard(self) -> None:
        """The watch has opened, or has brought news."""

    def failed(self, problem: str) -> None:
        """The watch is closed and will be tried again."""

    def refused(self, problem: str) -> None:
        """It failed for lack of rights."""
        self.failed(problem)


def name_of(live: Object) -> Name:
    return live["metadata"].get("namespace", ""), live["metadata"]["name"]


class Reflector:
    def __init__(
        self,
        link: Link,
        object_type: ObjectType,
        listener: Listener,
        offload: Offload,
        selector: str = "",
        debounces: bool = True,
        namespace: str = "",
    ) -> None:
        self._link = link
        self.type = object_type
        self._listener = listener
        self._offload = offload
        self.selector = selector
        self.debounce = Debounce() if debounces else None
        self.namespace = namespace
        # The listener has taken in everything up to here.
        self.version = ""
        self.is_failing = False
        self._relist_at = self._retry_at = 0.0

    def wait_before_retry(self, seconds: float) -> None:
        self._retry_at = time.monotonic() + seconds

    async def run(self) -> None:
        """Until it is cancelled."""
        running[self] = asyncio.get_running_loop()
        try:
            await self._follow()
        finally:
            del running[self]

    async def _follow(self) -> None:
        delay = FIRST_RETRY_SECONDS
        while True:
            started, has_ended = time.monotonic(), False
            is_listing = started >= self._relist_at
            try:
                route = await self._link.route(self.type)
                if is_listing:
                    await self._list(route)
                    is_listing = False
                await self._watch(route)
                has_ended = True
            except Exception as error:
                self._recover(error, is_listing)
            # Failed or not, a watch that ends at once must not be reopened in a tight loop.
            if time.monotonic() - started > (0.9 if has_ended else LONGEST_RETRY_SECONDS):
                pause, delay = 0.0, FIRST_RETRY_SECONDS
            else:
                pause, delay = delay * random.uniform(0.75, 1), min(delay * 2, LONGEST_RETRY_SECONDS)
            await asyncio.sleep(max(pause, self._retry_at - time.monotonic()))

    async def _list(self, route: Route) -> None:
        query, names = page_query(self.selector), set[Name]()
        accept = _METADATA.format("List") if self._listener.takes_metadata else ""
        while True:
            page = await self._link.fetch(route.path(self.namespace), query, accept)
            metadata = await self._call(partial(self._take_page, page, route, names), is_list=True)
            if not metadata.get("continue"):
                break
            query["continue"] = metadata["continue"]
        self.version = metadata["resourceVersion"]
        self._relist_at = time.monotonic() + RELIST_SECONDS * random.uniform(0.5, 1)

    def _take_page(self, data: bytes, route: Route, names: set[Name]) -> Any:
        page = complete_page(self._link.session.decode(data), route, self.type)
        objects: dict[Name, Object | None] = {name_of(item): item for item in page["items"]}
        self._listener.changed(objects)
        names.update(objects)
        if not page["metadata"].get("continue"):
            self._listener.listed(names)
        return page["metadata"]

    async def _watch(self, route: Route) -> None:
        query = {"labelSelector": self.selector, "resourceVersion": self.version}
        accept = _METADATA.format("") if self._listener.takes_metadata else ""
        with closing(await self._link.watch(route.path(self.namespace), query, accept)) as watch:
            await self._pass_on([])
            while await self._pass_on(await (self.debounce.read(watch) if self.debounce else watch.read())):
                pass

    async def _pass_on(self, events: list[Object] | None) -> bool:
        """Returns whether more may come."""
        if events is None:
            return False
        if latest := {name_of(event["object"]): event for event in events if event["type"] != "BOOKMARK"}:
            await self._call(partial(self._take_events, latest), is_list=False)
        # Only now, so that events that the listener failed on come again.
        if events:
            self.version = events[-1]["object"]["metadata"]["resourceVersion"]
        self.is_failing = False
        self._listener.heard()
        return True

    def _take_events(self, latest: dict[Name, Object]) -> None:
        if gone := {name: event["object"] for name, event in latest.items() if event["type"] == "DELETED"}:
            self._listener.left(gone)
        self._listener.changed({name: None if name in gone else one["object"] for name, one in latest.items()})

    async def _call(self, function: Callable[[], Any], is_list: bool) -> Any:
        problem = f"what it brought has waited {LONGEST_CALL_SECONDS} s to be recorded"
        alarm = asyncio.get_running_loop().call_later(LONGEST_CALL_SECONDS, self._listener.failed, problem)
        try:
            return await self._offload(function, is_list)
        finally:
            alarm.cancel()

    def _recover(self, error: Exception, is_listing: bool) -> None:
        if isinstance(error, ApiError):
            if error.code == 404:
                self._link.forget_routes()
            # 504 is the server's answer to a version that it has not reached.
            if error.code in (404, 410, 504):
                self._relist_at = 0
            # A list that expires may do so every time, and nothing is being followed meanwhile.
            if error.code == 410 and not is_listing:
                return
        self.is_failing = True
        if isinstance(error, ApiError) and error.code == 403:
            self._listener.refused(str(error))
        elif isinstance(error, ClusterError):
            self._listener.failed(str(error))
        else:
            log.exception("watch failed", kind=str(self.type))
            self._listener.failed(f"internal error ({type(error).__name__}); see the log")


class Follower:
    """A reflector on a loop of its own, for a program that runs on threads."""

    def __init__(
        self, client: ClusterClient, object_type: ObjectType, listener: Listener, seconds: int, debounces: bool = True
    ) -> None:
        self._link = partial(Link, client.transport.session.endpoint, "", seconds)
        self._reflector = partial(Reflector, object_type=object_type, listener=listener, debounces=debounces)

    def run(self, stop: threading.Event) -> None:
        uvloop.run(self._run(stop))

    async def _run(self, stop: threading.Event) -> None:
        loop = asyncio.get_running_loop()
        with closing(self._link()) as link, ThreadPoolExecutor(1) as thread:
            reflector = self._reflector(link, offload=lambda call, is_list: loop.run_in_executor(thread, call))
            task = loop.create_task(reflector.run())
            await on_own_thread(stop.wait)
            task.cancel()
