"""Shares out this process's capacity for each cluster.

A thread needs a lane to start passes. Python cannot stop a thread, and a pass that began again would meet the same slow
object. So a pass that outlasts its time slice steps aside: it gives its lane back and runs on, within its flow's share.
"""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from controlplane.documents.values import Object
from controlplane.engine.worker.debounce import Debounce
from controlplane.queue.flows import Turn
from controlplane.queue.leases import Lease

LANES = 8
# Where passes only compute, one thread does that while the other waits for the database.
COMPUTING_LANES = 2
# A pass's time slice, and how much of it one hook or object may take.
SLICE_SECONDS = 5.0
WAIT_SECONDS = 1.0
# A flow with this many slow passes starts no more. Once its cluster is crowded, one is enough.
SLOW_PER_FLOW = 16
CROWDED = 24
# Past these, a cluster's slow passes keep their lanes. Those that wait cost a thread; those that work cost CPU too.
MOST_WORKING = 48
MOST_WAITING = 256
# Past this many in the process, threads that missed the deadline go on counting against their flows.
MOST_OVERDUE = 128
STUCK_SECONDS = 60


@dataclass(eq=False)
class RunningPass:
    lease: Lease
    label: str
    started: float = field(default_factory=time.monotonic)
    # Held to write its status from another thread, and to end it.
    lock: threading.Lock = field(default_factory=threading.Lock)
    has_ended: bool = False
    is_overdue: bool = False
    # The status from before it was reported as slow.
    earlier_status: Object | None = None
    reported_at: float | None = None

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started

    @property
    def idle_seconds(self) -> float:
        return time.monotonic() - self.lease.activity.now[0]


@dataclass(eq=False)
class Runner:
    """A thread that works on one cluster."""

    cluster: "ClusterLanes"
    current: RunningPass | None = None
    moved_at: float = field(default_factory=time.monotonic)

    @property
    def idle_seconds(self) -> float:
        current = self.current
        return current.idle_seconds if current else time.monotonic() - self.moved_at

    @contextmanager
    def running(self, lease: Lease, label: str) -> Iterator[RunningPass]:
        lease.activity.begin()
        self.cluster.last_flow = lease.flow
        self.current = running = RunningPass(lease, label)
        try:
            yield running
        finally:
            with running.lock:
                running.has_ended = True
            self.moved_at, self.current = time.monotonic(), None

    def take_lane(self) -> bool:
        with _changed:
            if len(self.cluster.in_lane) < LANES:
                self.cluster.aside.discard(self)
                _overdue.discard(self)
                self.cluster.in_lane.add(self)
            self.moved_at = time.monotonic()
            return self in self.cluster.in_lane

    def leave(self) -> None:
        with _changed:
            for runners in (self.cluster.in_lane, self.cluster.aside, _overdue):
                runners.discard(self)
            _changed.notify_all()

    def leave_if_spare(self) -> bool:
        with _changed:
            if is_spare := len(self.cluster.in_lane) > COMPUTING_LANES:
                self.leave()
            return is_spare

    def write_off(self) -> None:
        """Its pass has lost the lease, and may never return."""
        with _changed:
            if len(_overdue) < MOST_OVERDUE:
                self.leave()
                _overdue.add(self)
            _changed.notify_all()


class ClusterLanes:
    def __init__(self) -> None:
        self.in_lane: set[Runner] = set()
        self.aside: set[Runner] = set()
        self.last_flow = ""
        self.debounce = Debounce()

    def turn(self) -> Turn:
        with _changed:
            busy, slow = _flows(self.in_lane), _flows(self.aside)
        share = SLOW_PER_FLOW if slow.total() < CROWDED else 1
        barred = [flow for flow, count in slow.items() if count >= share]
        return Turn(self.last_flow, list({self.last_flow, *busy, *slow}), barred)

    def _may_step_aside(self, running: RunningPass) -> bool:
        if running.idle_seconds > WAIT_SECONDS:
            return len(self.aside) < MOST_WAITING
        return running.seconds > SLICE_SECONDS and len(self.aside) < MOST_WORKING

    def free_lanes(self) -> int:
        slow = 0
        for runner in list(self.in_lane):
            if (running := runner.current) and self._may_step_aside(running):
                self.in_lane.remove(runner)
                self.aside.add(runner)
                slow += 1
        return slow


_changed = threading.Condition()
_clusters = defaultdict[int, ClusterLanes](ClusterLanes)
_overdue: set[Runner] = set()


def _flows(runners: set[Runner]) -> Counter[str]:
    return Counter(running.lease.flow for runner in runners if (running := runner.current))


def of_cluster(cluster_id: int) -> ClusterLanes:
    with _changed:
        return _clusters[cluster_id]


def runner_for(cluster_id: int) -> Runner:
    return Runner(of_cluster(cluster_id))


def free_lanes() -> list[int]:
    """Has slow passes step aside. Returns the cluster of each lane that came free."""
    with _changed:
        return [cluster_id for cluster_id, lanes in _clusters.items() for _ in range(lanes.free_lanes())]


def runners() -> list[Runner]:
    """Those from which a result may still come."""
    with _changed:
        everyone = [runner for lanes in _clusters.values() for runner in lanes.in_lane | lanes.aside]
    return [runner for runner in everyone if not ((running := runner.current) and running.is_overdue)]


def wait_for_runners() -> None:
    with _changed:
        _changed.wait_for(lambda: not runners())


def problem() -> str:
    """What only a restart of this process would mend."""
    with _changed:
        if len(_overdue) >= MOST_OVERDUE:
            return f"{len(_overdue)} passes have missed their deadline and still hang"
        for cluster_id, lanes in _clusters.items():
            if sum(runner.idle_seconds > STUCK_SECONDS for runner in lanes.in_lane) >= LANES:
                return f"no lane of cluster {cluster_id} has moved for {STUCK_SECONDS} s"
    return ""
