import pytest

from tests.support.stack import RunningStack


@pytest.fixture(scope="package")
def stack(tmp_path_factory):
    """One `controlplane up` for these tests, with resyncs frequent enough to watch."""
    with RunningStack(tmp_path_factory.mktemp("up") / "a stack", CONTROLPLANE_RESYNC_SECONDS="2") as running:
        yield running
