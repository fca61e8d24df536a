"""One application over a slow link: ourselves beside kubectl, helm and Flux, by turns in one cluster."""

import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.git_server import GitServer
from benchmarks.lab import Lab, wait_for
from benchmarks.speed import network, shop
from benchmarks.speed.contenders import BUNDLES, Observer
from benchmarks.speed.flux import Flux, Programs
from benchmarks.speed.gitops import FromGit
from benchmarks.speed.measures import Figures, timed
from controlplane.clusters.kubeconfig import kubeconfig_for
from controlplane.clusters.references import ObjectRef
from controlplane.documents.values import Object, dig
from controlplane.documents.writing import to_yaml
from controlplane.sources.programs.locating import PACKAGES
from controlplane.stack import tools

ROUND_TRIP = 0.04
COMPONENTS = 30
# Given a namespace, its objects and their version, it does what is not timed, and returns what is.
Deploy = Callable[[str, list[Object], int], Callable[[], object]]


def _as_file(objects: list[Object]) -> str:
    return "---\n".join(map(to_yaml, objects))


class _Race:
    """The clock stops for all alike: when watches, which do not take the link, have shown every object."""

    def __init__(self, lab: Lab, scale: float) -> None:
        self._lab, self._turns = lab, 0
        self.components = max(1, round(COMPONENTS * scale))
        self._observers = {
            ref.type: Observer(lab.cluster, ref.type) for ref in map(ObjectRef.of, shop.objects("", 1, 1))
        }

    def close(self) -> None:
        for observer in self._observers.values():
            observer.stop.set()

    def new_namespace(self) -> str:
        self._turns += 1
        self._lab.create_namespace(name := f"far-{self._turns}")
        return name

    def measure(self, name: str, deploy: Deploy) -> Figures:
        """After one component elsewhere, so that each knows the cluster's kinds."""
        self.seconds(deploy, self.new_namespace(), 1, 1)
        namespace = self.new_namespace()
        for version, what in ((1, "install"), (2, "upgrade")):
            self._lab.calm_down()
            yield f"far: {what} s, {name}", self.seconds(deploy, namespace, self.components, version)

    def seconds(self, deploy: Deploy, namespace: str, components: int, version: int) -> float:
        objects = shop.objects(namespace, components, version)
        work, started = deploy(namespace, objects, version), time.monotonic()
        with ThreadPoolExecutor(1) as beside:
            running = beside.submit(work)
            for ref in map(ObjectRef.of, objects):
                while not self._is_shown(ref, version):
                    if running.done():
                        running.result()
                    if time.monotonic() - started > 300:
                        raise TimeoutError(f"{ref} did not arrive")
                    time.sleep(0.01)
            seconds = time.monotonic() - started
            running.result()
        return seconds

    def _is_shown(self, ref: ObjectRef, version: int) -> bool:
        live = self._observers[ref.type].latest.get((ref.namespace, ref.name))
        return bool(dig(live, "metadata", "labels", shop.VERSION) == str(version))


class _Clients:
    def __init__(self, lab: Lab, link: str) -> None:
        self._home = home = lab.stack.home
        kubeconfig = kubeconfig_for({"far": replace(lab.sandbox.endpoint, server=link)})
        self._environment = {
            "KUBECONFIG": str(home.write("secrets/far.kubeconfig", to_yaml(kubeconfig))),
            "HOME": str(home.folder("clients")),
        }
        self._kubectl, self._helm = lab.sandbox.programs / "kubectl", tools.programs([PACKAGES["helm"]]) / "helm"

    def kubectl(self, namespace: str, objects: list[Object], version: int) -> Callable[[], object]:
        file = self._home.write("clients/all.yaml", _as_file(objects))
        return partial(self._run, self._kubectl, "apply", "--server-side", "-f", file)

    def helm(self, namespace: str, objects: list[Object], version: int) -> Callable[[], object]:
        about = {"apiVersion": "v2", "name": "shop", "version": f"{version}.0.0"}
        chart = self._home.write("clients/shop/Chart.yaml", to_yaml(about)).parent
        self._home.write("clients/shop/templates/all.yaml", _as_file(objects))
        return partial(self._run, self._helm, "install" if version == 1 else "upgrade", "shop", chart, "-n", namespace)

    def _run(self, *command: str | Path) -> None:
        subprocess.run(command, env=self._environment, stdout=subprocess.DEVNULL, check=True)


@contextmanager
def _flux(lab: Lab, programs: Programs, link: str, server: GitServer) -> Iterator[Deploy]:
    def deploy(namespace: str, objects: list[Object], version: int) -> Callable[[], object]:
        commit = repository.commit({f"{namespace}/all.yaml": _as_file(objects)})

        def work() -> None:
            flux.announce() if version > 1 else flux.deploy({namespace: f"./{namespace}"})
            flux.until_applied(commit, namespace)

        if version == 1:
            # The commit is fetched before the clock starts.
            flux.follow(repository.url)
            flux.announce()
            time.sleep(1)
        return work

    repository = server.repository()
    with Flux(lab, programs, server=link) as flux:
        yield deploy


class _Ours(FromGit):
    def __init__(self, lab: Lab, link: str, server: GitServer) -> None:
        super().__init__(lab, server)
        self._repository = server.repository()
        lab.call(
            "PATCH", "/clusters/sandbox", {"spec": {"server": link, "token": lab.sandbox.endpoint.credentials.token}}
        )

    def pushed(self, namespace: str, objects: list[Object], version: int) -> Callable[[], object]:
        return partial(self._save, _bundle(namespace, {"objects": objects}))

    def from_git(self, namespace: str, objects: list[Object], version: int) -> Callable[[], object]:
        self._repository.commit({f"{namespace}/all.yaml": _as_file(objects)})
        source = {"git": {"url": self._repository.url, "ref": "main", "path": namespace}, "interval": "24h"}
        if version > 1:
            return partial(self.announce, self._repository)
        return partial(self._save, _bundle(namespace, {"source": source}))

    def plans_and_deletion(self, race: _Race) -> Figures:
        lab, namespace = self._lab, race.new_namespace()

        def plan(version: int) -> None:
            objects = shop.objects(namespace, race.components, version)
            counts = lab.call("POST", "/clusters/sandbox/plan", _bundle(namespace, {"objects": objects}))["counts"]
            assert counts == {"create" if version == 1 else "change": len(objects)}, counts

        def delete() -> None:
            lab.call("DELETE", f"{BUNDLES.format('sandbox', namespace)}/shop")
            wait_for(
                lambda: not lab.rows(f"SELECT 1 FROM store_resource WHERE (namespace, name) = ('{namespace}', 'shop')")
            )

        yield "far: first plan s, ours", timed(partial(plan, 1))
        race.seconds(self.pushed, namespace, race.components, 1)
        lab.calm_down(*self.processes)
        yield "far: plan of the upgrade s, ours", timed(partial(plan, 2))
        yield "far: deletion s, ours", timed(delete)

    def _save(self, bundle: Object) -> None:
        self._lab.call("POST", "/clusters/sandbox/apply", bundle)


def _bundle(namespace: str, spec: Object) -> Object:
    kind = {"apiVersion": "controlplane.internal/v1", "kind": "Bundle"}
    return kind | {"metadata": {"namespace": namespace, "name": "shop"}, "spec": spec}


def far(scale: float, programs: Programs | None) -> Figures:
    """No contender runs before its turn or after it."""
    with Lab() as lab, GitServer() as server:
        link, race = network.delayed(lab.sandbox.endpoint.server, ROUND_TRIP), _Race(lab, scale)
        clients = _Clients(lab, link)
        yield from race.measure("kubectl", clients.kubectl)
        yield from race.measure("helm", clients.helm)
        if programs:
            with _flux(lab, programs, link, server) as flux:
                yield from race.measure("Flux", flux)
        ours = _Ours(lab, link, server)
        yield from race.measure("ours, pushed", ours.pushed)
        yield from race.measure("ours, from Git", ours.from_git)
        yield from ours.plans_and_deletion(race)
        race.close()
