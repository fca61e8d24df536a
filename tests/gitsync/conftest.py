import pytest

from tests.gitsync.support import KEY, Folder
from tests.sourced.conftest import register
from tests.support.repositories import GitServer


@pytest.fixture
def folder(harness):
    with GitServer() as server:
        register(server.origin, "git", age_key=KEY.secret)
        yield Folder(harness, server)
