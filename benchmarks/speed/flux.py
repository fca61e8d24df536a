"""Flux's source and kustomize controllers, run beside a lab's cluster with every address on loopback."""

import argparse
import signal
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

from benchmarks.lab import Lab, on_four_threads, wait_for
from benchmarks.speed.contenders import Observer
from benchmarks.speed.workload import APPLY
from controlplane.clusters.kubeconfig import kubeconfig_for
from controlplane.clusters.references import ObjectType
from controlplane.documents.reading import read_documents
from controlplane.documents.values import Object, dig
from controlplane.documents.writing import to_yaml
from controlplane.stack.home import LOOPBACK
from controlplane.stack.supervisor import Service

NAMESPACE = "flux-system"
REPOSITORY = ObjectType("source.toolkit.fluxcd.io/v1", "GitRepository")
KUSTOMIZATION = ObjectType("kustomize.toolkit.fluxcd.io/v1", "Kustomization")
# In place of 4 reconciles, and 4 requests in each.
RAISED = ("--concurrent=20", "--concurrent-ssa=20")
# Each reconcile unpacks the whole repository, so the raised one also gets its temporary files in memory.
IN_MEMORY = "/dev/shm"
_COLLECTIONS = {REPOSITORY: "gitrepositories", KUSTOMIZATION: "kustomizations"}


@dataclass(frozen=True)
class Programs:
    source_controller: Path
    kustomize_controller: Path
    # Files, or folders of them.
    crds: list[Path]

    @staticmethod
    def add_options(parser: argparse.ArgumentParser) -> None:
        group = parser.add_argument_group("Flux", "Give all three, or Flux is left out.")
        group.add_argument("--flux-source-controller", type=_existing, metavar="PROGRAM")
        group.add_argument("--flux-kustomize-controller", type=_existing, metavar="PROGRAM")
        group.add_argument("--flux-crds", type=_existing, action="append", metavar="PATH", help="may be repeated")

    @classmethod
    def of(cls, parser: argparse.ArgumentParser, options: argparse.Namespace) -> Self | None:
        given = options.flux_source_controller, options.flux_kustomize_controller, options.flux_crds
        if any(given) and not all(given):
            parser.error("Flux needs --flux-source-controller, --flux-kustomize-controller and --flux-crds")
        return cls(*given) if all(given) else None

    def definitions(self) -> list[Object]:
        files = [file for path in self.crds for file in (sorted(path.glob("*.yaml")) if path.is_dir() else [path])]
        return [document.content for file in files for document in read_documents(file.read_bytes())]


def _existing(text: str) -> Path:
    if not (path := Path(text).absolute()).exists():
        raise argparse.ArgumentTypeError(f"{text} does not exist")
    return path


class Flux:
    """It runs within `with`. Each has a namespace of its own, so that several can take turns on one cluster."""

    processes: tuple[str, ...] = ("source-controller", "kustomize-controller")

    def __init__(self, lab: Lab, programs: Programs, *, server: str = "", is_raised: bool = False) -> None:
        """`server` is another way to the lab's cluster, such as a delaying link. Only the controllers take it."""
        self._lab, self._programs, self._server, self._is_raised = lab, programs, server, is_raised
        self.name = "Flux, raised concurrency" if is_raised else "Flux"
        self._namespace = f"{NAMESPACE}-{time.monotonic_ns()}"

    def __enter__(self) -> Self:
        lab = self._lab
        lab.create_namespace(self._namespace)
        on_four_threads(self._define, self._programs.definitions())
        self._kustomizations = Observer(lab.cluster, KUSTOMIZATION)
        self._temporary = tempfile.TemporaryDirectory(dir=IN_MEMORY if self._is_raised else lab.stack.home.path)
        storage = self._address("storage")
        folder = lab.stack.home.folder(self._namespace)
        serving = [f"--storage-addr={storage}", f"--storage-adv-addr={storage}", f"--storage-path={folder}"]
        lab.stack.supervisor.start(
            self._service("source-controller", self._programs.source_controller, *serving),
            self._service(
                "kustomize-controller", self._programs.kustomize_controller, *(RAISED if self._is_raised else ())
            ),
        )
        return self

    def __exit__(self, *exception: object) -> None:
        """What it applied stays."""
        self._kustomizations.stop.set()
        for name in self.processes:
            self._lab.stack.supervisor.stop_one(name)
        self._temporary.cleanup()

    def follow(self, url: str, interval: str = "24h") -> None:
        """The branch main of its one repository. Returns once that is fetched."""
        self._apply(REPOSITORY, "bench", {"spec": {"url": url, "ref": {"branch": "main"}, "interval": interval}})
        wait_for(lambda: b'"artifact":' in self._lab.kubernetes("GET", self._path(REPOSITORY, "bench")), 60, 0.02)

    def deploy(self, paths: Mapping[str, str], interval: str = "24h") -> None:
        """A Kustomization by each name, for that folder of the repository."""
        spec = {"sourceRef": {"kind": REPOSITORY.kind, "name": "bench"}, "interval": interval, "prune": True}
        on_four_threads(lambda name: self._apply(KUSTOMIZATION, name, {"spec": spec | {"path": paths[name]}}), paths)

    def announce(self) -> None:
        """What Flux's webhook receiver does on a push."""
        patch = {"metadata": {"annotations": {"reconcile.fluxcd.io/requestedAt": str(time.time())}}}
        self._lab.kubernetes("PATCH", self._path(REPOSITORY, "bench"), patch, "application/merge-patch+json")

    def until_applied(self, commit: str, *names: str) -> None:
        """Until the status of each of those Kustomizations says so."""

        def is_applied(name: str) -> bool:
            latest = self._kustomizations.latest.get((self._namespace, name))
            return str(dig(latest, "status", "lastAppliedRevision")).endswith(commit)

        for name in names:
            self._kustomizations.until(partial(is_applied, name))

    def _define(self, definition: Object) -> None:
        path = f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{definition['metadata']['name']}"
        self._lab.kubernetes("PATCH", f"{path}?fieldManager=bench", definition, APPLY)
        wait_for(lambda: b'"type":"Established","status":"True"' in self._lab.kubernetes("GET", path), 60)

    def _address(self, purpose: str) -> str:
        return f"{LOOPBACK}:{self._lab.stack.home.port(f'flux-{purpose}')}"

    def _service(self, name: str, program: Path, *flags: str) -> Service:
        home, endpoint = self._lab.stack.home, self._lab.sandbox.endpoint
        kubeconfig = kubeconfig_for({"lab": replace(endpoint, server=self._server or endpoint.server)})
        environment = {
            "KUBECONFIG": str(home.write("secrets/flux.kubeconfig", to_yaml(kubeconfig))),
            "RUNTIME_NAMESPACE": self._namespace,
            "HOME": str(home.folder("flux")),
            "TMPDIR": self._temporary.name,
        }
        addresses = [f"--{purpose}-addr={self._address(f'{name}-{purpose}')}" for purpose in ("metrics", "health")]
        # With no address for events, they go to the cluster alone.
        command = [str(program), *addresses, "--events-addr=", "--watch-all-namespaces=false", *flags]
        earlier = len(home.read(f"logs/{name}.log"))
        return Service(
            name,
            command,
            is_ready=lambda: "Starting workers" in home.read(f"logs/{name}.log")[earlier:],
            environment=environment,
            stop_signal=signal.SIGKILL,
        )

    def _path(self, object_type: ObjectType, name: str) -> str:
        return f"/apis/{object_type.api_version}/namespaces/{self._namespace}/{_COLLECTIONS[object_type]}/{name}"

    def _apply(self, object_type: ObjectType, name: str, fields: Object) -> None:
        body = {"apiVersion": object_type.api_version, "kind": object_type.kind, "metadata": {"name": name}, **fields}
        self._lab.kubernetes("PATCH", f"{self._path(object_type, name)}?fieldManager=bench", body, APPLY)
