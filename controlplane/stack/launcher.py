"""Puts a stack together: the servers first, then our own processes."""

import http.client
import os
import re
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from controlplane.clusters.endpoint import Credentials, Endpoint
from controlplane.clusters.kubeconfig import KubeconfigError, kubeconfig_for, read_kubeconfig
from controlplane.documents.writing import to_yaml
from controlplane.stack import certificates, demo, sandbox, storage, tools
from controlplane.stack.errors import StackError
from controlplane.stack.home import LOOPBACK, Home, is_free
from controlplane.stack.supervisor import Service, Supervisor


class Stack:
    """`DATABASE_URL` and `REDIS_URL` in the environment, and `kubeconfig`, each replace an embedded part."""

    def __init__(
        self,
        directory: Path,
        environment: Mapping[str, str],
        kubeconfig: Path | None = None,
        port: int = 8000,
        clusters: int | None = None,
    ) -> None:
        self.home = Home(directory)
        self.home.acquire()
        self.supervisor = Supervisor(self.home)
        self.port = port
        self._serving = certificates.issue(self.home, "web")
        self._environment = {name: value for name, value in environment.items() if value}
        numbers = () if kubeconfig else sandbox.numbers_in(self.home, clusters)
        self.sandboxes = [sandbox.Sandbox(self.home, number) for number in numbers]
        self.sandbox = next(iter(self.sandboxes), None)
        if self.sandbox:
            self.cluster_name, self._kubeconfig = sandbox.NAME, self.sandbox.kubeconfig
        elif kubeconfig:
            if kubeconfig.resolve() == (self.home.path / "kubeconfig").resolve():
                raise StackError(f"{kubeconfig} is the file that `up` writes. Give it a copy.")
            self.cluster_name, self._kubeconfig = _cluster_name(kubeconfig), kubeconfig.absolute()

        defaults = {
            "DATABASE_URL": storage.postgres_url(self.home),
            "REDIS_URL": storage.redis_url(self.home),
            "CONTROLPLANE_URL": f"https://{LOOPBACK}:{port + 1}",
            "CONTROLPLANE_CA_FILE": str(self._serving.authority),
            "CONTROLPLANE_SECRET_KEY": self.home.secret("django"),
            "CONTROLPLANE_ENCRYPTION_KEYS": self.home.secret("encryption"),
            "CONTROLPLANE_CACHE_DIR": str(self.home.path / "cache"),
            "CONTROLPLANE_PROGRAMS_DIR": str(tools.cache_directory().absolute()),
            # Only where the kernel offers no confinement, as on macOS. A stack serves its own machine alone.
            "CONTROLPLANE_ALLOW_UNCONFINED": "true",
        }
        self.settings = {name: self._environment.get(name, value) for name, value in defaults.items()}

    def start_servers(self) -> None:
        servers = []
        if "DATABASE_URL" not in self._environment:
            servers.append(storage.postgres_service(self.home, self.supervisor))
        if "REDIS_URL" not in self._environment:
            servers.append(storage.redis_service(self.home))
        sandbox.start(self.supervisor, self.sandboxes, *servers)
        if self.sandbox:
            self._link_kubectl(self.sandbox.programs)
        self.home.publish_settings(self.settings)

    def restore(self, backup: Path) -> None:
        """The folder keeps the keys that opened the backup, so that later starts need not be given them."""
        try:
            self.supervisor.run(self.command("restore", str(backup.absolute())))
        except StackError as error:
            raise StackError(
                f"{error}\n--restore needs the backup's keys in CONTROLPLANE_ENCRYPTION_KEYS or secrets/encryption, "
                f"and no data: give another --dir, or move {self.home.path / 'postgres'} away."
            ) from None
        keys = f"{self.settings['CONTROLPLANE_ENCRYPTION_KEYS']},{self.home.secret('encryption')}".split(",")
        self.home.write("secrets/encryption", ",".join(dict.fromkeys(keys)))

    def start_product(self, with_demo: bool = False) -> None:
        """The HTTP process comes last, so that /readyz answers only once everything is in place."""
        bootstrap = [self.cluster_name, f"--kubeconfig={self._kubeconfig}", f"--dir={self.home.path}"]
        bootstrap += ["--sandbox"] if self.sandbox else []
        bootstrap += ["--demo"] if with_demo else []
        git_port = self.home.port("demo-git")
        self.supervisor.run(self.command("bootstrap", *bootstrap, f"--git-port={git_port}"))
        self._write_kubeconfig()
        if demo.repository_in(self.home).exists():
            # Before the worker, whose first poll would fail.
            git = self.command("serve_demo", f"--dir={self.home.path}", f"--port={git_port}")
            self.supervisor.start(replace(git, name="demo-git", is_ready=lambda: not is_free(git_port)))
        processes = [self.command(name) for name in ("worker", "watch", "beat")]
        if self.sandbox:
            processes.append(self.command("simulator", f"--dir={self.home.path}"))
        tls = [f"--certificate={self._serving.certificate}", f"--key={self._serving.key}"]
        secure = self.command("web", f"--bind={LOOPBACK}:{self.port + 1}", *tls)
        self.supervisor.start(
            *processes, replace(secure, name="web-https", is_ready=lambda: not is_free(self.port + 1))
        )
        self.supervisor.start(self.command("web", f"--bind={LOOPBACK}:{self.port}", ready_port=self.port))

    def _write_kubeconfig(self) -> None:
        authority, credentials = self._serving.authority.read_text(), Credentials(self.home.read("token").strip())
        paths = {"controlplane": f"clusters/{self.cluster_name}", "controlplane-fleet": "fleet"}
        paths |= {f"controlplane-{one.name}": f"clusters/{one.name}" for one in self.sandboxes[1:]}
        contexts = {one.name: one.endpoint for one in self.sandboxes}
        for name, path in paths.items():
            contexts[name] = Endpoint(f"https://{LOOPBACK}:{self.port + 1}/{path}", authority, credentials=credentials)
        self.home.write("kubeconfig", to_yaml(kubeconfig_for(contexts)))

    def stop(self) -> None:
        self.supervisor.stop()

    def command(self, name: str, *arguments: str, ready_port: int | None = None) -> Service:
        return Service(
            name,
            [sys.executable, "-P", "-m", "controlplane", name, *arguments],
            lambda: ready_port is None or _answers_ready(ready_port),
            {**self._environment, **self.settings, "PYTHONUNBUFFERED": "1"},
        )

    def _link_kubectl(self, programs: Path) -> None:
        link = self.home.folder("bin") / "kubectl"
        link.unlink(missing_ok=True)
        link.symlink_to(programs / "kubectl")


def require_free_ports(first: int) -> None:
    if not 0 < first < 65535:
        raise StackError(f"--port must be between 1 and 65534, not {first}.")
    for port, use in ((first, ""), (first + 1, ", for HTTPS,")):
        if not is_free(port):
            cause = "needs root or is already in use" if port < 1024 and os.geteuid() else "is already in use"
            raise StackError(f"Port {port}{use} {cause}. Stop what listens there, or choose another with --port.")


def _cluster_name(kubeconfig: Path) -> str:
    """After the context, so that what was saved for the sandbox never lands in a real cluster."""
    try:
        context, _ = read_kubeconfig(kubeconfig)
    except KubeconfigError as error:
        raise StackError(error) from None
    return re.sub(r"[^a-z0-9]+", "-", context.lower())[-63:].strip("-") or "cluster"


def _answers_ready(port: int) -> bool:
    connection = http.client.HTTPConnection(LOOPBACK, port, timeout=5)
    try:
        connection.request("GET", "/readyz")
        return connection.getresponse().status == 200
    except (OSError, http.client.HTTPException):
        return False
    finally:
        connection.close()
