"""A pytest plug-in that tests kinds on real servers: `pytest -p reconcilers.testing`, fixture `harness`."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import django
import pytest
from django.core.management import call_command
from django.db import connection

from controlplane.clusters.endpoint import Endpoint
from controlplane.stack.launcher import Stack
from reconcilers.testing.waiting import eventually

if TYPE_CHECKING:
    from reconcilers.testing.harness import Harness

__all__ = ["eventually"]

_STACK = pytest.StashKey[Stack]()


def pytest_configure(config: pytest.Config) -> None:
    # Tests empty the database, so they never use one that the environment names.
    stack = config.stash[_STACK] = Stack(Path(tempfile.mkdtemp(prefix="controlplane-test-")), environment={})
    config.add_cleanup(lambda: shutil.rmtree(stack.home.path))
    os.environ.update(stack.settings, DJANGO_SETTINGS_MODULE="controlplane.settings")
    django.setup()


@pytest.fixture(scope="session")
def servers(pytestconfig: pytest.Config) -> Iterator[Stack]:
    """PostgreSQL, Redis and the sandbox cluster, started as `controlplane up` starts them."""
    stack = pytestconfig.stash[_STACK]
    try:
        stack.start_servers()
        call_command("migrate", verbosity=0)
        yield stack
    finally:
        connection.close()
        connection.close_pool()  # type: ignore[attr-defined]
        stack.stop()


@pytest.fixture
def cluster_endpoint(servers: Stack) -> Endpoint:
    """How the engine reaches the sandbox. Override it to put a proxy in between."""
    assert servers.sandbox
    return servers.sandbox.endpoint


@pytest.fixture
def harness(servers: Stack, cluster_endpoint: Endpoint) -> Iterator["Harness"]:
    """An empty database, a fresh namespace, running watches, and passes that run when the test says so."""
    from reconcilers.testing.harness import Harness

    assert servers.sandbox
    with Harness(servers.sandbox.endpoint, cluster_endpoint) as running:
        yield running
