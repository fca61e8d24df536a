"""Holds a fair share of the clusters under leases, has the event loop watch them, and stores how that goes."""

import threading
import time
from uuid import uuid4

from controlplane import db
from controlplane.clusters.models import Cluster
from controlplane.engine.inventory import ownership
from controlplane.engine.jobs import run_job
from controlplane.engine.models import WATCHER_LEASE_SECONDS, Watch
from controlplane.engine.watching import leases
from controlplane.engine.watching.loop import News, WatchLoop
from controlplane.pacing import Pace

ROUND_SECONDS = 1
# So many clusters at most change hands in a round, and none while so many wait for their lists to be recorded.
MOST_MOVED = 100

# Set to start the next round at once.
nudged = threading.Event()


class WatchHolder:
    def __init__(self, probes: bool = True) -> None:
        self._uid = uuid4()
        self._probes = probes
        self._unstored = News()
        self._namespaces_pace = Pace()
        self._renewed_at = self._steady_at = self._moved_at = 0.0
        # From a change of the leases until the loop has been told of it.
        self._is_behind = False
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="watch-holder", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Gives the leases up, so that another watcher need not wait for them to lapse."""
        self._stopping.set()
        nudged.set()
        self._thread.join(WATCHER_LEASE_SECONDS)

    def _run(self) -> None:
        loop = WatchLoop(self._probes, nudged)
        while not self._stopping.is_set():
            started = time.monotonic()
            run_job(self._round, loop)
            # However often it is nudged, this leaves most of the time to the watches.
            self._stopping.wait(min(3 * (time.monotonic() - started), ROUND_SECONDS / 2))
            if not self._stopping.is_set():
                nudged.wait(started + ROUND_SECONDS - time.monotonic())
                nudged.clear()
        run_job(leases.resign, self._uid)
        loop.close()

    def _round(self, loop: WatchLoop) -> None:
        self._renew(loop)
        self._balance(loop)
        self._follow_leases(loop)
        self._match_namespaces(loop)

    def _renew(self, loop: WatchLoop) -> None:
        """A renewal vouches for what is stored, so it needs the loop to answer, and its news to be stored first."""
        self._unstored.add(loop.call(loop.take_news))
        leases.store(list(self._unstored.states.values()), list(self._unstored.answers.values()))
        self._unstored = News()
        leases.renew(self._uid)
        now = time.monotonic()
        if self._renewed_at and now - self._renewed_at > WATCHER_LEASE_SECONDS - ROUND_SECONDS:
            # If it was the database that was away, the others need a moment to renew too.
            self._steady_at = now + 2 * ROUND_SECONDS
        self._renewed_at = now

    def _balance(self, loop: WatchLoop) -> None:
        now = time.monotonic()
        if now >= self._steady_at:
            leases.release_lapsed()
        census = leases.census(self._uid)
        self._is_behind |= census.ours != len(loop.call(loop.running))
        wanted = min(census.share - census.ours, census.free, MOST_MOVED - loop.lists_waiting)
        # No faster than the others take them.
        spare = min(census.ours - census.share, MOST_MOVED - census.free)
        if now < max(self._moved_at, self._steady_at) or max(wanted, spare) <= 0:
            return
        self._is_behind, self._moved_at = True, now + ROUND_SECONDS * max(wanted, spare) / MOST_MOVED
        if wanted > 0:
            leases.claim(self._uid, wanted)
        else:
            leases.release(self._uid, spare)

    def _follow_leases(self, loop: WatchLoop) -> None:
        running = loop.call(loop.running)
        count = sum(map(len, running.values()))
        if not self._is_behind and leases.count_watches(self._uid) == (count, count):
            return
        self._is_behind = True
        adopted, held = leases.adopt_watches(self._uid), leases.held(self._uid)
        kept = {token: running.get(token, set()).intersection(keys) - adopted for token, (_, keys) in held.items()}
        loop.call(loop.keep_only, kept)
        tokens = {cluster_id: token for token, (cluster_id, _) in held.items() if token not in running}
        clusters = db.fetch(Cluster, "id = ANY(%(ids)s)", {"ids": list(tokens)})
        new = [key for token, (_, keys) in held.items() for key in keys if key not in kept[token]]
        watches = db.fetch(Watch, "id = ANY(%(ids)s) AND watcher_id = %(me)s", {"ids": new, "me": self._uid})
        loop.call(loop.add, {tokens[cluster.pk]: cluster for cluster in clusters}, watches, ownership.selector())
        self._is_behind = False

    def _match_namespaces(self, loop: WatchLoop) -> None:
        refused = loop.call(loop.refused)

        def match(watches: list[int]) -> None:
            if watches:
                loop.call(loop.match_namespaces, leases.namespaces_of(watches))

        match([key for key, knows_them in refused.items() if not knows_them])
        self._namespaces_pace.run(match, [key for key, knows_them in refused.items() if knows_them])
