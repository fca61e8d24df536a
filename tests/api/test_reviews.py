"""Access reviews, namespaces and events, as Kubernetes clients ask for them. The real kubectl is in tests/stack."""

import json
from contextlib import ExitStack, closing

import pytest

from api import events, namespaces, routes
from controlplane.documents.limits import MAX_BODY_BYTES
from controlplane.engine.models import Event
from tests.api.test_access import undone
from tests.support.objects import NAMESPACE, bundle, config_map
from tests.support.people import api_as, person

ROOT = "/clusters/sandbox"
REVIEWS = "apis/authorization.k8s.io/v1"
GROUP = "controlplane.internal"
VERBS = {"get": "get", "post": "create", "put": "update", "patch": "patch", "delete": "delete"}


def review(call, root=ROOT, **asked):
    spec = {"resourceAttributes": {"group": GROUP, "resource": "bundles"} | asked}
    return call("POST", f"{root}/{REVIEWS}/selfsubjectaccessreviews", {"spec": spec}).json()["status"]


@pytest.mark.parametrize("role", ["view", "plan", "edit", "admin"])
def test_a_review_foretells_what_each_route_answers(harness, role):
    labels = {"pod-security.kubernetes.io/enforce": "baseline"}
    harness.cluster.patch(NAMESPACE, harness.namespace, {"metadata": {"labels": labels}})
    harness.until_ready(harness.apply(app := bundle(config_map("a"), name="app")))
    call = api_as(person("bo", role, cluster="sandbox", namespace=harness.namespace))
    asked = {"spec": {"namespace": harness.namespace}}
    rules = call("POST", f"{ROOT}/{REVIEWS}/selfsubjectrulesreviews", asked).json()["status"]["resourceRules"]
    listed = {(rule["resources"][0], verb) for rule in rules for verb in rule["verbs"]}
    bodies = {"": app, "rollback": {"revision": 1}, "erase": {"all": True}, "objects": config_map("b")}
    for rest, view in routes.OF_A_KIND.items():
        part = rest.removeprefix("/<name>").lstrip("/")
        path = f"{ROOT}/apis/{GROUP}/v1/namespaces/{harness.namespace}/bundles{rest.replace('<name>', 'app')}"
        for method in (method for method in VERBS if hasattr(view, method)):
            body = "" if method in ("get", "delete") else bodies.get(part, "")
            request = lambda: call(method.upper(), path, body)  # noqa: B023, E731
            is_allowed = (request() if method == "get" else undone(request)[0]).status_code != 403
            asked = {"verb": VERBS[method], "subresource": part}
            assert review(call, namespace=harness.namespace, **asked)["allowed"] == is_allowed, asked
            assert ((f"bundles/{part}".rstrip("/"), VERBS[method]) in listed) == is_allowed, asked
            assert not review(call, namespace="elsewhere", **asked)["allowed"]


def test_reviews_of_what_is_wide_unknown_or_narrowed(api, superuser):
    team = api_as(person("bo", "admin", cluster="sandbox", namespace="shop"))
    assert review(api, verb="*", group="", resource="*")["allowed"]
    assert not review(team, verb="*", group="", resource="*", namespace="shop")["allowed"]
    assert "the whole of" in review(team, verb="get", group="*", resource="brokers", namespace="shop")["reason"]
    assert "no proxy" in review(api, verb="get", group="", resource="pods")["reason"]
    for root in (ROOT, "/clusters/-", "/clusters/none"):
        assert not review(team, root, verb="list")["allowed"]
    assert [review(api, "/clusters/-", verb=verb)["allowed"] for verb in ("list", "delete")] == [True, False]
    assert [review(one, "/fleet", verb="get", resource="fleets")["allowed"] for one in (api, team)] == [True, False]
    narrowed = api_as(superuser, role="view")
    assert [review(narrowed, verb=verb)["allowed"] for verb in ("get", "delete")] == [True, False]


@pytest.mark.parametrize("body", [b"k8s\0\x12", b"k8s\0\x12\x05ab", b"k8s\0" + b"\xff" * 20, b"{}", b" " * 70_000])
def test_a_malformed_review_is_refused(api, body):
    assert api("POST", f"{ROOT}/{REVIEWS}/selfsubjectaccessreviews", body).status_code == 400


def test_an_apply_that_is_too_large_names_the_way_out(api):
    path = f"{ROOT}/apis/{GROUP}/v1/namespaces/default/bundles?fieldManager=kubectl-client-side-apply"
    assert "--server-side" in api("POST", path, b" " * (MAX_BODY_BYTES + 1)).json()["message"]


def test_impersonation_is_refused_and_not_ignored(api):
    assert api("GET", "/clusters", headers={"impersonate-user": "bo"}).status_code == 403


@pytest.fixture
def watch(api):
    """Opens watches, and ends them with the test: an open one counts against the process's limit."""
    with ExitStack() as stack:
        yield (
            lambda path: (
                stack.enter_context(closing(api("GET", f"{path}&watch=true&timeoutSeconds=5"))).streaming_content
            )
        )


def changes_in(chunks):
    return (json.loads(line) for chunk in chunks for line in chunk.splitlines())


def test_namespaces_are_those_that_one_may_see(harness, api, watch, monkeypatch):
    monkeypatch.setattr(namespaces, "POLL_SECONDS", 0.01)
    harness.apply(bundle(name="app"))
    path, team = f"{ROOT}/api/v1/namespaces", api_as(person("bo", "view", namespace="shop"))
    assert [one["metadata"]["name"] for one in team("GET", path).json()["items"]] == ["shop"]
    listed = api("GET", path).json()
    assert {one["metadata"]["name"] for one in listed["items"]} == {"default", harness.namespace}
    path += f"?resourceVersion={listed['metadata']['resourceVersion']}"
    chunks = watch(path)
    assert next(chunks) == b""
    harness.apply(bundle(name="app", metadata={"namespace": "new"}))
    change = json.loads(next(chunks))
    assert (change["type"], change["object"]["metadata"]["name"]) == ("ADDED", "new")
    assert [change["object"]["code"] for change in changes_in(watch(path))] == [410]


def test_a_watch_of_events_gives_each_once_and_only_those_selected(harness, api, watch, monkeypatch):
    monkeypatch.setattr(events, "POLL_SECONDS", 0.01)
    harness.until_ready(harness.apply(bundle(config_map("a"), name="app")))
    path = f"{ROOT}/api/v1/events?fieldSelector=involvedObject.name=app,involvedObject.apiVersion={GROUP}/v1"
    listed = api("GET", path).json()
    assert listed["items"]
    later = api("GET", f"{ROOT}/apis/events.k8s.io/v1/events?fieldSelector=regarding.name=app").json()
    assert [one["note"] for one in later["items"]] == [one["message"] for one in listed["items"]]
    assert api("GET", f"{path}beta1").json()["items"] == []
    assert api_as(person("bo", "view", namespace="shop"))("GET", path).json()["items"] == []
    whole = changes_in(watch(path))
    assert sorted(next(whole)["object"]["metadata"]["name"] for _ in listed["items"]) == sorted(
        one["metadata"]["name"] for one in listed["items"]
    )
    harness.until_ready(harness.apply(bundle(config_map("other"), name="other")))
    harness.until_ready(harness.apply(bundle(config_map("a"), config_map("b"), name="app")))
    onwards = changes_in(watch(f"{path}&resourceVersion={listed['metadata']['resourceVersion']}"))
    news = [one for one in api("GET", path).json()["items"] if one not in listed["items"]]
    assert 0 < len(news) < Event.objects.count() - len(listed["items"])
    for changes in (whole, onwards):
        heard = [next(changes)["object"] for _ in news]
        assert all(one in heard for one in news)
