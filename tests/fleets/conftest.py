import pytest

from controlplane.stack.home import Home
from controlplane.stack.sandbox import Sandbox, start
from controlplane.stack.supervisor import Supervisor
from tests.fleets.support import Sites


@pytest.fixture(scope="session")
def other_sandboxes(tmp_path_factory):
    """Two more real API servers, each with its own etcd and controllers."""
    home = Home(tmp_path_factory.mktemp("sandboxes"))
    supervisor, sandboxes = Supervisor(home), [Sandbox(home, number) for number in (2, 3)]
    try:
        start(supervisor, sandboxes)
        yield sandboxes
    finally:
        supervisor.stop()


@pytest.fixture
def sites(harness, other_sandboxes):
    """The clusters `sandbox` (env=staging), `east` and `west` (env=prod), each with the test's namespace."""
    with Sites(harness, other_sandboxes) as running:
        yield running
