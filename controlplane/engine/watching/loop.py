"""The event loop that serves all of a watcher's clusters. What may block runs on other threads."""

import asyncio
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar
from uuid import UUID

import structlog
import uvloop
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

from controlplane.clusters.link import Link
from controlplane.clusters.models import Cluster
from controlplane.clusters.wire.threads import promised
from controlplane.db import release_connection
from controlplane.documents.values import Object
from controlplane.engine.models import Watch
from controlplane.engine.watching.followers import Followers
from controlplane.engine.watching.probing import Prober

log = structlog.get_logger(__name__)

T = TypeVar("T")

# Threads that record, in all and for one cluster. Lists have their own, so that no event waits behind them.
EVENT_THREADS, EVENT_THREADS_OF_A_CLUSTER = 10, 3
LIST_THREADS, LIST_THREADS_OF_A_CLUSTER = 3, 1
LONGEST_STALL_SECONDS = 5


@dataclass
class News:
    """What is yet to be stored: the states of watches, and the answers of clusters, by their ids."""

    states: dict[int, Object] = field(default_factory=dict)
    answers: dict[int, Object] = field(default_factory=dict)

    def add(self, newer: "News") -> None:
        for ours, theirs, flag in (
            (self.states, newer.states, "was_heard"),
            (self.answers, newer.answers, "is_change"),
        ):
            for key, row in theirs.items():
                earlier = ours.get(key, row)
                ours[key] = row | {flag: row[flag] or (earlier[flag] and earlier["lease"] == row["lease"])}


@dataclass
class _Held:
    link: Link
    # For events, and for lists.
    turns: tuple[asyncio.Semaphore, asyncio.Semaphore]
    probing: asyncio.Task[None] | None = None
    watches: dict[int, Followers] = field(default_factory=dict)

    def stop(self) -> None:
        for followers in self.watches.values():
            followers.stop()
        if self.probing:
            self.probing.cancel()
        self.link.close()


def _releasing(function: Callable[[], T]) -> T:
    try:
        return function()
    finally:
        release_connection()


class WatchLoop:
    """Other threads use its methods through `call`."""

    def __init__(self, probes: bool, has_news: threading.Event) -> None:
        self._probes, self._has_news = probes, has_news
        self._loop = uvloop.new_event_loop()
        self._ended = asyncio.Event()
        self._pools = ThreadPoolExecutor(EVENT_THREADS, "events"), ThreadPoolExecutor(LIST_THREADS, "lists")
        self._held: dict[UUID, _Held] = {}
        self._unusable: set[UUID] = set()
        self._news = News()
        self.lists_waiting = 0
        self._thread = threading.Thread(target=self._run, name="watch-loop", daemon=True)
        self._thread.start()

    def call(self, method: Callable[..., T], *arguments: Any) -> T:
        # It is not run once the caller has given up, or the news that it asked for would be lost.
        outcome, run = promised(method, *arguments)
        self._loop.call_soon_threadsafe(run)
        try:
            return outcome.result(LONGEST_STALL_SECONDS)
        except TimeoutError:
            if outcome.cancel():
                raise
            return outcome.result()

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._ended.set)
        self._thread.join(LONGEST_STALL_SECONDS)

    def take_news(self) -> News:
        news, self._news = self._news, News()
        return news

    def running(self) -> dict[UUID, set[int]]:
        unusable = {token: set[int]() for token in self._unusable}
        return unusable | {token: set(held.watches) for token, held in self._held.items()}

    def keep_only(self, kept: Mapping[UUID, Collection[int]]) -> None:
        self._unusable &= kept.keys()
        for token in self._held.keys() - kept.keys():
            self._held.pop(token).stop()
        for token, held in self._held.items():
            for key in held.watches.keys() - kept[token]:
                held.watches.pop(key).stop()
                self._news.states.pop(key, None)

    def add(self, clusters: Mapping[UUID, Cluster], watches: Sequence[Watch], selector: str) -> None:
        for token, cluster in clusters.items():
            try:
                self._hold(token, cluster)
            except ImproperlyConfigured as error:
                self._unusable.add(token)
                log.error("cannot watch the cluster", cluster=cluster.name, why=str(error))
        for watch in watches:
            if watch.lease and (held := self._held.get(watch.lease)):
                offload = partial(self._offload, held)
                held.watches[watch.pk] = Followers(watch, selector, held.link, offload, self._tell_state)

    def refused(self) -> dict[int, bool]:
        """The watches that may not list their whole cluster, and whether each knows its namespaces."""
        everyone = (item for held in self._held.values() for item in held.watches.items())
        return {key: followers.needed is not None for key, followers in everyone if followers.refusals}

    def match_namespaces(self, namespaces: Mapping[int, tuple[list[str], list[str]]]) -> None:
        for held in self._held.values():
            for key in held.watches.keys() & namespaces.keys():
                held.watches[key].match_namespaces(*namespaces[key])

    def _hold(self, token: UUID, cluster: Cluster) -> None:
        link = Link(cluster.endpoint, cluster.name, settings.WATCH_SECONDS)
        turns = asyncio.Semaphore(EVENT_THREADS_OF_A_CLUSTER), asyncio.Semaphore(LIST_THREADS_OF_A_CLUSTER)
        self._held[token] = held = _Held(link, turns)
        if self._probes:
            held.probing = asyncio.create_task(Prober(link, partial(self._tell_answer, cluster.pk, token)).run())

    def _tell_state(self, state: Object) -> None:
        self._news.add(News(states={state["id"]: state}))
        self._has_news.set()

    def _tell_answer(self, cluster_id: int, token: UUID, answer: Object) -> None:
        self._news.add(News(answers={cluster_id: {"id": cluster_id, "lease": token, **answer}}))
        self._has_news.set()

    async def _offload(self, held: _Held, function: Callable[[], T], is_list: bool) -> T:
        async with held.turns[is_list]:
            self.lists_waiting += is_list
            try:
                return await self._loop.run_in_executor(self._pools[is_list], _releasing, function)
            finally:
                self.lists_waiting -= is_list

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve())
        for pool in self._pools:
            pool.shutdown(wait=False, cancel_futures=True)

    async def _serve(self) -> None:
        await self._ended.wait()
        self.keep_only({})
