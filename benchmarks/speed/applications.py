"""Many applications from one Git repository: ourselves beside Flux and a plain client, at work and idle."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

from benchmarks.git_server import Files, GitRepository, GitServer
from benchmarks.lab import Lab, on_four_threads
from benchmarks.speed import gitops
from benchmarks.speed.flux import Flux, Programs
from benchmarks.speed.measures import Figures
from benchmarks.speed.workload import APPLY, PER_NAMESPACE, children, path_of, place_of

APPLICATIONS = 200
# Our default for a source. Here it is also that of our resyncs, and of Flux's GitRepository and Kustomizations.
IDLE_SECONDS = 60
SETTLING_SECONDS = 5
WARM_UP = 30
Form = Callable[[int, int], Files]


@dataclass(frozen=True)
class _Contender:
    name: str
    processes: tuple[str, ...]
    sync: Callable[[], object]
    hear_of_push: Callable[[], object]


def _plain_client(lab: Lab, numbers: range) -> _Contender:
    """It has the manifests in hand, and after the push it applies only those that changed."""

    def apply(version: int, number: int) -> None:
        earlier = children(*place_of(number), version - 1) if version > 1 else []
        for child in children(*place_of(number), version):
            if child not in earlier:
                lab.kubernetes("PATCH", f"{path_of(child)}?fieldManager=plain&force=true", child, APPLY)

    sync, update = (partial(on_four_threads, partial(apply, version), numbers) for version in (1, 2))
    return _Contender("plain client", (), sync, update)


@contextmanager
def _flux(flux: Flux, repository: GitRepository, numbers: range, interval: str = "24h") -> Iterator[_Contender]:
    def sync() -> None:
        flux.follow(repository.url, interval)
        flux.deploy({f"app-{number}": f"./app-{number}" for number in numbers}, interval)

    with flux:
        yield _Contender(flux.name, flux.processes, sync, flux.announce)


def _ours(product: gitops.FromGit, name: str, repository: GitRepository, numbers: range, interval: str) -> _Contender:
    sync = partial(product.subscribe, repository, numbers, interval)
    return _Contender(name, product.processes, sync, partial(product.announce, repository))


class _Turns:
    """Each contender gets a namespace and a repository of its own, in the same cluster."""

    def __init__(self, lab: Lab, server: GitServer, scale: float) -> None:
        self._lab, self._server, self._count = lab, server, min(max(2, round(APPLICATIONS * scale)), PER_NAMESPACE)
        self._first = 0
        self.deployments = gitops.Deployments(lab)

    def next(self, form: Form = gitops.kustomization) -> tuple[GitRepository, range]:
        self._first += PER_NAMESPACE
        self._form, self._numbers = form, range(self._first, self._first + self._count)
        self._repository = self._server.repository()
        self._lab.create_namespace(place_of(self._first)[0])
        self._commit(1)
        return self._repository, self._numbers

    def _commit(self, version: int) -> None:
        self._repository.commit(
            {path: text for one in self._numbers for path, text in self._form(one, version).items()}
        )

    def sync(self, contender: _Contender) -> None:
        self.deployments.seconds_until_shown(contender.sync, self._numbers, 1)

    def measure(self, contender: _Contender) -> Figures:
        """CPU counts until all is calm, so it includes the statuses that follow."""
        lab = self._lab
        lab.calm_down(*contender.processes)
        for version, name, cause in ((1, "first sync", contender.sync), (2, "commit to all", contender.hear_of_push)):
            if version > 1:
                self._commit(version)
            cpu, seconds = lab.cpu_seconds(*contender.processes), self.deployments.seconds_until_shown
            yield f"applications: {name} s, {contender.name}", seconds(cause, self._numbers, version)
            lab.calm_down(*contender.processes)
            if contender.processes:
                yield f"applications: {name} CPU s, {contender.name}", lab.cpu_seconds(*contender.processes) - cpu


def applications(scale: float, programs: Programs | None) -> Figures:
    """Kustomizations. No contender runs before its turn or after it."""
    with Lab() as lab, GitServer() as server:
        turns = _Turns(lab, server, scale)
        # Or the first contender would pay for the API server's first use of each kind.
        _plain_client(lab, turns.next()[1][:WARM_UP]).sync()
        yield from turns.measure(_plain_client(lab, turns.next()[1]))
        for is_raised in (False, True):
            if programs:
                with _flux(Flux(lab, programs, is_raised=is_raised), *turns.next()) as flux:
                    yield from turns.measure(flux)
        yield from turns.measure(_ours(gitops.FromGit(lab, server), "ours", *turns.next(), "24h"))
        turns.deployments.stop.set()


def forms(scale: float = 1) -> Figures:
    """The same applications as plain folders and as charts."""
    with Lab() as lab, GitServer() as server:
        turns, product = _Turns(lab, server, scale), gitops.FromGit(lab, server)
        for name, form in (("plain files", gitops.plain), ("charts", gitops.chart)):
            yield from turns.measure(_ours(product, f"ours from {name}", *turns.next(form), "24h"))
        turns.deployments.stop.set()


def _requests_so_far(lab: Lab) -> float:
    metrics = lab.kubernetes("GET", "/metrics").decode()
    return sum(map(float, re.findall(r"^apiserver_request_total{.*} (\S+)$", metrics, re.M)))


def idle(scale: float, programs: Programs | None) -> Figures:
    """Each in its own cluster, through the same interval. The plain client's shows what a cluster asks itself."""
    seconds = max(10, round(IDLE_SECONDS * scale))
    with ExitStack() as running:
        server, contenders = running.enter_context(GitServer()), dict[Lab, _Contender]()
        for name in ("plain", "ours", *(["flux"] if programs else [])):
            lab = running.enter_context(Lab({"CONTROLPLANE_RESYNC_SECONDS": str(seconds)}))
            turns = _Turns(lab, server, scale)
            repository, numbers = turns.next()
            if name == "plain":
                contenders[lab] = _plain_client(lab, numbers)
            elif programs and name == "flux":
                contenders[lab] = running.enter_context(_flux(Flux(lab, programs), repository, numbers, f"{seconds}s"))
            else:
                contenders[lab] = _ours(gitops.FromGit(lab, server), name, repository, numbers, f"{seconds}s")
            turns.sync(contenders[lab])
            turns.deployments.stop.set()
            # Not until it is calm, which one that needs most of its interval may never be.
            time.sleep(SETTLING_SECONDS)

        def counts() -> list[tuple[float, float]]:
            return [(_requests_so_far(lab), lab.cpu_seconds(*one.processes)) for lab, one in contenders.items()]

        before = counts()
        time.sleep(seconds)
        (own, _), *used = [(now[0] - then[0], now[1] - then[1]) for then, now in zip(before, counts(), strict=True)]
        yield f"idle for {seconds} s: the cluster's own requests", own
        for contender, (requests, cpu) in zip(list(contenders.values())[1:], used, strict=True):
            yield f"idle for {seconds} s: further cluster requests, {contender.name}", requests - own
            yield f"idle for {seconds} s: CPU s, {contender.name}", cpu
