"""The product as its user runs it: `controlplane up`, HTTP and kubectl."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psycopg
import requests

from controlplane.stack.home import free_port
from reconcilers.testing import eventually

_SET_BY_THE_TESTS = (
    "DJANGO_SETTINGS_MODULE",
    "DATABASE_URL",
    "REDIS_URL",
    "CONTROLPLANE_SECRET_KEY",
    "CONTROLPLANE_ENCRYPTION_KEYS",
    "CONTROLPLANE_URL",
    "CONTROLPLANE_CA_FILE",
    "CONTROLPLANE_CACHE_DIR",
    "CONTROLPLANE_PROGRAMS_DIR",
    "CONTROLPLANE_ALLOW_UNCONFINED",
)
# CI points these tests at an installed wheel.
COMMAND = [os.environ.get("CONTROLPLANE_TEST_PYTHON", sys.executable), "-P", "-m", "controlplane"]


def clean_environment(**variables):
    return {name: value for name, value in os.environ.items() if name not in _SET_BY_THE_TESTS} | variables


def run_command(*arguments, **variables):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, env=clean_environment(**variables), capture_output=True, text=True, timeout=120)


def polled(check, seconds=60):
    """`eventually`, for checks that cost a request or a process, and would keep a core busy."""
    return eventually(lambda: check() or time.sleep(0.25), seconds)


def answers(url):
    try:
        return requests.get(f"{url}/readyz", timeout=30).ok
    except requests.ConnectionError:
        return False


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@contextmanager
def _stopped(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


class RunningStack:
    def __init__(self, directory, *options, **variables):
        self.directory, self.port = directory, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.secure_url = f"https://127.0.0.1:{self.port + 1}"
        self.options, self.variables = options, variables
        self.output = directory.with_suffix(".out")

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.stop()

    def start(self):
        command = [*COMMAND, "up", "--dir", self.directory, "--port", str(self.port), *self.options]
        with self.output.open("w") as output:
            environment = clean_environment(**self.variables)
            self.process = subprocess.Popen(command, env=environment, stdout=output, stderr=output)
        eventually(lambda: "Ctrl-C" in self.output.read_text() or self.process.poll() is not None, 280)
        assert self.process.poll() is None, self.output.read_text()

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(60)

    def pids(self):
        return {path.stem: int(path.read_text()) for path in (self.directory / "run").glob("*.pid")}

    def kill(self, name, how=signal.SIGKILL):
        """Returns once the launcher has started another."""
        before = self.pids()[name]
        os.kill(before, how)
        eventually(lambda: self.pids()[name] != before)

    def frozen(self, name):
        return _stopped(self.pids()[name])

    @contextmanager
    def without(self, name):
        """Kills the process, and holds the launcher back from starting another."""
        with _stopped(self.process.pid):
            os.kill(pid := self.pids()[name], signal.SIGKILL)
            eventually(lambda: not is_running(pid))
            yield

    @property
    def token(self):
        return (self.directory / "token").read_text()

    @property
    def settings(self):
        return json.loads((self.directory / "run/settings.json").read_text())

    def query(self, statement):
        with psycopg.connect(self.settings["DATABASE_URL"]) as database:
            return database.execute(statement).fetchone()[0]

    def signed_in(self, password=None):
        session, login = requests.Session(), f"{self.url}/admin/login/"
        session.get(login)
        form = {"username": "admin", "password": password or (self.directory / "password").read_text()}
        session.post(login, form | {"csrfmiddlewaretoken": session.cookies["controlplane_csrf"]})
        return session

    def request(self, method, path, **options):
        headers = {"Authorization": f"Bearer {self.token}"} | options.pop("headers", {})
        return requests.request(method, self.url + path, headers=headers, timeout=60, **options)

    def call(self, method, path, **options):
        response = self.request(method, path, **options)
        assert response.ok, response.text
        return response.json()

    def answers(self):
        return answers(self.url)

    def await_ready(self, path):
        def ready():
            resource = self.request("GET", path).json()
            status = resource["status"]
            is_current = (
                resource["kind"] != "Status" and status["observedGeneration"] == resource["metadata"]["generation"]
            )
            return resource if is_current and status["conditions"][0]["status"] == "True" else None

        return polled(ready, 90)

    def kubectl_command(self, *arguments):
        folder = self.directory
        return [
            folder / "bin/kubectl",
            f"--kubeconfig={folder}/kubeconfig",
            f"--cache-dir={folder}/kubectl",
            *arguments,
        ]

    def kubectl(self, *arguments, check=True, text=None, **variables):
        command, environment = self.kubectl_command(*arguments), os.environ | variables
        result = subprocess.run(command, input=text, env=environment, capture_output=True, text=True, timeout=120)
        assert not (check and result.returncode), result.stderr
        return result

    def live(self, kind, name, *options):
        found = self.kubectl("get", kind, name, *options, "-ojson", "--ignore-not-found").stdout
        return json.loads(found) if found else None
