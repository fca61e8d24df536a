"""What a small change costs as everything around it grows tenfold. Each figure comes at 1x and at 10x."""

import base64
import random
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial

from benchmarks.lab import PRODUCT, Lab, on_four_threads, wait_for
from benchmarks.speed.contenders import BUNDLES, Ours
from benchmarks.speed.measures import Figures, Probe, p95_ms, timed
from benchmarks.speed.webhook import slow_webhook
from benchmarks.speed.workload import place_of
from controlplane.documents.values import Object

APPLY = "/clusters/sandbox/apply"
CHANGES = 10
EDITS = 20
# Edits that still wait this long after the last was sent are let through, so their latency is a lower bound.
PATIENCE_SECONDS = 10
_OURS = "controlplane.internal/v1"


def noise(seed: object, length: int) -> str:
    """It hardly compresses."""
    return base64.b64encode(random.Random(str(seed)).randbytes(length * 3 // 4)).decode()


def config_map(name: str, value: str = "value") -> Object:
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"key": value}}


def _secrets(count: int, version: int = 0) -> list[Object]:
    kind = {"apiVersion": "v1", "kind": "Secret"}
    return [
        kind | {"metadata": {"name": f"secret-{n}"}, "stringData": {"password": noise((version, n), 32)}}
        for n in range(count)
    ]


def _bundle(namespace: str, objects: list[Object], name: str = "app") -> Object:
    metadata = {"namespace": namespace, "name": name}
    return {"apiVersion": _OURS, "kind": "Bundle", "metadata": metadata, "spec": {"objects": objects}}


class _Growth:
    def __init__(self, lab: Lab, scale: float) -> None:
        self._lab, self._scale, self._product = lab, scale, Ours(lab)

    def _sizes(self, smaller: int) -> tuple[int, int]:
        scaled = max(1, round(smaller * self._scale))
        return scaled, 10 * scaled

    def _until(self, condition: str) -> None:
        """Until every resource has had a pass over its latest spec, and no row of theirs fails the condition."""
        behind = "(status ->> 'observedGeneration')::bigint < generation"
        failing = f"SELECT 1 FROM store_resource WHERE {behind} OR ({condition}) IS NOT TRUE LIMIT 1"
        wait_for(lambda: not self._lab.rows(failing) and self._product.is_idle(), every=0.2)

    def _until_ready(self) -> None:
        self._until("state = 'Ready'")

    def _cpu_ms(self, change: Callable[[int], object]) -> float:
        """For each change, of all our processes and their database. Two changes warm them up."""
        for turn in range(2):
            change(turn)
        self._lab.calm_down(*PRODUCT)
        before = self._lab.cpu_seconds(*PRODUCT)
        for turn in range(2, 2 + CHANGES):
            change(turn)
        return 1000 * (self._lab.cpu_seconds(*PRODUCT) - before) / CHANGES

    def _edit_one_byte(self, namespace: str, kilobytes: int, turns: range) -> None:
        bulk = [config_map(f"bulk-{n}", noise((namespace, n), 10_000)) for n in range(kilobytes // 10)]
        for turn in turns:
            edited = config_map("edited", chr(ord("a") + turn % 26))
            self._lab.call("POST", APPLY, _bundle(namespace, [edited, *bulk]))
        self._until_ready()

    def history(self) -> Figures:
        """It goes first, since the web process's peak never falls."""
        lab, (few, many) = self._lab, self._sizes(5)
        for kilobytes in self._sizes(500):
            lab.create_namespace(namespace := f"edited-{kilobytes}")
            self._edit_one_byte(namespace, kilobytes, range(1))
            before = lab.database_bytes()
            self._edit_one_byte(namespace, kilobytes, range(1, few + 1))
            yield f"kB stored for a one-byte edit of {kilobytes} kB", (lab.database_bytes() - before) / few / 1000
        for edits in (few, many):
            self._edit_one_byte(namespace, kilobytes, range(few + 1, edits + 1))
            page = lab.session.get(f"{lab.url}{BUNDLES.format('sandbox', namespace)}/app/revisions", timeout=600)
            page.raise_for_status()
            yield f"kB of GET revisions after {edits} edits", len(page.content) / 1000
            yield f"peak MB of the web process after {edits} edits", lab.peak_megabytes_of_child("web")

    def _status_change_ms(self, namespace: str, size: int, versions: range) -> float:
        """A Service stops being ready, or is ready again. Each revision has new values in its ten Secrets."""
        spec = {"clusterIP": "None", "ports": [{"port": 80}]}
        service = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "changing"}, "spec": spec}
        others = [service, *(config_map(f"other-{n}") for n in range(size - 11))]
        for version in versions:
            self._lab.call("POST", APPLY, _bundle(namespace, [*others, *_secrets(10, version)]))
        self._until_ready()

        def change(turn: int) -> None:
            status, comparison = ("False", "=") if turn % 2 else ("True", "<>")
            condition = {"type": "Reconciling", "status": status, "reason": "Turn", "message": f"It is turn {turn}."}
            patch = {"status": {"conditions": [condition | {"lastTransitionTime": "2030-01-01T00:00:00Z"}]}}
            path = f"/api/v1/namespaces/{namespace}/services/changing/status"
            self._lab.kubernetes("PATCH", path, patch, "application/merge-patch+json")
            self._until(f"namespace <> '{namespace}' OR kind <> 'Bundle' OR state {comparison} 'Ready'")

        return self._cpu_ms(change)

    def status_changes(self) -> Figures:
        few, many = self._sizes(5)
        self._lab.create_namespace("revised")
        for versions in (range(few), range(few, many)):
            spent = self._status_change_ms("revised", 100, versions)
            yield f"CPU ms for a child's status after {versions.stop} revisions", spent
        for size in self._sizes(500):
            self._lab.create_namespace(namespace := f"large-{size}")
            yield (
                f"CPU ms for a child's status in a bundle of {size}",
                self._status_change_ms(namespace, size, range(1)),
            )

    def plans(self) -> Figures:
        lab = self._lab
        lab.create_namespace("planned")

        def plan(count: int) -> None:
            answer = lab.call("POST", "/clusters/sandbox/plan", _bundle("planned", _secrets(count)))
            assert [change["action"] for change in answer["items"][0]["changes"]] == ["create"] * count

        plan(1)
        for count in self._sizes(100):
            before = lab.cpu_seconds(*PRODUCT)
            yield f"s for a plan of {count} Secrets", timed(partial(plan, count))
            yield f"CPU s for a plan of {count} Secrets", lab.cpu_seconds(*PRODUCT) - before

    def neighbours(self) -> Figures:
        lab = self._lab
        lab.create_namespace(place_of(0)[0])
        self._product.create(EDITS)
        probe = Probe(lab)
        for count in self._sizes(8):
            lab.create_namespace(namespace := f"slow-{count}")
            lab.calm_down(*PRODUCT)
            slow = [_bundle(namespace, [config_map(f"{n}-{k}") for k in range(20)], f"app-{n}") for n in range(count)]
            with slow_webhook(lab, namespace) as webhook, ThreadPoolExecutor(EDITS) as senders:
                lab.call("POST", APPLY, {"kind": "List", "items": slow})
                wait_for(webhook.was_asked.is_set)
                edits = []
                for number in range(EDITS):
                    time.sleep(0.5)
                    edits.append(senders.submit(probe.edit, number, self._product.edit))
                held = f"SELECT count(*) FROM store_resource WHERE namespace = '{namespace}' AND state <> 'Ready'"
                assert lab.number(held) >= count, "the webhook did not hold its bundles throughout"
                wait(edits, PATIENCE_SECONDS)
                webhook.is_quick.set()
                self._until_ready()
            yield f"edit p95 ms beside {count} bundles behind a slow webhook", p95_ms([one.result() for one in edits])
        probe.close()

    def injection(self) -> Figures:
        """It goes last, since the cluster's controllers take long over so many namespaces."""
        lab, labels, made = self._lab, {"injected": "true"}, 0
        spec = {"namespaceSelector": {"matchLabels": labels}, "objects": [config_map("injected")]}
        lab.call(
            "POST",
            APPLY,
            {"apiVersion": _OURS, "kind": "NamespaceInjection", "metadata": {"name": "all"}, "spec": spec},
        )

        def grow(by: int) -> None:
            nonlocal made
            on_four_threads(lambda n: lab.create_namespace(f"tenant-{n}", labels), range(made, made + by))
            made += by
            self._until(f"kind <> 'NamespaceInjection' OR (status ->> 'injected')::int = {made}")

        for count in self._sizes(100):
            grow(count - made)
            yield f"CPU ms for a new namespace beside {count} injected", self._cpu_ms(lambda turn: grow(1))


def growth(scale: float = 1) -> Figures:
    with Lab() as lab:
        bench = _Growth(lab, scale)
        for measure in (bench.history, bench.status_changes, bench.plans, bench.neighbours, bench.injection):
            yield from ((f"growth: {name}", value) for name, value in measure())
