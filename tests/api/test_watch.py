import json
import threading

import pytest
from django.db import connection

from controlplane import lifecycle
from controlplane.store import feed
from controlplane.store.models import FeedEntry
from controlplane.store.writes import changes
from reconcilers.testing.harness import TESTER
from tests.support.objects import broker
from tests.support.people import api_as, person

BROKERS = "/clusters/sandbox/apis/knative.stream-stack.tanx/v1/brokers"


def version_of(api):
    return api("GET", BROKERS).json()["metadata"]["resourceVersion"]


def watched(api, query):
    response = api("GET", f"{BROKERS}?watch=true&timeoutSeconds=1&{query}")
    return [json.loads(line) for line in b"".join(response.streaming_content).splitlines()]


def outline(events):
    return [(event["type"], event["object"]["metadata"]["name"]) for event in events]


def test_a_transaction_that_commits_late_is_not_missed(harness, api):
    written, may_commit = threading.Event(), threading.Event()

    def slow():
        with changes(TESTER) as batch:
            batch.create(harness.target(broker("slow")), broker("slow"))
            written.set()
            may_commit.wait()
        connection.close()

    start, writer = version_of(api), threading.Thread(target=slow)
    writer.start()
    written.wait()
    quick = harness.apply(broker("quick"))["metadata"]["resourceVersion"]
    assert outline(watched(api, f"resourceVersion={start}")) == [("ADDED", "quick")]
    listed = version_of(api)
    may_commit.set()
    writer.join()
    for version in (quick, listed):
        assert outline(watched(api, f"resourceVersion={version}")) == [("ADDED", "slow")]


def test_concurrent_writers_reach_every_watcher_whole_and_in_order(harness, api):
    start, seen = version_of(api), []

    def write(name):
        for replicas in range(1, 16):
            harness.apply(broker(name, publisher={"replicas": replicas}))
        connection.close()

    def follow():
        events, version = [], start
        while len(events) < 60:
            events += watched(api, f"resourceVersion={version}")
            version = events[-1]["object"]["metadata"]["resourceVersion"] if events else start
        seen.append([event["object"] for event in events])

    threads = [threading.Thread(target=follow) for _ in range(3)] + [
        threading.Thread(target=write, args=[name]) for name in "abcd"
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert seen[0] == seen[1] == seen[2]
    assert [int(one["metadata"]["resourceVersion"]) - int(start) for one in seen[0]] == list(range(1, 61))
    assert [one["spec"]["publisher"]["replicas"] for one in seen[0] if one["metadata"]["name"] == "a"] == list(
        range(1, 16)
    )


@pytest.mark.parametrize("query", ["state=Paused,Stalled", "fieldSelector=status.state=Paused"])
def test_lists_and_watches_select_by_state(harness, api, query):
    harness.apply(broker("b"))
    start, resource = version_of(api), harness.apply(broker("a"))
    harness.act("pause", resource, "looking")
    for asked, names in ((query, ["a"]), ("fieldSelector=status.state!=Paused", ["b"])):
        assert [one["metadata"]["name"] for one in api("GET", f"{BROKERS}?{asked}").json()["items"]] == names
    harness.act("pause", resource, "still looking")
    harness.act("resume", resource)
    events = outline(watched(api, f"resourceVersion={start}&{query}"))
    assert events == [("ADDED", "a"), ("MODIFIED", "a"), ("DELETED", "a")]
    refused = api("GET", f"{BROKERS}?{query.replace('Paused', 'paused')}")
    assert (refused.status_code, "'paused' is no state; they are Ready" in refused.text) == (400, True)


def test_a_selection_is_entered_and_left(harness, api):
    start, resource = version_of(api), harness.apply(broker("a"))
    for labels in ({"x": "1"}, {"y": "1"}, {"x": None}, {"x": "1"}):
        harness.act("patch", resource, {"metadata": {"labels": labels}})
    harness.act("abandon", resource)
    types = [event["type"] for event in watched(api, f"resourceVersion={start}&labelSelector=x")]
    assert types == ["ADDED", "MODIFIED", "DELETED", "ADDED", "DELETED"]


def test_without_a_version_it_starts_with_what_exists(harness, api):
    harness.apply(broker("a"))
    assert outline(watched(api, "")) == [("ADDED", "a")]
    _, end, *bookmarks = watched(api, "sendInitialEvents=true&allowWatchBookmarks=true")
    assert end["object"]["metadata"]["annotations"] == {"k8s.io/initial-events-end": "true"}
    assert [one["object"]["metadata"]["resourceVersion"] for one in bookmarks] == [version_of(api)]


def test_a_version_that_is_too_old_or_from_the_future_gives_410(harness, api):
    versions = [harness.apply(broker(name))["metadata"]["resourceVersion"] for name in "abc"]
    FeedEntry.objects.update(time="2020-01-01T00:00:00Z")
    feed.forget_old()
    for version in (versions[0], int(versions[2]) + 1):
        assert [(event["type"], event["object"]["code"]) for event in watched(api, f"resourceVersion={version}")] == [
            ("ERROR", 410)
        ]
    assert outline(watched(api, f"resourceVersion={versions[1]}")) == [("ADDED", "c")]


def test_a_watch_shows_only_what_is_granted(harness, api):
    start = version_of(api)
    harness.apply(broker("a"))
    assert watched(api_as(person("eve", "admin", kind="Bundle")), f"resourceVersion={start}") == []


@pytest.mark.parametrize(
    ("operations", "code"),
    [
        ({"op": "add"}, 400),
        ([1], 422),
        ([{"op": "remove", "path": "/spec/none"}], 422),
        ([{"op": "add", "path": "/kind/x/y", "value": 1}], 422),
        ([{"op": "replace", "path": "", "value": []}], 400),
        ([{"op": "replace", "path": "/metadata/name", "value": "b"}], 400),
        ([{"op": "replace", "path": "/metadata/resourceVersion", "value": "1000000000"}], 409),
        ([{"op": "copy", "from": "/spec", "path": f"/spec/x{n}"} for n in range(40)], 413),
    ],
)
def test_bad_json_patches(harness, api, operations, code):
    harness.apply(broker("a"))
    path = BROKERS.replace("/brokers", f"/namespaces/{harness.namespace}/brokers/a")
    assert api("PATCH", path, operations, "application/json-patch+json").status_code == code


def test_one_user_cannot_take_every_watch(harness, api, monkeypatch):
    monkeypatch.setattr(lifecycle, "MOST_WATCHES", 2)
    path = f"{BROKERS}?watch=true&timeoutSeconds=1"
    assert api_as(person("nobody"))("GET", path.replace("sandbox", "-")).status_code == 403
    answers = [call("GET", path) for call in (api, api, api_as(person("vic", "view")))]
    assert [answer.status_code for answer in answers] == [200, 429, 200]
    for answer in answers[::2]:
        list(answer.streaming_content)
    assert watched(api, "") == []
