"""How soon a Fleet's next wave starts, and what a Fleet over many clusters costs beside one over three."""

import itertools
import random
import time
from functools import partial

from benchmarks.lab import PRODUCT, Lab, on_four_threads, wait_for
from benchmarks.speed.contenders import Ours
from benchmarks.speed.growth import config_map, noise
from benchmarks.speed.measures import Figures, timed
from benchmarks.speed.stand_ins import StandIn
from controlplane.documents.values import Object

FEW, MANY = 3, 200
ROLLOUTS = 10
STATUS_CHANGES = 100
# The template has so many ConfigMaps of 10 kB, a claim, and one small object that differs in each cluster.
BULK = 10
SOAK_SECONDS = 2
WAVES = ("first", "second", "third")
_KIND = {"apiVersion": "controlplane.internal/v1", "kind": "Fleet"}
_FLEET = "/fleet/apis/controlplane.internal/v1/fleets/shop"
_CLAIM = {
    "apiVersion": "v1",
    "kind": "PersistentVolumeClaim",
    "metadata": {"name": "data"},
    "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
}
_BY_WAVE = """
    SELECT cluster.labels ->> 'wave', bool_or(generation = {0}), bool_and(generation = {0} AND state = 'Ready')
    FROM store_resource JOIN clusters_cluster AS cluster ON cluster.id = cluster_id WHERE kind = 'Bundle' GROUP BY 1
"""


class _Fleet:
    """The first wave needs approval, the second follows it at once, and the third follows the second's soak."""

    def __init__(self, lab: Lab) -> None:
        self._lab, self._product, self._generations = lab, Ours(lab), itertools.count(1)

    def _submit(self) -> int:
        """Returns once it waits for approval."""
        generation = next(self._generations)
        bulk = [config_map(f"bulk-{number}", noise(number, 10_000)) for number in range(BULK)]
        objects = [*bulk, _CLAIM, config_map("site", f"{generation} in ${{cluster.name}}")]
        template = {"kind": "Bundle", "metadata": {"namespace": "${cluster.name}"}, "spec": {"objects": objects}}
        rules: list[Object] = [{"approval": "Required"}, {"soak": f"{SOAK_SECONDS}s"}, {}]
        waves = [
            rule | {"name": name, "clusterSelector": {"matchLabels": {"wave": name}}}
            for name, rule in zip(WAVES, rules, strict=True)
        ]
        selector = {"matchExpressions": [{"key": "wave", "operator": "Exists"}]}
        spec = {"clusterSelector": selector, "template": _KIND | template, "waves": waves}
        self._lab.call("POST", "/fleet/apply", _KIND | {"metadata": {"name": "shop"}, "spec": spec})
        self._until("status -> 'conditions' -> 0 ->> 'reason' = 'AwaitingApproval'")
        return generation

    def _approve(self, generation: int) -> None:
        self._lab.call("POST", f"{_FLEET}/approve", {"wave": WAVES[0], "generation": generation})

    def _until(self, condition: str) -> None:
        is_current = "(status ->> 'observedGeneration')::bigint = generation"
        found = f"SELECT 1 FROM store_resource WHERE kind = 'Fleet' AND {is_current} AND {condition}"
        wait_for(lambda: self._lab.rows(found), every=0.05)

    def roll_out(self) -> None:
        self._approve(self._submit())
        self._until("state = 'Ready'")
        wait_for(self._product.is_idle)

    def delays(self) -> Figures:
        """Of one later rollout, as a client of the database sees them within 10 ms."""
        generation, written, ready = self._submit(), dict[str, float](), dict[str, float]()

        def look() -> bool:
            for wave, is_written, is_ready in self._lab.rows(_BY_WAVE.format(generation)):
                for times in [written] * is_written + [ready] * is_ready:
                    times.setdefault(wave, time.time())
            return WAVES[2] in written

        # At any point between two sweeps.
        time.sleep(random.random())
        approved = time.time()
        self._approve(generation)
        wait_for(look, every=0.01)
        self._until("state = 'Ready'")
        yield "a change reaches all, less the soak, s", time.time() - approved - SOAK_SECONDS
        soaking = (
            f"SELECT memory -> 'waves' -> '{WAVES[1]}' -> 'soaking_since' FROM store_resource WHERE kind = 'Fleet'"
        )
        starts = {
            "an approval": approved,
            "the last Ready": ready[WAVES[0]],
            "the end of a soak": self._lab.rows(soaking)[0][0] + SOAK_SECONDS,
        }
        for wave, (cause, start) in zip(WAVES, starts.items(), strict=True):
            yield f"from {cause} to the next write, ms", 1000 * (written[wave] - start)

    def first_rollout(self) -> Figures:
        lab = self._lab
        before = lab.database_bytes()
        yield "first rollout, less the soak, s", timed(self.roll_out) - SOAK_SECONDS
        yield "database grew by, kB", (lab.database_bytes() - before) / 1000
        yield "blobs", lab.number("SELECT count(*) FROM store_blob")
        yield "blobs, kB", lab.number("SELECT sum(length(body)) FROM store_blob") / 1000

    def status_changes(self, cluster: str, count: int, clusters: int) -> Figures:
        """CPU is that of our processes and their database, less what they use when left alone, as for probes."""
        lab = self._lab
        lab.stack.supervisor.stop_one("simulator")

        def change(times: int) -> None:
            for is_bound in [False, True] * (times // 2):
                path = f"/api/v1/namespaces/{cluster}/persistentvolumeclaims/data/status"
                status = {"status": {"phase": "Bound" if is_bound else "Pending"}}
                lab.kubernetes("PATCH", path, status, "application/merge-patch+json")
                self._until(f"status -> 'ready' = '{clusters - (not is_bound)}'")

        change(4)
        cpu = lab.cpu_seconds(*PRODUCT)
        rest = timed(partial(time.sleep, 20))
        resting = (lab.cpu_seconds(*PRODUCT) - cpu) / rest
        cpu = lab.cpu_seconds(*PRODUCT)
        seconds = timed(partial(change, count))
        yield "a member's status change, CPU ms", 1000 * (lab.cpu_seconds(*PRODUCT) - cpu - resting * seconds) / count
        yield "at rest, CPU ms a second", 1000 * resting


def _on_real_clusters(rollouts: int) -> Figures:
    with Lab(clusters=FEW) as lab:
        fleet = _Fleet(lab)
        for sandbox, wave in zip(lab.stack.sandboxes, WAVES, strict=True):
            lab.call("PATCH", f"/clusters/{sandbox.name}", {"metadata": {"labels": {"wave": wave}}})
            lab.create_namespace(sandbox.name, sandbox=sandbox)
        fleet.roll_out()
        for _ in range(rollouts):
            yield from fleet.delays()


def _on_stand_ins(count: int, changes: int) -> Figures:
    """The first two waves have a twentieth of them each."""
    with Lab() as lab:
        fleet = _Fleet(lab)

        def register(number: int) -> None:
            name, wave = f"site-{number}", WAVES[min(number // max(1, count // 20), 2)]
            lab.create_namespace(name)
            endpoint = StandIn(lab.sandbox.endpoint, name).endpoint
            spec = {"server": endpoint.server, "token": endpoint.credentials.token}
            lab.call("POST", "/clusters", {"metadata": {"name": name, "labels": {"wave": wave}}, "spec": spec})

        on_four_threads(register, range(count))
        yield from fleet.first_rollout()
        for _ in range(3):
            yield from fleet.delays()
        yield from fleet.status_changes("site-0", changes, count)


def fleets(scale: float = 1) -> Figures:
    many, changes = max(FEW + 1, round(MANY * scale)), 2 * max(1, round(STATUS_CHANGES * scale / 2))
    parts = {
        f"{FEW} real clusters": _on_real_clusters(max(1, round(ROLLOUTS * scale))),
        f"{FEW} stand-ins": _on_stand_ins(FEW, changes),
        f"{many} stand-ins": _on_stand_ins(many, changes),
    }
    for part, figures in parts.items():
        yield from ((f"fleets: {name}, {part}", value) for name, value in figures)
