import json

import pytest

from tests.support.proxy import Proxy


@pytest.fixture
def proxy(servers):
    with Proxy(servers.sandbox.endpoint) as running:
        yield running


@pytest.fixture
def cluster_endpoint(proxy):
    return proxy.endpoint


@pytest.fixture
def widgets(harness):
    """Serves Widgets that render the objects in their spec."""
    from tests.support.widgets import widget_provider

    harness.install(widget_provider())


@pytest.fixture
def superuser(harness):
    from django.contrib.auth.models import User

    return User.objects.create_superuser("ada")


@pytest.fixture
def browser(superuser):
    from django.test import Client

    client = Client(headers={"host": "localhost"})
    client.force_login(superuser)
    return client


@pytest.fixture
def api(superuser):
    """Calls the REST API as a superuser. A body that is not text is sent as JSON."""
    from django.test import Client

    from controlplane.accounts.models import Token

    client = Client(headers={"host": "localhost", "authorization": f"Bearer {Token.issue(superuser, 'test')}"})

    def call(method, path, body="", content_type="application/json", **options):
        data = body if isinstance(body, str | bytes) else json.dumps(body)
        return client.generic(method, path, data, content_type, **options)

    return call


@pytest.fixture
def definitions(harness):
    """The minimal CRDs of FirewallSet and of Knative's Broker."""
    from tests.support.objects import example

    for manifest in example("sandbox-definitions")[0]["spec"]["objects"]:
        if manifest["kind"] == "CustomResourceDefinition":
            harness.cluster.install_definition(manifest)


@pytest.fixture
def crash(monkeypatch):
    """Runs one pass whose worker dies after its cluster writes and before it stores anything."""
    from controlplane.engine.passes import Pass
    from controlplane.store.models import Work

    def run(harness, resource):
        with monkeypatch.context() as patch:
            patch.setattr(Pass, "_store", lambda self, verdict: None)
            harness.run_pass(resource)
        Work.objects.update(lease=None, lease_until=None)

    return run
