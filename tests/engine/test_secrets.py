import base64
import json

import pytest

from controlplane.db import query
from reconcilers import Owns, Step
from tests.support.objects import CONFIG_MAP, SECRET, config_map, drift_in, make
from tests.support.widgets import widget, widget_provider

MARKER = "sesame-4711-marker"


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def assert_nowhere(caplog, *secrets):
    tables = query("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    rows = [row for (table,) in tables for (row,) in query(f"SELECT t::text FROM {table} t")]
    everything = "\n".join([*rows, caplog.text])
    assert "widget-controller" in everything
    assert [secret for secret in secrets if secret in everything or encoded(secret) in everything] == []


def test_secret_data_and_credentials_are_stored_nowhere(harness, proxy, caplog):
    secret = make(SECRET, "login", stringData={"password": MARKER})
    harness.install(widget_provider(Step("only", render=lambda parent: secret)))
    ready = harness.until_ready(harness.apply(widget()))
    harness.cluster.patch(SECRET, "login", {"data": {"password": encoded("tampered-value")}})
    [action] = harness.until(lambda: drift_in(harness.runs(ready)))
    assert action["drift"]["fields"] == ["data.password"]
    assert harness.cluster.get(SECRET, "login")["data"] == {"password": encoded(MARKER)}
    assert_nowhere(caplog, MARKER, "tampered-value", proxy.endpoint.credentials.token)


def test_a_key_dropped_from_string_data_leaves_the_secret(harness):
    def secret(parent):
        return make(SECRET, "login", stringData=dict.fromkeys(parent.spec.text, "value"))

    harness.install(widget_provider(Step("only", render=secret)))
    harness.until_ready(harness.apply(widget(text="ab")))
    harness.until_ready(harness.apply(widget(text="a")))
    assert harness.cluster.get(SECRET, "login")["data"].keys() == {"a"}


@pytest.mark.parametrize("child", [make(SECRET, "a", stringData={"key": MARKER}), config_map("a", key=MARKER)])
def test_a_server_that_quotes_a_secret_is_redacted(harness, proxy, caplog, child):
    owns = [Owns("v1", "Secret"), Owns("v1", "ConfigMap", sensitive=("data.key",))]
    harness.install(widget_provider(Step("only", render=lambda parent: child), owns=owns))
    denial = {"kind": "Status", "message": f"webhook denied {MARKER} ({encoded(MARKER)})\0"}
    proxy.intercept = lambda request: (400, {}, json.dumps(denial).encode()) if request.method == "PATCH" else None
    created = harness.apply(widget())
    harness.run_due()
    assert "webhook denied [redacted] ([redacted])" in harness.condition(created)["message"]
    assert_nowhere(caplog, MARKER)


def test_a_step_that_raises_with_a_secret_that_it_read_is_redacted(harness, caplog):
    def careless(parent):
        int(base64.b64decode(parent.read(SECRET, "login").get("data")["password"]).decode())

    harness.install(widget_provider(Step("only", render=careless)))
    harness.cluster.create(make(SECRET, "login", stringData={"password": MARKER}))
    created = harness.apply(widget())
    harness.run_pass(created)
    assert "ValueError" in harness.condition(created)["message"]
    assert "careless" in caplog.text
    assert harness.cluster.find(CONFIG_MAP) == []
    assert_nowhere(caplog, MARKER)
