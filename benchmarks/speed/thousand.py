"""A thousand clusters of a hundred resources each: a few real ones, which carry the heals, and light stand-ins."""

import signal
import sys
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import orjson
import psutil

from benchmarks.lab import PRODUCT, Lab, wait_for
from benchmarks.speed.contenders import Observer, Ours
from benchmarks.speed.measures import Figures, p95_ms, timed
from benchmarks.speed.workload import children
from controlplane.apply.labels import OWNER_LABEL
from controlplane.clusters.client import ClusterClient
from controlplane.clusters.references import ObjectRef, ObjectType
from controlplane.documents.values import Object, dig
from controlplane.stack import certificates
from controlplane.stack.supervisor import Service

CLUSTERS, REAL, REFUSING, RESOURCES = 1000, 3, 150, 100
# Long enough to hold the jobs and bookmarks that come once a minute.
IDLE_SECONDS = 60
NAMESPACE = "shop"
_ROLES = ("worker", "watch", "beat")
_SERVICE = ObjectType("v1", "Service")
_DOWN = """SELECT count(*) FROM engine_watch JOIN clusters_cluster AS cluster ON cluster.id = cluster_id
           WHERE health = 'Reachable' AND (heard_at IS NULL OR problem <> '' OR watcher_id IS NULL)"""
_SHARES = "SELECT count(*) FROM engine_clusterlease GROUP BY watcher_id"


def _object(number: int) -> Object:
    """Of five kinds by turns, so each cluster has five watches."""
    name = f"app-{number}"
    metadata = {"metadata": {"name": name, "namespace": NAMESPACE}}
    rule = {"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}
    others: list[Object] = [
        {"apiVersion": "v1", "kind": "ConfigMap", "data": {"name": name}} | metadata,
        {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "rules": [rule]} | metadata,
    ]
    return [*children(NAMESPACE, name), *others][number % 5]


class _Installation:
    def __init__(self, lab: Lab, scale: float) -> None:
        self.lab, self._product, self._scale = lab, Ours(lab), scale
        self._stand_ins = max(1, round(CLUSTERS * scale) - len(lab.stack.sandboxes))
        self.refusing = max(1, round(REFUSING * scale))
        kind = {"apiVersion": "controlplane.internal/v1", "kind": "ClusterBundle"}
        items = [kind | {"metadata": {"name": f"app-{n}"}, "spec": {"objects": [_object(n)]}} for n in range(RESOURCES)]
        for sandbox in lab.stack.sandboxes:
            lab.create_namespace(NAMESPACE, sandbox=sandbox)
            lab.call("POST", f"/clusters/{sandbox.name}/apply", {"kind": "List", "items": items})
        self.settle(unready=0)

    def settle(self, unready: int) -> None:
        count = "SELECT count(*) FROM store_resource WHERE state <> 'Ready'"
        wait_for(lambda: self._product.is_idle() and self.lab.number(count) == unready, every=1)

    def heal_p95_ms(self) -> float:
        seconds = []
        for sandbox in self.lab.stack.sandboxes:
            client = ClusterClient(sandbox.endpoint)
            observer = Observer(client, _SERVICE)
            for manifest in (one for one in map(_object, range(RESOURCES)) if one["kind"] == _SERVICE.kind):
                seconds.append(_heal(client, observer, ObjectRef.of(manifest)))
                time.sleep(0.1)
            observer.stop.set()
        return p95_ms(seconds)

    def add_stand_ins(self) -> None:
        """It leaves the product's roles stopped."""
        stack, root = self.lab.stack, Path(__file__).parents[2]
        self.settle(unready=0)
        for role in _ROLES:
            stack.supervisor.stop_one(role)
        stack.home.write("stand-ins.json", orjson.dumps(self._content()).decode())
        environment = dict(stack.command("worker").environment, DJANGO_SETTINGS_MODULE="controlplane.settings")

        def module(name: str) -> Service:
            command = [sys.executable, "-m", f"benchmarks.speed.{name}", str(stack.home.path)]
            return Service(name, command, environment=environment, directory=root)

        ports = stack.home.path / "stand-in-ports.json"
        stack.supervisor.start(replace(module("light_stand_ins"), is_ready=ports.exists))
        stack.supervisor.run(module("stand_in_rows"))

    def _content(self) -> Object:
        lab, objects, lists = self.lab, dict[str, object](), defaultdict[str, list[str]](list)
        fixed = {"/version"}
        for number in range(RESOURCES):
            ref = ObjectRef.of(_object(number))
            route = lab.cluster.discovery.route(ref.type)
            text = lab.kubernetes("GET", path := route.path(NAMESPACE, ref.name)).decode()
            objects[path] = number, orjson.loads(text)["metadata"]["labels"][OWNER_LABEL], text
            lists[route.path()].append(path)
            fixed.add(route.path().rpartition("/")[0])
        issued = certificates.issue(lab.stack.home, "stand-ins")
        return {
            "count": self._stand_ins,
            "refusing": self.refusing,
            "authority": issued.authority.read_text(),
            "certificate": str(issued.certificate),
            "key": str(issued.key),
            "fixed": {path: lab.kubernetes("GET", path).decode() for path in fixed},
            "objects": objects,
            "lists": lists,
        }

    def start(self) -> None:
        self.lab.stack.supervisor.start(*map(self.lab.stack.command, _ROLES))
        wait_for(lambda: not self.lab.number(_DOWN), every=0.5)

    def idle_cores(self, seconds: float) -> dict[str, float]:
        before = {name: self.lab.cpu_seconds(name) for name in PRODUCT}
        time.sleep(seconds := seconds * min(1, self._scale))
        return {name: (self.lab.cpu_seconds(name) - before[name]) / seconds for name in PRODUCT}

    def megabytes(self) -> float:
        """Pages that processes share count once."""
        parents = [psutil.Process(self.lab.pid(name)) for name in PRODUCT]
        processes = [process for parent in parents for process in (parent, *parent.children(recursive=True))]
        return sum(one.memory_full_info().pss for one in processes if one.is_running()) / 2**20

    def join(self) -> None:
        """Until no cluster has moved for two seconds, and all are watched."""
        lab = self.lab
        lab.stack.supervisor.start(replace(lab.stack.command("watch"), name="watch-2"))

        def is_steady() -> bool:
            before = sorted(lab.rows(_SHARES))
            time.sleep(2)
            return len(before) == 2 and before == sorted(lab.rows(_SHARES)) and not lab.number(_DOWN)

        wait_for(is_steady)


def _heal(client: ClusterClient, observer: Observer, ref: ObjectRef) -> float:
    def uid() -> object:
        return dig(observer.latest[ref.namespace, ref.name], "metadata", "uid")

    before, started = uid(), time.monotonic()
    client.delete(ref, str(before))
    observer.until(lambda: uid() not in (None, before))
    return time.monotonic() - started


def thousand(scale: float = 1) -> Figures:
    with Lab(clusters=REAL if scale >= 1 else 2) as lab:
        site = _Installation(lab, scale)
        yield "thousand: heal p95 ms, real clusters alone", site.heal_p95_ms()
        site.add_stand_ins()
        yield "thousand: all watches live after a restart, s", timed(site.start)
        site.settle(unready=0)
        cores = site.idle_cores(IDLE_SECONDS)
        yield "thousand: idle cores", sum(cores.values())
        yield from ((f"thousand: idle cores, {name} alone", cores[name]) for name in ("watch", "worker", "postgres"))
        yield "thousand: MB in all", site.megabytes()
        yield "thousand: threads of the watcher", psutil.Process(lab.pid("watch")).num_threads()
        yield "thousand: heal p95 ms, beside the stand-ins", site.heal_p95_ms()

        lab.signal("light_stand_ins", signal.SIGUSR1)
        unreachable = "SELECT count(*) FROM clusters_cluster WHERE health = 'Unreachable'"
        noticing = timed(lambda: wait_for(lambda: lab.number(unreachable) == site.refusing, every=0.25))
        yield "thousand: all that refuse are Unreachable, s", noticing
        yield "thousand: then their resources say so, s", timed(lambda: site.settle(site.refusing * RESOURCES))
        # As in a long outage, so that retries come at their steady rate.
        lab.rows("UPDATE store_work SET due_at = now() + random() * (due_at - now()) WHERE due_at > now()")
        yield "thousand: idle cores while some refuse", sum(site.idle_cores(IDLE_SECONDS / 2).values())

        yield "thousand: a second watcher has its share, s", timed(site.join)
        shares = [count for (count,) in lab.rows(_SHARES)]
        yield "thousand: the larger share is over even by, %", 100 * (2 * max(shares) / sum(shares) - 1)
