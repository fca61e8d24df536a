"""What a push costs: its way to the cluster beside bare programs, and one repository that feeds many bundles."""

import itertools
import os
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import psutil

from benchmarks.git_server import Files, GitRepository, GitServer
from benchmarks.lab import PRODUCT, Lab
from benchmarks.speed.gitops import Deployments, FromGit, chart, kustomization, plain
from benchmarks.speed.measures import Figures, timed
from benchmarks.speed.workload import PER_NAMESPACE, place_of
from controlplane.sources.programs.locating import PACKAGES
from controlplane.stack import tools
from controlplane.stack.git_http import WITHOUT_CONFIGURATION

BUNDLES = 200
PUSHES = 20
POLLS = 20


@contextmanager
def _renderers_under(pid: int) -> Iterator[set[int]]:
    """Each start of helm or kustomize. Either lives for many of these looks; the first sync shows that all are seen."""
    seen: set[int] = set()
    earlier, done = set(psutil.pids()), threading.Event()

    def look() -> None:
        while not done.wait(0.005):
            for candidate in set(psutil.pids()) - earlier - seen:
                with suppress(OSError):
                    _, name, _, parent = Path(f"/proc/{candidate}/stat").read_text().split()[:4]
                    if name in ("(helm)", "(kustomize)") and parent == str(pid):
                        seen.add(candidate)

    (thread := threading.Thread(target=look)).start()
    try:
        yield seen
    finally:
        done.set()
        thread.join()


class _Sources:
    def __init__(self, lab: Lab, server: GitServer, scale: float) -> None:
        self._lab, self._server, self._product = lab, server, FromGit(lab, server)
        self._count, self._pushes, self._polls = (max(2, round(one * scale)) for one in (BUNDLES, PUSHES, POLLS))
        for number in range(0, self._count + 3, PER_NAMESPACE):
            lab.create_namespace(place_of(number)[0])
        self.deployments = Deployments(lab)

    def pushes(self) -> Figures:
        helm, kustomize = (tools.programs([PACKAGES[name]]) / name for name in ("helm", "kustomize"))
        forms: dict[str, tuple[Callable[[int, int], Files], list[str | Path]]] = {
            "plain files": (plain, []),
            "a kustomization": (kustomization, [kustomize, "build"]),
            "a chart": (chart, [helm, "template"]),
        }
        for number, (form, (files, renderer)) in enumerate(forms.items(), self._count):
            repository, one = self._server.repository(), range(number, number + 1)
            repository.commit(files(number, 1))
            bare = partial(_fetch_and_render, repository, self._lab.stack.home.folder(form), renderer, f"app-{number}")
            bare()
            self.deployments.seconds_until_shown(partial(self._product.subscribe, repository, one), one, 1)
            self._lab.calm_down(*PRODUCT)
            for version in range(2, 2 + self._pushes):
                repository.commit(files(number, version))
                alone = timed(bare)
                ours = self.deployments.seconds_until_shown(partial(self._product.announce, repository), one, version)
                yield f"push of {form}, ms to the cluster", 1000 * ours
                yield f"push of {form}, ms for a bare fetch and render", 1000 * alone
                yield f"push of {form}, ms over the bare", 1000 * (ours - alone)
                self._product.until_quiet()
                time.sleep(0.3)

    def _counts(self) -> dict[str, float]:
        lab = self._lab
        tables = lab.rows("SELECT tablename FROM pg_tables WHERE tablename ~ '^store_'")
        return {
            "HTTP requests": len(self._server.requests),
            "ls-remotes": self._server.polls,
            "fetches": self._server.fetches,
            "rendered revisions": lab.number("SELECT count(*) FROM store_revision WHERE operation = 'render'"),
            "new rows": sum(lab.number(f"SELECT count(*) FROM {table}") for (table,) in tables),
            "passes": lab.number("SELECT sum(passes) FROM store_work"),
            "applies": lab.applies_so_far(),
        }

    def _costs(self, name: str, work: Callable[[], object], times: int = 1) -> Figures:
        """CPU is that of our processes, their programs and their database, less what they use when left alone."""
        lab = self._lab
        lab.calm_down(*PRODUCT)
        counts, cpu = self._counts(), lab.cpu_seconds(*PRODUCT)
        rest = timed(lambda: time.sleep(5))
        resting = (lab.cpu_seconds(*PRODUCT) - cpu) / rest
        cpu, started = lab.cpu_seconds(*PRODUCT), time.monotonic()
        with _renderers_under(lab.pid("worker")) as renderers:
            for _ in range(times):
                work()
                self._product.until_quiet()
        seconds = time.monotonic() - started
        yield f"{name}, CPU ms", 1000 * (lab.cpu_seconds(*PRODUCT) - cpu - resting * seconds) / times
        yield f"{name}, starts of a renderer", len(renderers) / times
        yield from ((f"{name}, {what}", (now - counts[what]) / times) for what, now in self._counts().items())

    def many(self) -> Figures:
        repository, everyone, versions = self._server.repository(), range(self._count), itertools.count(1)

        def commit(name: str, touched: range, cause: Callable[[], object]) -> Figures:
            version, seconds = next(versions), list[float]()
            files = {path: text for number in touched for path, text in kustomization(number, version).items()}
            repository.commit(files | {"README": str(version)})
            yield from self._costs(
                name, lambda: seconds.append(self.deployments.seconds_until_shown(cause, touched, version))
            )
            if touched:
                yield f"{name}, ms to the cluster", 1000 * seconds[0]

        announce, of = partial(self._product.announce, repository), f"of {self._count}"
        yield from commit(f"first sync {of}", everyone, partial(self._product.subscribe, repository, everyone))
        yield from commit(f"commit to none {of}", everyone[:0], announce)
        yield from commit(f"commit to one {of}", everyone[-1:], announce)
        yield from commit(f"commit to all {of}", everyone, announce)
        lapse = f"UPDATE store_subscription SET due_at = now() WHERE '{repository.url}' = ANY(urls)"
        yield from self._costs(f"idle poll {of}", partial(self._lab.rows, lapse), self._polls)


def _fetch_and_render(repository: GitRepository, folder: Path, renderer: list[str | Path], path: str) -> None:
    run = partial(subprocess.run, cwd=folder, env=os.environ | WITHOUT_CONFIGURATION, check=True, capture_output=True)
    if not (folder / ".git").exists():
        run(["git", "init"])
    run(["git", "fetch", "--depth=1", "--no-tags", repository.url, "main"])
    run(["git", "checkout", "FETCH_HEAD"])
    if renderer:
        run([*renderer, path])


def sources(scale: float = 1) -> Figures:
    with Lab() as lab, GitServer() as server:
        bench = _Sources(lab, server, scale)
        for measure in (bench.pushes, bench.many):
            yield from ((f"sources: {name}", value) for name, value in measure())
        bench.deployments.stop.set()
