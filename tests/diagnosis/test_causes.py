"""The Ready message names the cause, for pods that the real controllers made."""

import pytest

from controlplane.store.models import FeedEntry
from reconcilers import ObjectType
from tests.diagnosis.support import reads, tick, until_said
from tests.support.objects import (
    DAEMON_SET,
    DEPLOYMENT,
    NAMESPACE,
    POD,
    QUOTA,
    STATEFUL_SET,
    broker,
    bundle,
    config_map,
    job,
    make,
    secret,
    workload,
)

NODE, EVENT = ObjectType("v1", "Node"), ObjectType("v1", "Event")
FROM_SECRET = {"envFrom": [{"secretRef": {"name": "db"}}]}
MOUNTED = {"volumes": [{"name": "tls", "secret": {"secretName": "db"}}]}


def set_status(harness, pod, **container):
    status = {"containerStatuses": [pod["status"]["containerStatuses"][0] | container]}
    harness.cluster.patch(POD, pod["metadata"]["name"], {"status": status}, subresource="status")


def test_each_cause_is_named_in_each_kind_of_workload(harness):
    node = harness.cluster.create(make(NODE, harness.namespace, {"labels": {"test": harness.namespace}}))
    harness.callback(harness.cluster.delete, NODE, node["metadata"]["name"])
    on_node = {"nodeSelector": {"test": harness.namespace}, "tolerations": [{"operator": "Exists"}]}
    cases = {
        "cannot pull the image app:broken (ImagePullBackOff): not found": workload("a", image="app:broken"),
        "the container app exited with code 1 and is": workload("b", STATEFUL_SET, image="app:crash"),
        "ran out of memory (OOMKilled": workload("c", DAEMON_SET, image="app:oom", pod=on_node),
        "unschedulable: 0/1 nodes are available: 1 Insufficient cpu": job("d", image="app:unschedulable"),
        "has failed: the container app exited with code 1 (Job has": job("e", image="app:crash", backoffLimit=0),
        "the init container setup exited": workload(
            "f", pod={"initContainers": [{"name": "setup", "image": "a:crash"}]}
        ),
        "the container app fails its readiness probe: HTTP 503": make(
            POD, "g", spec={"containers": [{"name": "app", "image": "app:unready"}]}
        ),
    }
    apps = {words: harness.apply(bundle(one, name=one["metadata"]["name"])) for words, one in cases.items()}
    for words, app in apps.items():
        assert until_said(harness, app, words).count(words) == 1


@pytest.mark.parametrize(
    ("options", "words"),
    [({"container": FROM_SECRET}, "CreateContainerConfigError"), ({"pod": MOUNTED}, "volume tls cannot be mounted")],
)
def test_a_missing_secret_is_named_until_it_appears(harness, options, words):
    app = harness.apply(bundle(workload("web", **options)))
    until_said(harness, app, words, 'secret "db" not found')
    harness.cluster.create(secret("db", password="long-enough"))
    harness.until_ready(app)


@pytest.mark.parametrize("refuser", ["exceeded quota: none", "violates PodSecurity"])
def test_refused_pods_are_explained_without_their_names(harness, refuser):
    if "quota" in refuser:
        harness.cluster.create(make(QUOTA, "none", spec={"hard": {"pods": "0"}}))
        harness.cluster.patch(QUOTA, "none", {"status": {"hard": {"pods": "0"}, "used": {"pods": "0"}}}, "", "status")
    else:
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        harness.cluster.patch(NAMESPACE, harness.namespace, {"metadata": {"labels": labels}})
    manifests = workload("a"), workload("b", STATEFUL_SET), job("c")
    for app in [harness.apply(bundle(one, name=one["metadata"]["name"])) for one in manifests]:
        assert 'pods "' not in until_said(harness, app, f"its pods are refused: {refuser}")


@pytest.mark.least_rbac("Broker")
def test_another_kind_finds_the_cause_with_its_least_rights(harness, definitions):
    until_said(harness, harness.apply(broker(publisher={"image": "publisher:broken"})), "ImagePullBackOff")


def test_a_steady_failure_writes_nothing_and_quotes_no_output(harness):
    app = harness.apply(bundle(workload("web", image="app:crash")))
    until_said(harness, app, "exited with code 1")
    tick(harness, 30)
    before = FeedEntry.objects.count(), harness.runs(app)
    [pod] = harness.cluster.find(POD)
    ending = {"terminated": {"exitCode": 1, "message": "password=unknown-to-us"}}
    for count, state in enumerate([{"running": {}}, ending], 2):
        set_status(harness, pod, restartCount=count, state=state, lastState=ending)
        harness.advance(30)
        harness.settle()
    assert (FeedEntry.objects.count(), harness.runs(app)) == before

    set_status(harness, pod, lastState={"terminated": {"exitCode": 137, "message": "password=unknown-to-us"}})
    probe = {"type": "Warning", "reason": "Unhealthy", "message": "Liveness probe failed: password=unknown-to-us"}
    about = {"kind": "Pod", "namespace": harness.namespace, "uid": pod["metadata"]["uid"]}
    harness.cluster.create(make(EVENT, "probe", involvedObject=about, **probe))
    until_said(harness, app, "fails its liveness probe")
    assert "unknown-to-us" not in str([harness.get(app), harness.runs(app), harness.events(app)])


def test_a_large_bundle_is_read_a_few_at_a_time_until_the_cause_is_found(harness, proxy):
    slow = [workload(f"slow-{number}") for number in range(24)]
    app = harness.apply(bundle(*slow, workload("last", image="app:broken")))
    harness.until(lambda: len(harness.cluster.find(POD)) == 25)
    harness.cluster.start_pods(harness.cluster.find(POD, "app=last"))
    harness.settle()
    for _ in range(4):
        proxy.requests.clear()
        harness.advance(60)
        harness.run_pass(app)
        assert 0 < len(reads(proxy, "pods")) <= 10
    message = harness.condition(app)["message"]
    assert message.startswith(f"Step apply: Deployment {harness.namespace}/last is not ready: the container app cannot")
    assert message.count("0 of 1 replicas ready") == 2

    harness.cluster.start_pods(harness.cluster.find(POD, "app=slow-23"))
    harness.until(lambda: harness.get(app)["status"]["healthy"] == 1)
    assert harness.condition(app)["message"] == message.replace("20 more", "19 more")


def test_a_healthy_resource_costs_nothing(harness, proxy):
    app = harness.until_ready(harness.apply(bundle(workload("web"))))
    proxy.requests.clear()
    tick(harness, 3600)
    harness.run_pass(app)
    assert [one for one in proxy.requests if not one.is_watch] == []


def test_pods_of_a_stranger_with_the_same_labels_are_no_cause(harness):
    containers = [{"name": "app", "image": "app:crash"}]
    stranger = harness.cluster.create(make(POD, "other", {"labels": {"app": "web"}}, spec={"containers": containers}))
    app = harness.apply(bundle(workload("web", DEPLOYMENT, image="app:unready")))
    harness.cluster.start_pods([stranger])
    assert "exited" not in until_said(harness, app, "readiness probe")


def test_without_the_right_to_list_pods_it_says_so(harness, proxy):
    refusal = b'{"kind": "Status", "reason": "Forbidden", "message": "User cannot list resource pods"}'
    proxy.intercept = lambda request: (403, {}, refusal) if "/pods?" in request.path else None
    app = harness.apply(bundle(workload("web", image="app:broken")))
    until_said(harness, app, "we may not list its pods", "0 of 1 replicas ready")
    assert harness.condition(app)["reason"] == "Progressing"


def test_objects_that_fail_alike_share_a_sentence(harness):
    app = harness.apply(bundle(*(config_map(f"c{number}") | {"dta": {}} for number in range(8))))
    message = until_said(harness, app, "c4 and 3 more: invalid: .dta: field not declared")
    assert message.count("not declared") == 1


def test_a_child_carries_its_cause_until_it_is_well(harness):
    app = harness.apply(bundle(workload("web", container=FROM_SECRET)))
    until_said(harness, app, "CreateContainerConfigError")
    assert 'secret "db" not found' in harness.children(app)[0]["message"]
    harness.cluster.create(secret("db", a="1"))
    harness.until_ready(app)
    assert "not found" not in harness.children(app)[0]["message"]
