"""Fresh real servers, the product on them, and ways to look at both from outside."""

import os
import re
import shutil
import signal
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, TypeVar

import orjson
import psutil
import psycopg
import requests
import urllib3

from controlplane.clusters.client import ClusterClient
from controlplane.clusters.tls import tls_context
from controlplane.documents.values import Object
from controlplane.stack.home import free_port
from controlplane.stack.launcher import Stack
from controlplane.stack.sandbox import Sandbox

T = TypeVar("T")
PRODUCT = ("web", "web-https", "worker", "watch", "beat", "postgres", "redis")


def wait_for(check: Callable[[], T], seconds: float = 900, every: float = 0.05) -> T:
    deadline = time.monotonic() + seconds
    while not (result := check()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"nothing came of {check} in {seconds} s")
        time.sleep(every)
    return result


def on_four_threads(work: Callable[[T], object], items: Iterable[T]) -> None:
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, items))


def _megabytes(pid: int, measure: str) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().partition(f"{measure}:")[2].split()[0]) / 1024


class Lab:
    def __init__(self, settings: Mapping[str, str] | None = None, clusters: int = 1) -> None:
        ours = ("CONTROLPLANE_", "DATABASE_URL", "REDIS_URL")
        environment = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
        folder = Path(tempfile.mkdtemp(prefix="controlplane-lab-"))
        self.stack = Stack(folder, environment | dict(settings or {}), port=free_port(), clusters=clusters)
        assert self.stack.sandbox
        self.sandbox = self.stack.sandbox
        self.cluster = ClusterClient(self.sandbox.endpoint)
        self.url = f"http://127.0.0.1:{self.stack.port}"
        self.session = requests.Session()
        self._database: psycopg.Connection[Any] | None = None
        self._pool = urllib3.PoolManager(maxsize=8, ssl_context=tls_context(self.sandbox.endpoint))

    def __enter__(self) -> Self:
        self.stack.start_servers()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stack.stop()
        shutil.rmtree(self.stack.home.path)

    def start_product(self) -> None:
        self.stack.start_product()
        self.session.headers["Authorization"] = f"Bearer {self.stack.home.read('token')}"
        wait_for(lambda: self.number("SELECT count(*) FROM engine_heartbeat WHERE role = 'sweep'"))

    def sign_in(self) -> None:
        """For the dashboard."""
        self.session.get(login := f"{self.url}/admin/login/")
        form = {"username": "admin", "password": self.stack.home.read("password")}
        self.session.post(login, form | {"csrfmiddlewaretoken": self.session.cookies["controlplane_csrf"]})

    def call(self, method: str, path: str, body: object = None) -> Object:
        response = self.session.request(method, self.url + path, data=orjson.dumps(body), timeout=600)
        response.raise_for_status()
        answer: Object = orjson.loads(response.content)
        return answer

    def kubernetes(self, method: str, path: str, body: object = None, content_type: str = "application/json") -> bytes:
        """A bare request, with nothing of ours in it."""
        endpoint = self.sandbox.endpoint
        return self._bare(method, endpoint.server + path, f"Bearer {endpoint.credentials.token}", body, content_type)

    def send(self, method: str, path: str, body: object) -> bytes:
        """As `call`, but through the client that the peers' requests take, which costs less."""
        return self._bare(method, self.url + path, str(self.session.headers["Authorization"]), body, "application/json")

    def _bare(self, method: str, url: str, authorization: str, body: object, content_type: str) -> bytes:
        headers = {"Authorization": authorization, "Content-Type": content_type}
        data = None if body is None else orjson.dumps(body)
        response = self._pool.request(method, url, body=data, headers=headers)
        if response.status >= 300:
            raise RuntimeError(response.data.decode())
        return response.data

    def create_namespace(
        self, name: str, labels: Mapping[str, str] | None = None, sandbox: Sandbox | None = None
    ) -> None:
        client = ClusterClient(sandbox.endpoint) if sandbox else self.cluster
        client.transport.request("POST", "/api/v1/namespaces", body={"metadata": {"name": name, "labels": labels}})

    def rows(self, statement: str) -> list[Any]:
        if self._database is None or self._database.closed:
            self._database = psycopg.connect(self.stack.settings["DATABASE_URL"], autocommit=True)
        cursor = self._database.execute(statement.encode())
        return cursor.fetchall() if cursor.description else []

    def number(self, statement: str) -> int:
        return int(self.rows(statement)[0][0] or 0)

    def applies_so_far(self) -> int:
        """By the API server's own count. Its controllers never use apply on these kinds."""
        lines = re.findall(r"^apiserver_request_total{(.*)} (\S+)$", self.kubernetes("GET", "/metrics").decode(), re.M)
        return sum(
            int(float(count)) for labels, count in lines if 'verb="APPLY"' in labels and "flowcontrol" not in labels
        )

    def pid(self, name: str) -> int:
        return int(self.stack.home.read(f"run/{name}.pid"))

    def signal(self, name: str, number: signal.Signals) -> None:
        with suppress(ProcessLookupError):
            os.kill(self.pid(name), number)

    def cpu_seconds(self, *names: str) -> float:
        total = 0.0
        for parent in (psutil.Process(self.pid(name)) for name in names):
            for process in (parent, *parent.children(recursive=True)):
                with suppress(psutil.NoSuchProcess):
                    total += sum(process.cpu_times()[:4])
        return total

    def megabytes(self, *names: str, measure: str = "VmRSS") -> float:
        """Resident now, or with VmHWM at its peak."""
        return sum(_megabytes(self.pid(name), measure) for name in names)

    def peak_megabytes_of_child(self, name: str) -> float:
        """The highest among a server's worker processes."""
        return max(_megabytes(child.pid, "VmHWM") for child in psutil.Process(self.pid(name)).children())

    def database_bytes(self) -> int:
        """On disk, with indexes and without dead rows."""
        tables = self.rows("SELECT relid::regclass::text FROM pg_stat_user_tables")
        self.rows(f"VACUUM FULL {', '.join(table for (table,) in tables)}")
        return self.number("SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables")

    def calm_down(self, *names: str) -> None:
        """Until the servers, and these processes, have next to nothing to do."""
        watched = ("kube-apiserver", "kube-controller-manager", *names)

        def is_calm() -> bool:
            before = self.cpu_seconds(*watched)
            time.sleep(1)
            return self.cpu_seconds(*watched) - before < 0.2

        wait_for(is_calm)
