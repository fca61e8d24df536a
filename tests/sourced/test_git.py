"""Bundles that follow a folder in Git."""

import threading
from uuid import uuid4

import pytest

from controlplane.engine.sources import looks, pollers, polls
from controlplane.queue import subscriptions
from controlplane.repositories.models import Repository
from controlplane.store.models import FeedEntry, Resource, Subscription
from reconcilers.testing.waiting import eventually
from tests.sourced.support import data_of, from_git, manifests, next_poll, path_of, revisions_of, shown, sourced
from tests.support.objects import CONFIG_MAP, bundle, config_map, reasons_of, refused_fields
from tests.support.repositories import GitServer


def settings(value, path="deploy", name="settings"):
    return {f"{path}/settings.yaml": manifests(config_map(name, mode=value))}


@pytest.fixture
def renders(monkeypatch):
    """The name of each bundle that is rendered."""
    names, render = [], looks.render
    monkeypatch.setattr(looks, "render", lambda request: names.append(request.name) or render(request))
    return names


def test_a_commit_is_a_revision_with_its_author_subject_and_rendered_diff(harness, git, api):
    first = git.commit(settings("a"))
    app = harness.until_ready(harness.apply(from_git(git)))
    assert (data_of(harness, "settings"), app["status"]["source"]["revision"]) == ({"mode": "a"}, first)
    assert "objects" not in app["spec"]
    assert api("GET", f"{path_of(app)}/objects").json() == {"items": [config_map("settings", mode="a")]}

    second = git.commit(settings("b"), "Switch the mode", "Release Manager")
    next_poll(harness)
    assert data_of(harness, "settings") == {"mode": "b"}
    assert harness.get(app)["metadata"]["generation"] == app["metadata"]["generation"] + 1
    revision = revisions_of(app)[-1]
    assert (revision["operation"], revision["author"]) == ("render", "Release Manager")
    assert (revision["message"], revision["source"]) == (f"Switch the mode ({second[:12]})", {"revision": second})
    assert revision["diff"] == [{"field": "spec.objects[ConfigMap/settings].data.mode", "from": "a", "to": "b"}]


def test_a_bundle_is_not_ready_for_a_source_that_is_yet_to_be_rendered(harness, git):
    git.commit(settings("a") | settings("b", "other"))
    app = harness.until_ready(harness.apply(from_git(git)))
    harness.apply(from_git(git, "other"))
    harness.run_pass(app)
    assert (harness.condition(app)["status"], harness.condition(app)["reason"]) == ("False", "Rendering")
    assert data_of(harness, "settings") == {"mode": "a"}
    harness.until_ready(app)
    assert data_of(harness, "settings") == {"mode": "b"}


def test_an_idle_poll_and_the_same_document_again_cost_one_request_and_store_nothing(harness, git, renders, proxy):
    git.commit(settings("a"))
    app = harness.until_ready(harness.apply(from_git(git)))
    harness.settle()
    before = FeedEntry.objects.count(), harness.runs(app), harness.events(app), len(proxy.writes)
    git.requests.clear()
    harness.apply(from_git(git))
    harness.apply(harness.get(app))
    next_poll(harness)
    assert (git.polls, git.fetches, renders) == (1, 0, ["app"])
    assert (FeedEntry.objects.count(), harness.runs(app), harness.events(app), len(proxy.writes)) == before


def test_a_commit_to_one_of_many_costs_one_fetch_and_one_render(harness, git, renders, proxy):
    names = [f"app-{number}" for number in range(5)]
    git.commit({path: text for name in names for path, text in settings("a", name, name).items()})
    apps = [harness.apply(from_git(git, name, name=name)) for name in names]
    apps = [harness.until_ready(app) for app in apps]
    for log in (git.requests, renders):
        log.clear()
    writes, commit = len(proxy.writes), git.commit(settings("b", "app-3", "app-3"))
    next_poll(harness)
    assert (git.polls, git.fetches, renders) == (1, 1, ["app-3"])
    assert {request.path.partition("?")[0].rpartition("/")[2] for request in proxy.writes[writes:]} == {"app-3"}
    assert [len(revisions_of(app)) for app in apps] == [2, 2, 2, 3, 2]
    assert {shown(harness, app)["revision"] for app in apps} == {commit}


def test_an_annotated_tag_wins_over_a_branch_of_its_name(harness, git):
    tagged = git.commit(settings("tagged"))
    git.tag("v1", annotated=True)
    app = harness.until_ready(harness.apply(from_git(git, ref="v1")))
    git.commit(settings("branch"), branch="v1")
    for _ in range(2):
        next_poll(harness)
    assert (shown(harness, app)["revision"], len(revisions_of(app))) == (tagged, 2)


def test_with_git_down_nothing_is_deleted_and_healing_plans_and_rollback_work(harness, git, api):
    first = git.commit(settings("a"))
    app = harness.until_ready(harness.apply(from_git(git)))
    git.commit(settings("b"))
    next_poll(harness)
    git.stop()
    next_poll(harness)
    assert harness.condition(app, "SourceReady")["status"] == "False"
    assert (harness.condition(app)["status"], Resource.objects.get(name="app").state) == ("True", "Failing")
    assert reasons_of(harness.events(app)).count("FetchFailed") == 1

    harness.cluster.delete(CONFIG_MAP, "settings")
    harness.until(lambda: data_of(harness, "settings") == {"mode": "b"})
    [plan] = api("GET", f"{path_of(app)}/plan").json()["items"]
    assert (plan["error"], plan["changes"]) == ("", [])
    harness.act("rollback", app, 2)
    harness.until(lambda: data_of(harness, "settings") == {"mode": "a"})

    git.start()
    next_poll(harness)
    assert harness.until_ready(app)["status"]["source"] == {"revision": first, "rolledBack": True}


def test_a_rollback_holds_until_the_folder_next_changes(harness, git):
    git.commit(settings("a"))
    app = harness.until_ready(harness.apply(from_git(git)))
    git.commit(settings("b"))
    next_poll(harness)
    harness.act("rollback", app, 1)
    git.commit({"README.md": "elsewhere"})
    harness.act("reconcile", app)
    next_poll(harness)
    assert data_of(harness, "settings") == {"mode": "a"}
    assert harness.condition(app, "SourceReady")["reason"] == "RolledBack"
    git.commit(settings("c"))
    next_poll(harness)
    assert data_of(harness, "settings") == {"mode": "c"}
    assert "rolledBack" not in shown(harness, app)


def test_a_rollback_to_other_settings_does_not_miss_a_fix_that_was_pushed_while_git_was_down(harness, git):
    git.commit(settings("${mode}-1"))
    app = harness.until_ready(harness.apply(from_git(git, substitute={"mode": "a"})))
    git.commit(settings("${mode}-2"))
    harness.until_ready(harness.apply(from_git(git, substitute={"mode": "b"})))
    git.stop()
    harness.act("rollback", app, 2)
    harness.until(lambda: data_of(harness, "settings") == {"mode": "a-1"})
    git.commit(settings("${mode}-3"))
    git.start()
    next_poll(harness)
    assert data_of(harness, "settings") == {"mode": "a-3"}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"deploy/settings.yaml": "kind: [\n"}, "deploy/settings.yaml"),
        ({"deploy/settings.yaml": "# nothing\n"}, "allowEmpty"),
        ({"deploy/more.yaml": manifests(config_map("far", {"namespace": "kube-system"}))}, "deploy/more.yaml"),
        (
            {"deploy/more.yaml": manifests(*(config_map(name, {"namespace": "kube-system"}) for name in "abc"))},
            "line 1), and 2 more",
        ),
        ({"deploy": None, "README.md": "gone"}, "deploy"),
    ],
)
def test_a_bad_commit_changes_nothing_says_why_and_is_rendered_once(harness, git, proxy, renders, change, words):
    good = git.commit(settings("a"))
    app = harness.until_ready(harness.apply(from_git(git)))
    writes = len(proxy.writes)
    git.commit(change)
    next_poll(harness)
    condition = harness.condition(app, "SourceReady")
    assert condition["status"] == "False"
    assert words in condition["message"]
    assert (shown(harness, app)["revision"], len(revisions_of(app)), len(proxy.writes)) == (good, 2, writes)
    if condition["reason"] == "RenderFailed":
        next_poll(harness)
        assert len(renders) == 2
    git.commit(settings("b") | {"deploy/more.yaml": None})
    next_poll(harness)
    assert harness.condition(harness.until_ready(app), "SourceReady")["status"] == "True"


def test_a_wrong_ref_or_an_unregistered_private_address_stalls_a_new_bundle(harness, git):
    git.commit(settings("a"))
    app = harness.apply(from_git(git, ref="nope"))
    harness.until(lambda: harness.condition(app, "Stalled")["status"] == "True")
    assert "nope" in harness.condition(app)["message"]
    Repository.objects.all().delete()
    git.requests.clear()
    harness.apply(from_git(git))
    harness.until(lambda: harness.condition(app)["reason"] == "NotAllowed")
    assert not git.requests


@pytest.mark.parametrize(
    ("source", "field"),
    [
        ({}, "spec.source"),
        ({"git": {"url": "file:///etc"}}, "spec.source.git.url"),
        ({"git": {"url": "https://user:token@git.example/a.git"}}, "spec.source.git.url"),
        ({"git": {"url": "https://git.example/a.git", "ref": "--upload-pack=x"}}, "spec.source.git.ref"),
        ({"git": {"url": "https://git.example/a.git", "path": "a/../.."}}, "spec.source.git.path"),
        ({"git": {"url": "git@git.example:a.git"}, "interval": "0s"}, "spec.source.interval"),
    ],
)
def test_a_bad_source_is_refused_with_its_field(harness, source, field):
    assert list(refused_fields(lambda: harness.apply(sourced(source)))) == [field]


def test_a_bundle_goes_from_pushed_to_sourced_and_back_with_the_same_objects(harness, git, api):
    git.commit(settings("a"))
    app = harness.until_ready(harness.apply(bundle(config_map("settings", mode="a"))))
    uid = harness.cluster.get(CONFIG_MAP, "settings")["metadata"]["uid"]
    harness.apply(from_git(git))
    harness.run_pass(app)
    assert harness.until_ready(app)["status"]["source"]
    refusal = api("PUT", f"{path_of(app)}/objects", manifests(config_map("other")))
    assert (refusal.status_code, "beside spec.source" in refusal.json()["message"]) == (422, True)

    harness.act("rollback", app, 1)
    status = harness.until_ready(app)["status"]
    assert "source" not in status
    assert (harness.condition(app, "SourceReady"), Subscription.objects.count()) == ({}, 0)
    assert harness.cluster.get(CONFIG_MAP, "settings")["metadata"]["uid"] == uid


def test_a_deleted_bundle_is_restored_without_git(harness, git):
    git.commit(settings("a"))
    app = harness.until_ready(harness.apply(from_git(git)))
    git.stop()
    harness.act("delete", app)
    harness.until(lambda: harness.get(app) is None)
    assert data_of(harness, "settings") is None
    harness.act("restore", app)
    harness.until(lambda: data_of(harness, "settings") == {"mode": "a"})


def test_a_plan_renders_a_new_source_or_another_ref_and_stores_nothing(harness, git, api):
    git.commit(settings("a"))
    [plan] = harness.plan(from_git(git))
    assert [(change["action"], change["name"]) for change in plan["changes"]] == [("create", "settings")]
    assert not Resource.objects.exists()

    app = harness.until_ready(harness.apply(from_git(git)))
    proposed = git.commit(settings("b"), branch="proposal")
    [plan] = api("GET", f"{path_of(app)}/plan?ref=proposal").json()["items"]
    assert plan["source"]["revision"] == proposed
    assert plan["changes"][0]["diff"] == [{"field": "data.mode", "from": "a", "to": "b"}]
    [plan] = api("GET", f"{path_of(app)}/plan?ref=nope").json()["items"]
    assert "nope" in plan["error"]
    assert (len(revisions_of(app)), data_of(harness, "settings")) == (2, {"mode": "a"})


def test_a_render_that_an_edit_overtook_stores_nothing(harness, git, monkeypatch):
    git.commit(settings("old") | settings("new", "other"))
    app, render = harness.apply(from_git(git)), looks.render

    def overtaken(request):
        monkeypatch.setattr(looks, "render", render)
        harness.apply(from_git(git, "other"))
        return render(request)

    monkeypatch.setattr(looks, "render", overtaken)
    harness.until_ready(app)
    rendered = [one["content"]["spec"]["objects"] for one in revisions_of(app) if one["operation"] == "render"]
    assert rendered == [[config_map("settings", mode="new")]]


def test_a_push_during_a_poll_and_a_poll_that_died_both_get_another(harness, git):
    git.commit(settings("a"))
    harness.until_ready(harness.apply(from_git(git)))
    harness.advance(61)
    [address] = subscriptions.due_addresses()
    [claim] = subscriptions.claim(address, uuid4())
    assert subscriptions.look_now(lambda url: url == git.url) == 1
    assert not polls.poll(address, uuid4())
    subscriptions.finish([claim.ending("anything")])
    assert subscriptions.claim(address, uuid4())[0].seen == ""

    git.commit(settings("b"))
    Subscription.objects.update(lease_until="2000-01-01T00:00:00Z")
    harness.until(lambda: data_of(harness, "settings") == {"mode": "b"})


def test_a_repository_that_hangs_holds_up_no_other(harness, git):
    is_asked, released = threading.Event(), threading.Event()
    with GitServer() as slow:
        Repository.objects.create(
            name="slow", url=slow.origin, encrypted_secrets=Repository.objects.get().encrypted_secrets
        )
        slow.intercept = lambda request: is_asked.set() or (released.wait(60) and None)
        slow.commit(settings("a", name="late"))
        git.commit(settings("a"))
        late = harness.apply(from_git(slow, name="late"))
        pollers.start_due()
        assert is_asked.wait(30)
        prompt = harness.apply(from_git(git))
        pollers.start_due()
        eventually(lambda: len(revisions_of(prompt)) == 2, 10)
        assert len(revisions_of(late)) == 1
        released.set()
        eventually(lambda: len(revisions_of(late)) == 2 and not pollers._running)
