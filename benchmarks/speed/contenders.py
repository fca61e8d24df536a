"""Ourselves and the kopf operator behind one interface, and the plain client."""

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Protocol

from benchmarks.lab import PRODUCT, Lab, on_four_threads, wait_for
from benchmarks.speed.workload import APPLY, children, path_of, place_of
from controlplane.clusters.client import ClusterClient
from controlplane.clusters.following import Follower, Listener, Name
from controlplane.clusters.references import ObjectType
from controlplane.documents.values import Object, dig
from controlplane.stack.supervisor import Service

PER_REQUEST = 50
BUNDLES = "/clusters/{}/apis/controlplane.internal/v1/namespaces/{}/bundles"
_APPS = "/apis/bench.example/v1/namespaces/{}/apps"


class Observer(Listener):
    """Notes when each object of a kind was last seen to change."""

    def __init__(self, client: ClusterClient, object_type: ObjectType) -> None:
        self.latest: dict[Name, Object | None] = {}
        self._changed, self._is_open, self.stop = threading.Condition(), threading.Event(), threading.Event()
        threading.Thread(
            target=Follower(client, object_type, self, 60, debounces=False).run, args=[self.stop], daemon=True
        ).start()
        self._is_open.wait()

    def changed(self, objects: dict[Name, Object | None]) -> None:
        with self._changed:
            self.latest |= objects
            self._changed.notify_all()

    def until(self, check: Callable[[], object]) -> None:
        with self._changed:
            if not self._changed.wait_for(check, 600):
                raise TimeoutError

    def heard(self) -> None:
        self._is_open.set()


class Contender(Protocol):
    processes: tuple[str, ...]

    def create(self, count: int) -> None:
        """Returns once every child is applied and every parent's status is stored."""

    def edit(self, number: int, version: int) -> None: ...

    def restart(self, count: int) -> float:
        """The seconds from starting its processes until it has checked everything again."""


def apply_plainly(lab: Lab, numbers: Iterable[int], labels: Callable[[str], Object] = lambda name: {}) -> None:
    def apply(number: int) -> None:
        for child in children(*place_of(number)):
            child["metadata"]["labels"] = labels(child["metadata"]["name"])
            lab.kubernetes("PATCH", f"{path_of(child)}?fieldManager=controlplane&force=true", child, APPLY)

    on_four_threads(apply, numbers)


def bundle(number: int, version: int = 1) -> Object:
    namespace, name = place_of(number)
    kind = {"apiVersion": "controlplane.internal/v1", "kind": "Bundle"}
    return kind | {
        "metadata": {"namespace": namespace, "name": name},
        "spec": {"objects": children(namespace, name, version)},
    }


def _stop(lab: Lab, *names: str) -> None:
    for name in names:
        lab.stack.supervisor.stop_one(name)


class Ours:
    processes: tuple[str, ...] = PRODUCT

    def __init__(self, lab: Lab, per_request: int = PER_REQUEST) -> None:
        self._lab, self._per_request = lab, per_request
        lab.start_product()

    def create(self, count: int, cluster: str = "sandbox") -> None:
        # A bundle that waits for its namespace's access counts its objects too, so the count alone proves nothing.
        applied = """SELECT count(*) / 3 FROM engine_inventoryitem WHERE applied_manifest <> ''
            AND kind IN ('ServiceAccount', 'Service', 'Deployment') AND name LIKE 'app-%'"""
        expected = self._lab.number(applied) + count
        self.submit(count, cluster)
        wait_for(lambda: self._lab.number(applied) == expected, 60 + count / 10, every=max(0.05, count / 20_000))

    def submit(self, count: int, cluster: str, version: int = 1) -> None:
        def send(first: int) -> None:
            items = [bundle(number, version) for number in range(first, min(first + self._per_request, count))]
            self._lab.send("POST", f"/clusters/{cluster}/apply", {"kind": "List", "items": items})

        on_four_threads(send, range(0, count, self._per_request))

    def edit(self, number: int, version: int, cluster: str = "sandbox") -> None:
        namespace, name = place_of(number)
        self._lab.send("PUT", f"{BUNDLES.format(cluster, namespace)}/{name}", bundle(number, version))

    def resync(self) -> float:
        """Ages every resource's last pass. The seconds from the start of the sweep that notices until all are done."""
        lab = self._lab
        lab.rows("UPDATE store_work SET passed_at = passed_at - interval '1 hour'")
        aged = "SELECT 1 FROM store_work WHERE passed_at < now() - interval '30 minutes' LIMIT 1"
        wait_for(lambda: not lab.rows(aged) and self.is_idle(), every=0.02)
        return lab.number("SELECT 1000 * extract(epoch FROM now() - min(passed_at)) FROM store_work") / 1000

    def start_full_resync(self) -> None:
        """As after an upgrade, when every resource's steps run again. Returns once beat's sweep has noticed."""
        self._lab.rows("UPDATE store_work SET passed_at = passed_at - interval '1 hour', passed_by = ''")
        wait_for(lambda: not self.is_idle(), every=0.01)

    def is_idle(self) -> bool:
        return not self._lab.rows("SELECT 1 FROM store_work WHERE due_at <= now() LIMIT 1")

    def restart(self, count: int) -> float:
        """A new watcher lists every child and compares it with what was stored; any difference brings a pass."""
        lab, roles = self._lab, ("worker", "watch", "beat")
        _stop(lab, *roles)
        lab.rows("DELETE FROM engine_heartbeat; UPDATE engine_watch SET heard_at = NULL")
        started = time.monotonic()
        lab.stack.supervisor.start(*map(lab.stack.command, roles))
        unchecked = "SELECT count(*) FROM engine_watch WHERE heard_at IS NULL"
        working = "SELECT count(*) FROM engine_heartbeat WHERE role = 'worker'"
        wait_for(lambda: lab.number(working) and not lab.number(unchecked) and self.is_idle())
        return time.monotonic() - started


class Kopf:
    processes: tuple[str, ...] = ("kopf",)

    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        version = {"name": "v1", "served": True, "storage": True, "subresources": {"status": {}}, "schema": schema}
        spec = {
            "group": "bench.example",
            "scope": "Namespaced",
            "names": {"kind": "App", "plural": "apps"},
            "versions": [version],
        }
        lab.kubernetes(
            "POST",
            "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
            {"metadata": {"name": "apps.bench.example"}, "spec": spec},
        )
        self._parents = Observer(lab.cluster, ObjectType("bench.example/v1", "App"))
        self._start()
        time.sleep(3)

    def _start(self) -> None:
        lab, endpoint = self._lab, self._lab.sandbox.endpoint
        authority = lab.stack.home.write("ca.crt", endpoint.certificate_authority)
        settings = {
            "BENCH_SERVER": endpoint.server,
            "BENCH_TOKEN": endpoint.credentials.token,
            "BENCH_CA": str(authority),
        }
        command = [
            sys.executable,
            "-m",
            "kopf",
            "run",
            "--standalone",
            "--all-namespaces",
            "--quiet",
            "-m",
            "benchmarks.speed.kopf_operator",
        ]
        lab.stack.supervisor.start(
            Service(
                "kopf", command, environment=settings, directory=Path(__file__).parents[2], stop_signal=signal.SIGKILL
            )
        )

    def create(self, count: int) -> None:
        def create(number: int) -> None:
            namespace, name = place_of(number)
            parent = {
                "apiVersion": "bench.example/v1",
                "kind": "App",
                "metadata": {"name": name},
                "spec": {"version": 1},
            }
            self._lab.kubernetes("POST", _APPS.format(namespace), parent)

        on_four_threads(create, range(count))
        wait_for(
            lambda: (
                sum(bool(dig(one, "status", "observedGeneration")) for one in list(self._parents.latest.values()))
                == count
            )
        )

    def edit(self, number: int, version: int) -> None:
        namespace, name = place_of(number)
        self._lab.kubernetes(
            "PATCH", f"{_APPS.format(namespace)}/{name}", {"spec": {"version": version}}, "application/merge-patch+json"
        )

    def restart(self, count: int) -> float:
        _stop(self._lab, "kopf")
        expected, started = self._lab.applies_so_far() + 3 * count, time.monotonic()
        self._start()
        wait_for(lambda: self._lab.applies_so_far() >= expected, every=0.3)
        return time.monotonic() - started
