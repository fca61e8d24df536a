import pytest

from controlplane.repositories.models import Repository, Secrets
from tests.support.repositories import GitServer


def register(url, name="loopback", **fields):
    secrets = {key: fields.pop(key) for key in ("password", "age_key", "webhook_secret") if key in fields}
    repository = Repository(name=name, url=url, **fields)
    repository.set_secrets(Secrets(**secrets))
    repository.save()
    return repository


@pytest.fixture
def git(harness):
    """A registered Git repository."""
    with GitServer() as server:
        register(server.origin, "git")
        yield server
