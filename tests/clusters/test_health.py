"""A cluster is Reachable only if it knows us and is the one that was registered."""

import json
import ssl
from dataclasses import replace

import pytest

from controlplane.administration.clusters import register
from controlplane.clusters.endpoint import Credentials, Endpoint
from controlplane.clusters.models import Cluster
from controlplane.clusters.session import Session
from controlplane.monitoring import cluster_probes
from controlplane.store.models import Work
from reconcilers.testing.harness import TESTER
from reconcilers.testing.proxy import Proxy
from tests.support.answers import hang_up, status
from tests.support.objects import bundle, config_map

ANOTHER = 200, {}, json.dumps({"metadata": {"uid": "another"}}).encode()
FORBIDDEN = status(403, 'namespaces "kube-system" is forbidden: User "someone" cannot get resource', "Forbidden")
BUSY = 429, {"Retry-After": "0"}, b"Too many requests, please try again later.\n"


def probed(proxy, answer, name="sandbox"):
    """The entry after a probe whose look at kube-system got this answer."""
    reply = answer if callable(answer) else lambda request: answer
    proxy.intercept = lambda request: reply(request) if request.path.endswith("/kube-system") else None
    cluster_probes.probe(Cluster.objects.get(name=name).pk)
    return Cluster.objects.get(name=name)


def test_only_the_right_identity_ends_a_mistaken_one(harness, api, proxy):
    resource = harness.apply(bundle(config_map("a")))
    for answer in (ANOTHER, FORBIDDEN, BUSY, hang_up, BUSY, FORBIDDEN):
        assert probed(proxy, answer).is_down
        harness.run_pass(resource)
    assert proxy.writes == []
    assert "another cluster answers" in harness.condition(resource)["message"]
    assert "another cluster answers" in api("GET", "/clusters/sandbox/check").json()["message"]
    assert probed(proxy, None).health == "Reachable"
    assert probed(proxy, BUSY).health == "Reachable"


def test_a_second_entry_for_one_cluster_stays_down_when_its_identity_cannot_be_read(harness, servers):
    with Proxy(servers.sandbox.endpoint) as other:
        other.intercept = hang_up
        register(TESTER, "twin", other.endpoint)
        for answer in (None, FORBIDDEN, BUSY):
            assert probed(other, answer, "twin").health_message == "it is already registered as sandbox"


def test_a_cluster_that_comes_back_must_show_who_it_is(harness, proxy):
    probed(proxy, hang_up)
    assert "Too many requests" in probed(proxy, BUSY).health_message
    entry = probed(proxy, FORBIDDEN)
    assert (entry.health, "get on the namespace kube-system" in entry.health_message) == ("Unauthorized", True)
    assert register(TESTER, "sandbox", proxy.endpoint).is_down
    assert register(TESTER, "sandbox", proxy.endpoint, is_confirmed=True).health == "Reachable"
    probed(proxy, hang_up)
    assert probed(proxy, FORBIDDEN).health == "Reachable"


def test_no_credentials_are_unauthorized(harness, proxy):
    entry = register(TESTER, "sandbox", replace(proxy.endpoint, credentials=Credentials()))
    assert (entry.health, "anonymous" in entry.health_message) == ("Unauthorized", True)


@pytest.mark.parametrize(
    "answer",
    [
        status(403, 'namespaces "kube-system" is forbidden: User "system:anonymous" cannot get resource', "Forbidden"),
        (403, {}, b"<html>Blocked by the gateway</html>"),
    ],
)
def test_a_token_that_is_not_recognised_is_unauthorized(harness, proxy, answer):
    Cluster.objects.update(identity="")
    assert probed(proxy, answer).health == "Unauthorized"


def test_the_present_cause_is_shown_and_a_flapping_one_wakes_nobody(harness, proxy):
    resource = harness.apply(bundle(config_map("a")))
    since = probed(proxy, hang_up).health_since
    harness.run_due()
    entry = probed(proxy, status(500, "etcdserver: no leader"))
    harness.run_due()
    assert (entry.health_message, entry.health_since) == ("the API server is not working: etcdserver: no leader", since)
    assert "no leader" in harness.condition(resource)["message"]
    due = dict(Work.objects.values_list("pk", "due_at"))
    assert "cannot reach" in probed(proxy, hang_up).health_message
    assert dict(Work.objects.values_list("pk", "due_at")) == due


@pytest.mark.parametrize(
    ("error", "why"),
    [
        (TimeoutError("_ssl.c:989: The handshake operation timed out"), "The handshake operation timed out"),
        (ssl.SSLError(1, "[SSL: SOME_ALERT] some alert (_ssl.c:1006)"), "[SSL: SOME_ALERT] some alert"),
    ],
)
def test_a_tls_error_names_no_line_of_the_interpreter(error, why):
    session = Session(Endpoint("https://127.0.0.1:1"), "")
    assert str(session.unreachable(error)) == f"cannot reach https://127.0.0.1:1: {why}"
