"""The faults. Each runs on a thread of its own and returns once it has stopped doing harm."""

import random
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import psutil
import psycopg
import redis

from benchmarks.faults.world import CONFIG_MAP, DEPLOYMENT, SECRET, SPACE, World, manifest
from benchmarks.git_server import GitServer
from benchmarks.lab import wait_for
from controlplane.clusters.errors import ClusterError
from controlplane.clusters.references import ObjectRef
from controlplane.stack.supervisor import STEADY_SECONDS
from reconcilers.testing.proxy import Answer, Proxy, Seen

WORKERS, WATCHERS = ("worker", "worker-2"), ("watch", "watch-2")
# With the three seconds before it, longer than a lease.
FREEZE_SECONDS = 12
_OVERTAKEN = (
    "SELECT 1 FROM store_resource WHERE name = 'bait' AND status -> 'observedGeneration' = to_jsonb(generation)"
)
Rule = Callable[[Seen], Answer | None]


class Injector:
    def __init__(self, world: World, proxy: Proxy, git: GitServer, seed: int) -> None:
        self._world, self._lab, self._proxy = world, world.lab, proxy
        self._git, self._git_is_down = git, threading.Lock()
        self._chance = random.Random(seed)
        self._rules: list[Rule] = []
        self._freezing = threading.Lock()
        proxy.intercept = lambda request: next(filter(None, (rule(request) for rule in list(self._rules))), None)

    def faults(self) -> dict[str, Callable[[], bool]]:
        """Each returns False if it found nothing to act on, and then does not count."""
        return {
            "kill a worker": partial(self._kill, *WORKERS),
            "kill a watcher": partial(self._kill, *WATCHERS),
            "kill beat or web": partial(self._kill, "beat", "web"),
            "freeze": self._freeze_a_worker,
            "flush Redis": self._flush_redis,
            "restart Redis": partial(self._kill, "redis"),
            "restart Postgres": partial(self._kill, "postgres"),
            "restart an API server": self._restart_an_api_server,
            "stop Git": self._stop_git,
            "stall requests": partial(self._for_a_while, self._stall),
            "stall watches": self._silence_watches,
            "lose answers": self._lose_answers,
            "429s": partial(self._for_a_while, lambda request: (429, {"Retry-After": "1"}, b"slow down")),
            "500s": partial(self._for_a_while, lambda request: (500, {}, b'{"kind": "Status", "message": "injected"}')),
            "tamper": self._tamper,
        }

    def _kill(self, *names: str) -> bool:
        """One that has only just started would be restarted late, and the run would measure the supervisor."""
        name = self._chance.choice(names)
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(self._lab.pid(name))
            if time.time() - process.create_time() > STEADY_SECONDS + 2 and process.status() == psutil.STATUS_SLEEPING:
                process.kill()
                return True
        return False

    def _restart_an_api_server(self) -> bool:
        """Left running, the controller manager backs off for up to a minute, and the run would measure that."""
        number = self._chance.choice(self._lab.stack.sandboxes).name.removeprefix("sandbox")
        if is_killed := self._kill(f"kube-apiserver{number}"):
            self._lab.signal(f"kube-controller-manager{number}", signal.SIGKILL)
        return is_killed

    def _stop_git(self) -> bool:
        with self._git_is_down:
            self._git.stop()
            time.sleep(4)
            self._git.start()
        return True

    def _freeze_a_worker(self) -> bool:
        """In the middle of a pass, which another worker then overtakes with a newer spec."""
        if not self._freezing.acquire(blocking=False):
            return False
        frozen: list[psutil.Process] = []

        def catch(request: Seen) -> None:
            if request.method == "PATCH" and "/configmaps/bait" in request.path and not frozen:
                with suppress(psutil.NoSuchProcess):
                    for process in (psutil.Process(self._lab.pid(name)) for name in WORKERS):
                        if any(one.laddr.port == request.client_port for one in process.net_connections()):
                            process.send_signal(signal.SIGSTOP)
                            frozen.append(process)

        def edit() -> None:
            self._world.save(
                "Bundle", "bait", {"objects": [manifest(CONFIG_MAP, "bait", data={"a": str(time.time())})]}
            )

        self._rules.append(catch)
        try:
            edit()
            time.sleep(3)
            self._rules.remove(catch)
            edit()
            if frozen:
                time.sleep(FREEZE_SECONDS)
                # A worker that was caught late, or a rival that is slow to start, needs longer.
                with suppress(TimeoutError, psycopg.OperationalError):
                    wait_for(lambda: self._lab.rows(_OVERTAKEN), FREEZE_SECONDS, every=0.25)
        finally:
            for process in frozen:
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(signal.SIGCONT)
            self._freezing.release()
        return bool(frozen)

    def _flush_redis(self) -> bool:
        with suppress(redis.RedisError), redis.Redis.from_url(self._lab.stack.settings["REDIS_URL"]) as client:
            return bool(client.flushall())
        return False

    def _for_a_while(self, rule: Rule) -> bool:
        hit = []

        def sometimes(request: Seen) -> Answer | None:
            if self._chance.random() < 0.5:
                return None
            hit.append(request)
            return rule(request)

        self._rules.append(sometimes)
        time.sleep(2)
        self._rules.remove(sometimes)
        return bool(hit)

    def _stall(self, request: Seen) -> None:
        time.sleep(self._chance.uniform(1, 8))
        if self._chance.random() < 0.5:
            raise ConnectionAbortedError

    def _silence_watches(self) -> bool:
        self._proxy.silence_open_watches()
        return True

    def _lose_answers(self) -> bool:
        """The server does the write, and we never hear of it."""
        lost = []

        def lose(request: Seen) -> bool:
            lost.extend([request] if request.method != "GET" else [])
            return request.method != "GET"

        self._proxy.loses_answer = lose
        time.sleep(1.5)
        self._proxy.loses_answer = lambda request: False
        return bool(lost)

    def _tamper(self) -> bool:
        object_type, cluster = self._chance.choice([CONFIG_MAP, SECRET, DEPLOYMENT]), self._lab.cluster
        with suppress(ClusterError, IndexError):
            live = self._chance.choice(next(cluster.pages(object_type, SPACE, "controlplane.internal/owner"))["items"])
            # Without its token, a firewall's Secret would only wait for a new one.
            if self._chance.random() < 0.5 or live.get("type") == "kubernetes.io/service-account-token":
                cluster.delete(ObjectRef.of(live), live["metadata"]["uid"])
            elif object_type == DEPLOYMENT:
                cluster.patch(ObjectRef.of(live), {"spec": {"replicas": 2}})
            else:
                cluster.patch(ObjectRef.of(live), {"data": dict.fromkeys(live["data"], "dGFtcGVyZWQ=")})
            return True
        return False
