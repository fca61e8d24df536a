"""How long each page takes with 300 applications on 40 clusters. Run by itself, it serves them to be looked at."""

import argparse
import os
import secrets
import signal
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial

import django

from benchmarks.lab import Lab, on_four_threads
from benchmarks.speed.measures import Figures, timed
from benchmarks.speed.stand_ins import StandIn

APPLICATIONS, CLUSTERS, OBJECTS, EDITS = 300, 40, 500, 100
TIMES = 5
_REGIONS = ("eu-west", "eu-north", "us-east", "us-west", "ap-south")


@dataclass(frozen=True)
class Served:
    lab: Lab
    password: str
    # By name, each page's path.
    pages: dict[str, str]


def _cluster_name(number: int) -> str:
    suffix = "-dedicated-for-regulated-customers" * (number == 7)
    return f"{'staging' if number < 4 else 'prod'}-{_REGIONS[number % 5]}-{number // 5 + 1}{suffix}"


@contextmanager
def served(scale: float = 1, port: int | None = None) -> Iterator[Served]:
    """Of the product, only the web process runs. This process takes the lab's settings, so it can serve only once."""
    with Lab() as lab:
        stack, password = lab.stack, secrets.token_hex(12)
        os.environ.update(
            stack.settings, DJANGO_SETTINGS_MODULE="controlplane.settings", CONTROLPLANE_LOG_LEVEL="ERROR"
        )
        django.setup()
        from django.contrib.auth.models import User
        from django.core.management import call_command

        from benchmarks.speed import installation, pages
        from controlplane.administration.clusters import register
        from controlplane.clusters.models import Cluster
        from controlplane.db import release_connection
        from controlplane.store.revisions import OPERATOR
        from reconcilers.testing.harness import Harness

        def add_cluster(number: int) -> None:
            name = _cluster_name(number)
            register(OPERATOR, name, StandIn(lab.sandbox.endpoint, name).endpoint, labels={"env": name.split("-")[0]})
            release_connection()

        call_command("migrate", verbosity=0)
        with Harness(lab.sandbox.endpoint, lab.sandbox.endpoint) as harness:
            samples = installation.run_samples(harness, max(1, round(OBJECTS * scale)), max(2, round(EDITS * scale)))
        numbers = range(max(2, round(CLUSTERS * scale)))
        on_four_threads(add_cluster, numbers)
        clusters = [Cluster.objects.get(name=_cluster_name(number)) for number in numbers]
        installation.write_rows(samples, clusters, range(max(4, round(APPLICATIONS * scale))))
        lab.rows("DELETE FROM engine_watch")
        lab.rows("UPDATE store_work SET due_at = NULL")
        lab.rows("VACUUM ANALYZE")
        port = port or stack.port
        lab.url = f"http://127.0.0.1:{port}"
        pages.add_administration(User.objects.create_superuser("admin", password=password), lab.url)
        stack.supervisor.start(stack.command("web", f"--bind=127.0.0.1:{port}", ready_port=port))
        yield Served(lab, password, pages.every_page(samples))


def dashboard(scale: float = 1) -> Figures:
    """The median of five requests, after one that warms the page up."""
    with served(scale) as site:
        session, login = site.lab.session, f"{site.lab.url}/admin/login/"
        session.get(login)
        form = {"username": "admin", "password": site.password}
        session.post(login, form | {"csrfmiddlewaretoken": session.cookies["controlplane_csrf"]}).raise_for_status()
        for name, path in site.pages.items():
            get = partial(session.get, site.lab.url + path, allow_redirects=False)
            answer = get()
            # A conflict is a page too: it says why an action does not apply.
            assert answer.ok or answer.status_code == 409, f"{path} answered {answer.status_code}"
            assert not answer.headers.get("Location", "").startswith("/admin/login/"), "signing in failed"
            yield f"dashboard: {name}, ms", 1000 * statistics.median(timed(get) for _ in range(TIMES))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed.dashboard", description="Serves until Ctrl-C.")
    parser.add_argument("--port", type=int)
    parser.add_argument("--scale", type=float, default=1)
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), served(options.scale, options.port) as site:
        print(*(f"{name}\t{site.lab.url}{path}" for name, path in site.pages.items()), sep="\n")
        print(f"Sign in at {site.lab.url}/admin/ as admin with {site.password}", flush=True)
        while True:
            site.lab.stack.supervisor.restart_dead()
            time.sleep(0.2)


if __name__ == "__main__":
    main()
