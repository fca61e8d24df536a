import pytest

from controlplane.stack.home import Home
from controlplane.stack.sandbox import Sandbox
from controlplane.stack.supervisor import Supervisor
from tests.fleets.support import Sites


@pytest.fixture(scope="session")
def other_sandboxes(tmp_path_factory):
    """Two more real API servers, each with its own etcd and controllers."""
    homes = [Home(tmp_path_factory.mktemp("sandbox")) for _ in range(2)]
    pairs = [(Supervisor(home), Sandbox(home)) for home in homes]
    try:
        for supervisor, sandbox in pairs:
            for service in (sandbox.etcd, sandbox.api_server, sandbox.controller_manager):
                supervisor.start(service())
        yield [sandbox for _, sandbox in pairs]
    finally:
        for supervisor, _ in pairs:
            supervisor.stop()


@pytest.fixture
def sites(harness, other_sandboxes):
    """The clusters `sandbox` (env=staging), `east` and `west` (env=prod), each with the test's namespace."""
    with Sites(harness, other_sandboxes) as running:
        yield running
