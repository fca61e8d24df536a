"""From a pass or a probe to a receiver."""

import json

from standardwebhooks import Webhook

from controlplane.monitoring import cluster_probes
from controlplane.notifications.models import Delivery, OutboxEntry
from controlplane.store.annotations import ADOPT, TAKEOVER
from tests.notifications.support import add, deliver, ship, stall
from tests.support.objects import CONFIG_MAP, bundle, secret, workload
from tests.support.receivers import Receiver


def test_a_signed_message_says_what_where_why_and_who(harness, receiver, settings):
    key = add(receiver.url)
    ship(harness)
    resource = stall(harness)
    ship(harness, "2")
    assert receiver.told() == [("deployed", "app"), ("stalled", "app"), ("recovered", "app")]
    data = [Webhook(key).verify(request.body, request.headers) for request in receiver.taken][1]["data"]
    assert data["title"] == f"Bundle {harness.namespace}/app in sandbox is stalled"
    assert "not a key" in data["message"]
    assert (data["lastChange"]["author"], data["lastChange"]["revision"]) == ("tester", 2)
    assert data["url"] == f"{settings.URL}/admin/resources/{resource['metadata']['uid']}/"
    assert len({request.headers["webhook-id"] for request in receiver.taken}) == 3


def test_the_engines_removal_of_a_request_is_nobodys_change(harness, receiver):
    add(receiver.url)
    resource = ship(harness)
    harness.act("annotate", resource, {ADOPT: TAKEOVER})
    harness.until(lambda: ADOPT not in harness.get(resource)["metadata"].get("annotations", {}))
    harness.cluster.patch(CONFIG_MAP, "settings", {"data": {"v": "tampered"}})
    harness.until(lambda: deliver() or ("drift", "app") in receiver.told())
    assert json.loads(receiver.taken[-1].body)["data"]["lastChange"]["author"] == "tester"


def test_without_a_notifier_nothing_is_kept_and_a_later_one_hears_only_news(harness, receiver):
    resource = harness.until_ready(harness.apply(bundle(secret("keys", a="1"))))
    assert not OutboxEntry.objects.exists()
    add(receiver.url)
    harness.act("pause", resource, "for a moment", None)
    harness.settle()
    harness.act("resume", resource)
    harness.until_ready(resource)
    deliver()
    assert receiver.told() == []


def test_repeated_drift_is_folded(harness, receiver):
    ship(harness)
    add(receiver.url)
    for _ in range(3):
        harness.cluster.delete(CONFIG_MAP, "settings")
        harness.until(lambda: harness.cluster.get(CONFIG_MAP, "settings"))
        deliver()
    assert receiver.told() == [("drift", "app")]
    assert "settings" in receiver.bodies[0]["data"]["message"]
    harness.advance(301)
    deliver()
    assert [body["data"]["folded"] for body in receiver.bodies] == [0, 1]


def test_drift_that_a_pause_leaves_standing_is_told_once(harness, receiver):
    resource = ship(harness)
    add(receiver.url)
    harness.act("pause", resource, "by hand", None)
    harness.cluster.patch(CONFIG_MAP, "settings", {"data": {"v": "theirs"}})
    for _ in range(3):
        harness.settle()
        harness.run_pass(resource)
        deliver()
        harness.advance(301)
    assert receiver.told() == [("drift", "app")]


def test_an_outage_is_one_message_and_so_is_its_end(harness, receiver, proxy):
    resources = [ship(harness, name=f"app-{n}") for n in range(3)]
    with Receiver() as team, Receiver() as stranger:
        add(receiver.url)
        add(team.url, "team", namespaces=[harness.namespace])
        add(stranger.url, "stranger", namespaces=["elsewhere"])
        proxy.intercept = lambda request: (500, {}, b"etcd is gone")
        # These fail before the probe has said why.
        for resource in resources:
            harness.act("reconcile", resource)
        harness.run_due()
        deliver()
        cluster_probes.probe(harness.entry.pk)
        harness.advance(30)
        deliver()
        harness.run_due()
        proxy.intercept = lambda request: None
        cluster_probes.probe(harness.entry.pk)
        for resource in resources:
            harness.until_ready(resource)
        harness.advance(30)
        deliver()
    assert receiver.told() == team.told() == [("clusterDown", "sandbox"), ("clusterUp", "sandbox")]
    assert stranger.told() == []


def test_an_error_that_is_retried_is_told_only_if_it_lasts(harness, receiver, proxy):
    ship(harness)
    add(receiver.url)
    proxy.intercept = lambda request: (403, {}, b"no") if request.method == "PATCH" else None
    resource = harness.apply(bundle(secret("keys", a="1")))
    harness.until(lambda: harness.condition(resource, "Reconciling").get("reason") == "Retrying")
    deliver()
    assert receiver.told() == []
    harness.advance(21)
    deliver()
    assert receiver.told() == [("failing", "app")]


def test_filters_choose_by_event_cluster_and_labels(harness, receiver):
    add(f"{receiver.url}/deploys", "deploys", events=["deployed"])
    add(f"{receiver.url}/east", "east", clusters=["east"])
    add(f"{receiver.url}/web", "web", selector={"matchLabels": {"team": "web"}})
    stall(harness)
    ship(harness)
    ship(harness, name="site", metadata={"labels": {"team": "web"}})
    heard = sorted(
        (request.path.rpartition("/")[2], *told) for request, told in zip(receiver.taken, receiver.told(), strict=True)
    )
    assert heard == [("deploys", "deployed", "app"), ("deploys", "deployed", "site"), ("web", "deployed", "site")]


def test_a_secret_that_the_server_quotes_is_not_passed_on(harness, receiver):
    add(receiver.url)
    quoting = workload("web", container={"imagePullPolicy": "hunter2-the-password"})
    resource = harness.apply(bundle(secret("keys", password="hunter2-the-password"), quoting))
    harness.until(lambda: harness.condition(resource, "Stalled").get("status") == "True")
    deliver()
    assert "imagePullPolicy" in receiver.bodies[0]["data"]["message"]
    assert "hunter2" not in str([receiver.bodies, list(Delivery.objects.values())])


def test_an_erasure_takes_the_messages_that_quote_what_it_erases(harness, receiver, api):
    add(receiver.url)
    stall(harness)
    ship(harness)
    assert "not a key" in str(list(Delivery.objects.values()))
    path = f"/clusters/sandbox/apis/controlplane.internal/v1/namespaces/{harness.namespace}/bundles/app/erase"
    assert api("POST", path, {"revision": 1}).status_code == 200
    assert "not a key" not in str(list(Delivery.objects.values()))
