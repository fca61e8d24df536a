import pytest

from tests.support.receivers import Receiver


@pytest.fixture
def receiver(harness):
    with Receiver() as server:
        yield server
