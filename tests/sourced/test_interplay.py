"""A source beside edits, rollbacks, crashes, and what hangs."""

import json
import threading
from uuid import uuid4

import pytest

from controlplane.clusters.models import Cluster, Reachability
from controlplane.engine.sources import looks, pollers, polls
from controlplane.queue import subscriptions
from controlplane.store import blobs, feed
from controlplane.store.annotations import ADOPT, TAKEOVER
from controlplane.store.models import Resource, Subscription
from reconcilers.testing.waiting import eventually
from tests.sourced.conftest import register
from tests.sourced.support import chart, data_of, from_git, manifests, next_poll, path_of, revisions_of
from tests.sourced.test_charts import SETTINGS
from tests.sourced.test_git import settings
from tests.support.objects import CLUSTER_BUNDLE, CONFIG_MAP, config_map, make
from tests.support.repositories import ChartServer


@pytest.fixture
def released():
    """What hangs waits for it."""
    event = threading.Event()
    yield event
    event.set()
    eventually(lambda: not pollers._running)


def test_an_edit_that_rendered_the_same_objects_can_be_rolled_back_to(harness, git, browser):
    git.commit(settings("good"))
    harness.until_ready(harness.apply(from_git(git, ref="HEAD")))
    app = harness.until_ready(harness.apply(from_git(git)))
    git.commit(settings("bad"))
    next_poll(harness)
    page = browser.get(f"/admin/resources/{app['metadata']['uid']}/").text
    harness.act("rollback", app, 3)
    next_poll(harness)
    assert data_of(harness, "settings") == {"mode": "good"}
    assert harness.condition(harness.until_ready(app), "SourceReady")["reason"] == "RolledBack"
    assert 'revision=3">Undo' in page


def test_a_takeover_is_not_spent_before_there_is_anything_to_take(harness, git):
    git.commit(settings("a"))
    document = make(CLUSTER_BUNDLE, "app", {"annotations": {ADOPT: TAKEOVER}}, spec=from_git(git)["spec"])
    app = harness.apply(document)
    harness.run_pass(app)
    assert ADOPT in Resource.objects.get(name="app").annotations


def test_a_new_namespace_moves_nothing_until_it_is_rendered(harness, git):
    git.commit(settings("a"))
    harness.create_namespace(other := f"{harness.namespace}-b")
    app = harness.apply(make(CLUSTER_BUNDLE, "app", spec=from_git(git)["spec"] | {"namespace": harness.namespace}))
    harness.until_ready(app)
    git.stop()
    harness.act("patch", app, {"spec": {"namespace": other}})
    harness.settle()
    assert data_of(harness, "settings") == {"mode": "a"}
    git.start()
    next_poll(harness)
    harness.until_ready(app)
    assert (data_of(harness, "settings"), bool(harness.cluster.get(CONFIG_MAP, "settings", other))) == (None, True)


def test_a_failure_that_a_dying_poll_stored_ends_with_its_cause(harness, git, monkeypatch):
    git.commit(settings("a"))
    app = harness.until_ready(harness.apply(from_git(git)))
    next_poll(harness)
    git.stop()
    with monkeypatch.context() as dying:
        dying.setattr(subscriptions, "finish", lambda endings: None)
        next_poll(harness)
    assert harness.condition(app, "SourceReady")["status"] == "False"
    git.start()
    Subscription.objects.update(lease_until="2000-01-01T00:00:00Z")
    harness.settle()
    assert harness.condition(app, "SourceReady")["status"] == "True"


def test_a_chart_repository_that_hangs_holds_up_no_other_bundle_of_the_same_branch(harness, git, released):
    git.commit(settings("a"))
    with ChartServer() as slow:
        register(slow.origin, "slow")
        slow.intercept = lambda request: released.wait(60) and None
        for number in range(10):
            harness.apply(from_git(git, name=f"late-{number}", chart={"repository": slow.url, "name": "shop"}))
        prompt = harness.apply(from_git(git))
        pollers.start_due()
        eventually(lambda: len(revisions_of(prompt)) == 2, 10)
        released.set()


def test_renders_that_hang_hold_up_no_other(harness, git, monkeypatch, released):
    hanging, render = [], looks.render

    def slow_or_not(request):
        if request.name != "app":
            hanging.append(request.name)
            released.wait(60)
        return render(request)

    monkeypatch.setattr(looks, "render", slow_or_not)
    monkeypatch.setattr("controlplane.engine.sources.room.SLICE_SECONDS", 0.1)
    git.commit(settings("a"))
    for number in range(8):
        git.tag(f"v{number}")
        harness.apply(from_git(git, ref=f"v{number}", name=f"late-{number}"))
    pollers.start_due()
    eventually(lambda: len(hanging) >= 4)
    prompt = harness.apply(from_git(git))
    pollers.start_due()
    eventually(lambda: len(revisions_of(prompt)) == 2, 10)


def test_a_host_that_hangs_gets_only_some_of_the_polls(harness, git, monkeypatch, released):
    asked = []
    monkeypatch.setattr(polls, "poll", lambda address, token: asked.append(address) or not released.wait(60))
    addresses = [f"https://slow.example/{number}.git main" for number in range(pollers.MOST_POLLS)]
    monkeypatch.setattr(subscriptions, "due_addresses", lambda: [*addresses, "git@git.example:shop.git main"])
    pollers.start_due()
    eventually(lambda: "git@git.example:shop.git main" in asked, 5)


def test_a_chart_does_not_wait_for_a_cluster_that_is_known_to_be_down(harness, git, proxy):
    git.commit(chart({"settings.yaml": SETTINGS}, folder="deploy"))
    app = harness.apply(make(CLUSTER_BUNDLE, "app", spec=from_git(git)["spec"]))
    Cluster.objects.update(health=Reachability.UNREACHABLE, health_message="no answer")
    polls.poll(*subscriptions.due_addresses(), uuid4())
    obstacle = Resource.objects.get(name="app").origin["obstacle"]
    assert (obstacle["reason"], "no answer" in obstacle["message"], len(revisions_of(app))) == (
        "ClusterFailed",
        True,
        1,
    )


def test_a_render_that_breaks_down_is_a_plans_error_and_quotes_no_secret(harness, git, monkeypatch):
    git.commit(chart({"settings.yaml": SETTINGS}, folder="deploy"))
    monkeypatch.setattr(looks, "render", lambda request: int(request.source.helm.secret_values["password"]))
    [plan] = harness.plan(from_git(git, helm={"secretValues": {"password": "correct-horse"}}))
    assert ("ValueError" in plan["error"], "correct-horse" in plan["error"]) == (True, False)


def test_what_shows_or_changes_no_rendered_object_loads_none(harness, git, api, monkeypatch):
    objects = [config_map(f"c-{number}", text="x" * 300) for number in range(25)]
    git.commit({"deploy/all.yaml": manifests(*objects)})
    app = harness.until_ready(harness.apply(from_git(git)))
    harness.settle()
    version, loads, load = feed.latest_version(), [], blobs.load
    monkeypatch.setattr(blobs, "load", lambda lists: loads.append(step) or load(lists))

    step, commit = "a commit elsewhere", git.commit({"README.md": "elsewhere"})
    next_poll(harness)
    step, path = "list", path_of(app).removesuffix("/app")
    [listed] = api("GET", path).json()["items"]
    step = "get"
    assert api("GET", path_of(app)).json() == listed
    step = "watch"
    watch = api("GET", f"{path}?watch=true&resourceVersion={version}&timeoutSeconds=1")
    event = json.loads(next(filter(None, watch.streaming_content)))
    watch.close()
    assert (event["object"]["spec"], listed["spec"]) == (app["spec"], app["spec"])
    assert (listed["status"]["source"]["revision"], loads) == (commit, [])
