"""What a push costs: its way to the cluster beside bare programs, and one repository that feeds many bundles."""

import hmac
import itertools
import os
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import orjson
import psutil
import requests

from benchmarks.git_server import Files, GitRepository, GitServer
from benchmarks.lab import PRODUCT, Lab, wait_for
from benchmarks.speed.contenders import Observer, Ours
from benchmarks.speed.measures import Figures, timed
from benchmarks.speed.workload import PER_NAMESPACE, children, place_of
from controlplane.clusters.references import ObjectType
from controlplane.documents.values import Object, dig
from controlplane.documents.writing import to_yaml
from controlplane.sources.programs.locating import PACKAGES
from controlplane.stack import tools
from controlplane.stack.git_http import WITHOUT_CONFIGURATION

BUNDLES = 200
PUSHES = 20
POLLS = 20
SECRET = "what-the-git-server-signs-with"


def _plain(number: int, version: int) -> Files:
    objects = children(*place_of(number), version)
    return {f"app-{number}/{one['kind']}.yaml": to_yaml(one) for one in objects}


def _kustomization(number: int, version: int) -> Files:
    files = _plain(number, 1)
    fields = {"resources": [Path(name).name for name in files], "images": [{"name": "app", "newTag": str(version)}]}
    return {**files, f"app-{number}/kustomization.yaml": to_yaml(fields)}


def _chart(number: int, version: int) -> Files:
    template = "---\n".join(map(to_yaml, children(*place_of(number)))).replace("app:1", "app:{{ .Values.tag }}")
    return {
        f"app-{number}/Chart.yaml": to_yaml({"apiVersion": "v2", "name": "app", "version": "1.0.0"}),
        f"app-{number}/values.yaml": f"tag: {version}\n",
        f"app-{number}/templates/all.yaml": template,
    }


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
        self._lab, self._server, self._product = lab, server, Ours(lab)
        self._count, self._pushes, self._polls = (max(2, round(one * scale)) for one in (BUNDLES, PUSHES, POLLS))
        for number in range(0, self._count + 3, PER_NAMESPACE):
            lab.create_namespace(place_of(number)[0])
        self.deployments = Observer(lab.cluster, ObjectType("apps/v1", "Deployment"))
        spec = {"url": server.origin, "webhookSecret": SECRET}
        lab.call("POST", "/repositories", {"metadata": {"name": "bench"}, "spec": spec})

    def _subscribe(self, repository: GitRepository, numbers: Iterable[int]) -> None:
        """With an interval so long that every poll is one that we asked for."""

        def bundle(namespace: str, name: str) -> Object:
            kind = {"apiVersion": "controlplane.internal/v1", "kind": "Bundle"}
            source = {"git": {"url": repository.url, "ref": "main", "path": name}, "interval": "24h"}
            return kind | {"metadata": {"namespace": namespace, "name": name}, "spec": {"source": source}}

        items = [bundle(*place_of(number)) for number in numbers]
        self._lab.call("POST", "/clusters/sandbox/apply", {"kind": "List", "items": items})

    def _announce(self, repository: GitRepository) -> None:
        body = orjson.dumps({"repository": {"clone_url": repository.url}})
        headers = {"X-Hub-Signature-256": f"sha256={hmac.digest(SECRET.encode(), body, 'sha256').hex()}"}
        requests.post(f"{self._lab.url}/repositories/bench/webhook", body, headers=headers).raise_for_status()

    def _until_shown(self, cause: Callable[[], object], numbers: range, version: int) -> float:
        def image(number: int) -> object:
            pod = dig(self.deployments.latest.get(place_of(number)), "spec", "template", "spec")
            return pod and pod["containers"][0]["image"]

        started = time.monotonic()
        cause()
        for number in numbers:
            self.deployments.until(lambda: image(number) == f"app:{version}")  # noqa: B023
        return time.monotonic() - started

    def _until_quiet(self) -> None:
        looking = "SELECT 1 FROM store_subscription WHERE lease IS NOT NULL OR due_at <= now() LIMIT 1"
        wait_for(lambda: not self._lab.rows(looking) and self._product.is_idle())

    def pushes(self) -> Figures:
        helm, kustomize = (tools.programs([PACKAGES[name]]) / name for name in ("helm", "kustomize"))
        forms: dict[str, tuple[Callable[[int, int], Files], list[str | Path]]] = {
            "plain files": (_plain, []),
            "a kustomization": (_kustomization, [kustomize, "build"]),
            "a chart": (_chart, [helm, "template"]),
        }
        for number, (form, (files, renderer)) in enumerate(forms.items(), self._count):
            repository, one = self._server.repository(), range(number, number + 1)
            repository.commit(files(number, 1))
            bare = partial(_fetch_and_render, repository, self._lab.stack.home.folder(form), renderer, f"app-{number}")
            bare()
            self._until_shown(partial(self._subscribe, repository, one), one, 1)
            self._lab.calm_down(*PRODUCT)
            for version in range(2, 2 + self._pushes):
                repository.commit(files(number, version))
                alone = timed(bare)
                ours = self._until_shown(partial(self._announce, repository), one, version)
                yield f"push of {form}, ms to the cluster", 1000 * ours
                yield f"push of {form}, ms for a bare fetch and render", 1000 * alone
                yield f"push of {form}, ms over the bare", 1000 * (ours - alone)
                self._until_quiet()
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
                self._until_quiet()
        seconds = time.monotonic() - started
        yield f"{name}, CPU ms", 1000 * (lab.cpu_seconds(*PRODUCT) - cpu - resting * seconds) / times
        yield f"{name}, starts of a renderer", len(renderers) / times
        yield from ((f"{name}, {what}", (now - counts[what]) / times) for what, now in self._counts().items())

    def many(self) -> Figures:
        repository, everyone, versions = self._server.repository(), range(self._count), itertools.count(1)

        def commit(name: str, touched: range, cause: Callable[[], object]) -> Figures:
            version, seconds = next(versions), list[float]()
            files = {path: text for number in touched for path, text in _kustomization(number, version).items()}
            repository.commit(files | {"README": str(version)})
            yield from self._costs(name, lambda: seconds.append(self._until_shown(cause, touched, version)))
            if touched:
                yield f"{name}, ms to the cluster", 1000 * seconds[0]

        announce, of = partial(self._announce, repository), f"of {self._count}"
        yield from commit(f"first sync {of}", everyone, partial(self._subscribe, repository, everyone))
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
