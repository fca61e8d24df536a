"""Each function sets up fresh servers, measures, and yields figures by name."""

import statistics
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from benchmarks.lab import PRODUCT, Lab, on_four_threads, wait_for
from benchmarks.speed import network
from benchmarks.speed.contenders import Contender, Kopf, Observer, Ours, apply_plainly
from benchmarks.speed.workload import PER_NAMESPACE, place_of
from controlplane.clusters.references import ObjectType
from controlplane.documents.values import dig

Figures = Iterator[tuple[str, float]]
CLUSTER = ("etcd", "kube-apiserver", "kube-controller-manager")
PARENTS = 500
SAMPLES = 40


def timed(work: Callable[[], object]) -> float:
    started = time.monotonic()
    work()
    return time.monotonic() - started


def p95_ms(seconds: list[float]) -> float:
    return 1000 * statistics.quantiles(seconds, n=20, method="inclusive")[-1]


@contextmanager
def _lab(parents: int) -> Iterator[Lab]:
    with Lab() as lab:
        for number in range(0, parents, PER_NAMESPACE):
            lab.create_namespace(place_of(number)[0])
        yield lab


class Probe:
    """Times single changes, from the request until a watch on the cluster shows the result."""

    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._deployments = Observer(lab.cluster, ObjectType("apps/v1", "Deployment"))
        self._services = Observer(lab.cluster, ObjectType("v1", "Service"))

    def edit(self, number: int, send: Callable[[int, int], object]) -> float:
        def generation() -> int:
            return int(dig(self._deployments.latest[place_of(number)], "metadata", "generation"))

        before, started = generation(), time.monotonic()
        send(number, before + 1)
        self._deployments.until(lambda: generation() > before)
        return time.monotonic() - started

    def heal(self, number: int) -> float:
        def uid() -> object:
            return dig(self._services.latest[place_of(number)], "metadata", "uid")

        before, started = uid(), time.monotonic()
        self._lab.kubernetes("DELETE", "/api/v1/namespaces/{}/services/{}".format(*place_of(number)))
        self._services.until(lambda: uid() not in (None, before))
        return time.monotonic() - started

    def close(self) -> None:
        self._deployments.stop.set()
        self._services.stop.set()


def _spaced(measure: Callable[[int], float], numbers: Iterable[int]) -> list[float]:
    """Far enough apart for the controllers to finish with the one before."""
    seconds = []
    for number in numbers:
        seconds.append(measure(number))
        time.sleep(0.15)
    return seconds


def floor() -> Figures:
    with _lab(PARENTS) as lab:
        lab.calm_down()
        before = lab.cpu_seconds(*CLUSTER)
        yield "converge s, plain client", timed(lambda: apply_plainly(lab, range(PARENTS)))
        yield "cluster's own CPU s, plain client", lab.cpu_seconds(*CLUSTER) - before


def _side_by_side(name: str, build: Callable[[Lab], Contender], only_converge: bool = False) -> Figures:
    with _lab(PARENTS) as lab:
        contender = build(lab)
        lab.calm_down(*contender.processes)
        before, clusters_before = lab.cpu_seconds(*contender.processes), lab.cpu_seconds(*CLUSTER)
        yield f"converge s, {name}", timed(lambda: contender.create(PARENTS))
        yield f"converge CPU s, {name}", lab.cpu_seconds(*contender.processes) - before
        yield f"cluster's own CPU s, {name}", lab.cpu_seconds(*CLUSTER) - clusters_before
        lab.calm_down(*contender.processes)
        yield f"CPU s until the cluster is calm, {name}", lab.cpu_seconds(*contender.processes) - before
        if only_converge:
            return
        probe = Probe(lab)
        yield (
            f"edit p95 ms, {name}",
            p95_ms(_spaced(lambda number: probe.edit(number, contender.edit), range(SAMPLES))),
        )
        yield f"heal p95 ms, {name}", p95_ms(_spaced(probe.heal, range(SAMPLES)))
        probe.close()
        lab.calm_down(*contender.processes)
        applies = lab.applies_so_far()
        yield f"restart s, {name}", contender.restart(PARENTS)
        lab.calm_down(*contender.processes)
        yield f"restart writes, {name}", lab.applies_so_far() - applies


def kopf() -> Figures:
    return _side_by_side("kopf", Kopf)


def ours() -> Figures:
    return _side_by_side("ours", Ours)


def singly() -> Figures:
    return _side_by_side("ours, one request for each", lambda lab: Ours(lab, per_request=1), only_converge=True)


def scale() -> Figures:
    for count in (1000, 10_000):
        with _lab(count) as lab:
            product = Ours(lab)
            lab.calm_down(*PRODUCT)
            yield f"ms per resource at {count}", 1000 * timed(partial(product.create, count)) / count
            wait_for(lambda: not lab.number("SELECT count(*) FROM store_resource WHERE state <> 'Ready'"), every=2)
            lab.calm_down(*PRODUCT)
            if count > 1000:
                yield from _resyncs(lab, product, count)
                yield from _pages(lab)
            yield f"peak MB of worker and watcher at {count}", lab.megabytes("worker", "watch", measure="VmHWM")
            if count > 1000:
                for role in ("worker", "watch", "beat"):
                    lab.stack.supervisor.stop_one(role)
                yield f"re-apply s at {count}", _reapplying(lab, count)


def _reapplying(lab: Lab, count: int) -> float:
    """The very manifests that we applied, under our field manager, so that the server finds nothing to change."""
    [(installation,)] = lab.rows("SELECT uid::text FROM store_installation")
    owners = dict(lab.rows("SELECT name, uid::text FROM store_resource"))

    def labels(name: str) -> dict[str, str]:
        return {"controlplane.internal/installation": installation, "controlplane.internal/owner": owners[name]}

    return timed(lambda: apply_plainly(lab, range(count), labels))


def _resyncs(lab: Lab, product: Ours, count: int) -> Figures:
    applies = lab.applies_so_far()
    for _ in range(3):
        yield f"resync s at {count}", product.resync()
        product.start_full_resync()
        yield f"full resync s at {count}", timed(lambda: wait_for(product.is_idle))
    yield f"resync writes at {count}", lab.applies_so_far() - applies
    probe, edits, heals = Probe(lab), [], []
    for number in range(SAMPLES):
        if product.is_idle():
            product.start_full_resync()
        edits.append(probe.edit(number, product.edit))
        heals.append(probe.heal(SAMPLES + number))
    probe.close()
    yield "edit p95 ms during a full resync", p95_ms(edits)
    yield "heal p95 ms during a full resync", p95_ms(heals)
    lab.calm_down(*PRODUCT)


def _pages(lab: Lab) -> Figures:
    lab.sign_in()
    [(uid,)] = lab.rows("SELECT uid FROM store_resource WHERE name = 'app-1'")
    lists = ("", "?kind=Bundle&page=150", "?q=deployment/app-77", "?labels=a=b&state=Ready")
    own = ("", "edit/", "compare/", "delete/")
    for path in (
        "",
        "history/",
        "history/?q=nothing",
        "clusters/",
        *(f"resources/{query}" for query in lists),
        *(f"resources/{uid}/{rest}" for rest in own),
    ):
        for _ in range(5):
            response = lab.session.get(f"{lab.url}/admin/{path}", allow_redirects=False)
            assert response.status_code == 200, path
            yield f"page ms, /admin/{path.replace(str(uid), 'UID')}", 1000 * response.elapsed.total_seconds()


def clusters() -> Figures:
    """The edit latency of two healthy clusters: alone, then beside two slow and twenty hanging ones."""
    with ExitStack() as running:
        lab, second, *distant = (running.enter_context(_lab(1)) for _ in range(4))
        product = Ours(lab)

        def register(name: str, other: Lab, server: str) -> None:
            endpoint = other.sandbox.endpoint
            spec = {
                "server": server,
                "certificateAuthority": endpoint.certificate_authority,
                "token": endpoint.credentials.token,
            }
            lab.call("POST", "/clusters", {"metadata": {"name": name}, "spec": spec})

        def edits() -> float:
            seconds = []
            for name, probe in probes.items():
                seconds += _spaced(partial(probe.edit, send=partial(product.edit, cluster=name)), range(SAMPLES))
            return p95_ms(seconds)

        register("second", second, second.sandbox.endpoint.server)
        for name in ("sandbox", "second"):
            product.create(SAMPLES, name)
        lab.calm_down(*PRODUCT)
        probes = {"sandbox": Probe(lab), "second": Probe(second)}
        yield "healthy clusters' edit p95 ms, alone", edits()

        troubled = {
            f"slow-{n}": (other, network.delayed(other.sandbox.endpoint.server, 0.1)) for n, other in enumerate(distant)
        }
        troubled |= {f"hanging-{n}": (second, network.hanging()) for n in range(20)}
        on_four_threads(lambda name: register(name, *troubled[name]), troubled)
        for name in troubled:
            product.submit(SAMPLES, name)
        lab.calm_down(*PRODUCT)
        done = threading.Event()
        threading.Thread(target=_keep_editing, args=[product, list(troubled), done], daemon=True).start()
        yield "healthy clusters' edit p95 ms, beside the others", edits()
        done.set()
        for probe in probes.values():
            probe.close()


def _keep_editing(product: Ours, names: list[str], done: threading.Event) -> None:
    """Five edits a second, by turns to a slow and a hanging cluster."""
    for turn in range(2, 10**6):
        if done.wait(0.2):
            return
        product.edit(turn % SAMPLES, turn, names[turn // 2 % 2] if turn % 2 else names[2 + turn // 2 % 20])


def bystanders() -> Figures:
    """Secrets and ConfigMaps in the very namespace in which a RestartTrigger follows one of each."""
    with _lab(1) as lab:
        product, (namespace, name) = Ours(lab), place_of(0)
        product.create(1)
        spec = {
            "sources": [{"kind": kind, "name": "followed"} for kind in ("Secret", "ConfigMap")],
            "targets": [{"kind": "Deployment", "name": name}],
        }
        trigger = {
            "apiVersion": "controlplane.internal/v1",
            "kind": "RestartTrigger",
            "metadata": {"name": name, "namespace": namespace},
            "spec": spec,
        }
        lab.call("POST", "/clusters/sandbox/apply", trigger)

        def create(number: int) -> None:
            body = {"metadata": {"name": f"other-{number}"}, "data": {"key": "QUJD" * 256}}
            lab.kubernetes("POST", f"/api/v1/namespaces/{namespace}/{'secrets' if number % 2 else 'configmaps'}", body)

        def sizes() -> tuple[float, int]:
            lab.calm_down(*PRODUCT)
            tables = lab.rows(
                "SELECT tablename FROM pg_tables WHERE tablename ~ '^(store|engine)_' AND tablename <> 'engine_counter'"
            )
            return lab.megabytes("worker", "watch"), sum(
                lab.number(f"SELECT sum(pg_column_size(t.*)) FROM {table} AS t") for (table,) in tables
            )

        before = sizes()
        on_four_threads(create, range(20_000))
        after = sizes()
        yield "bystanders: growth in MB of worker and watcher", after[0] - before[0]
        yield "bystanders: growth in bytes of rows", after[1] - before[1]
        lab.stack.supervisor.stop_one("watch")
        lab.stack.supervisor.start(lab.stack.command("watch"))
        time.sleep(5)
        yield "bystanders: growth in MB after a new watcher has listed them", sizes()[0] - before[0]
