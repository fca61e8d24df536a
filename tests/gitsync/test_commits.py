"""A commit is saved whole or not at all, and removes only what the guard allows."""

import pytest

from controlplane.engine.models import InventoryItem, Run
from controlplane.engine.reconcile import transactions
from controlplane.fleets import decisions
from controlplane.store.models import FeedEntry, Resource, Revision
from controlplane.store.writes import changes
from reconcilers.testing.harness import TESTER
from tests.gitsync.support import GITSYNCS, generations, row
from tests.sourced.support import chart, data_of, next_poll
from tests.support.objects import CONFIG_MAP, config_map, reasons_of, refused_fields

KEEP = {"annotations": {"controlplane.internal/prune": "false"}}


def test_commits_create_change_and_delete_and_then_all_is_silent(harness, folder):
    sync = harness.until_ready(folder.start(folder.app("a"), folder.app("b"), folder.fleet()))
    assert (sync["status"]["resources"], sync["status"]["healthy"]) == (3, 3)
    assert [data_of(harness, name) for name in ("a", "b", "shop")] == [{"version": "1"}] * 3

    commit = folder.push(folder.app("a", "2"), folder.app("c"), without=["b"])
    harness.until_ready(sync)
    assert generations() == {"a": 2, "c": 1, "shop": 1}
    assert (data_of(harness, "a"), data_of(harness, "b")) == ({"version": "2"}, None)
    assert folder.saved(sync) == (True, f"All of commit {commit[:12]} is saved.")
    revision = Revision.objects.get(name="a", number=2)
    assert (revision.channel, revision.message) == ("gitsync", f"For GitSync platform, commit {commit[:12]}")

    harness.settle()
    before = [model.objects.count() for model in (FeedEntry, Revision, Run)]
    next_poll(harness)
    harness.run_pass(sync)
    assert [model.objects.count() for model in (FeedEntry, Revision, Run)] == before

    harness.act("rollback", sync, 2)
    harness.until_ready(sync)
    assert [data_of(harness, name) for name in "abc"] == [{"version": "1"}, {"version": "1"}, None]


@pytest.mark.parametrize("fault", ["invalid", "namesake", "cycle"])
def test_one_fault_keeps_the_whole_commit_from_being_saved(harness, folder, fault):
    sync = harness.until_ready(folder.start(*map(folder.app, "abc")))
    harness.apply(folder.app("taken"))
    bad, words = {
        "invalid": (folder.app("z", maxPrune="many"), ["spec.maxPrune", "platform/z.yaml", "line 1"]),
        "namesake": (folder.app("taken", "2"), ["is not ours", "platform/taken.yaml", "line 1"]),
        "cycle": (folder.app("z", dependsOn=[{"name": "z"}]), ["makes a cycle", "platform/z.yaml"]),
    }[fault]
    runs, events = len(harness.runs(sync)), len(harness.events(sync))
    folder.push(folder.app("a", "2"), folder.app("d"), bad, without=["b"])
    is_saved, message = folder.saved(sync)
    assert (is_saved, [word for word in words if word not in message]) == (False, [])
    assert generations() == dict.fromkeys(["a", "b", "c", "taken"], 1)
    assert sorted(InventoryItem.objects.filter(is_stored=True).values_list("name", flat=True)) == ["a", "b", "c"]
    assert [run["actions"] for run in harness.runs(sync)[runs:]] == [[]]
    assert not [reason for reason in reasons_of(harness.events(sync)[events:]) if reason.startswith("Creating")]
    assert harness.condition(sync, "Stalled")["status"] == "True"

    folder.push(without=[bad["metadata"]["name"]])
    harness.until_ready(sync)
    assert generations() == {"a": 2, "c": 1, "d": 1, "taken": 1}


def test_a_failure_at_the_very_end_stores_nothing(harness, folder, monkeypatch):
    sync = harness.until_ready(folder.start(*map(folder.app, "abc")))
    finish = transactions._Transaction.finish
    with monkeypatch.context() as patched:
        patched.setattr(transactions._Transaction, "finish", lambda *arguments: finish(*arguments) or 1 / 0)
        folder.push(folder.app("a", "2"), folder.app("d"), without=["b"])
    assert (generations(), folder.saved(sync)[0]) == (dict.fromkeys("abc", 1), False)
    harness.advance(5)
    harness.until_ready(sync)
    assert generations() == {"a": 2, "c": 1, "d": 1}


def test_what_has_no_place_is_refused_with_its_file(harness, folder):
    sync = folder.start(folder.fleet(), cluster=None)

    def refusal(document):
        folder.push(document | {"metadata": document["metadata"] | {"name": "x"}})
        message = harness.condition(sync, "SourceReady")["message"]
        assert "platform/x.yaml" in message
        return message

    assert "go into a bundle" in refusal(config_map("x"))
    assert "spec.cluster" in refusal(folder.app("x"))
    harness.apply(folder.sync())
    assert "sandbox alone" in refusal(folder.app("x", metadata={"clusterName": "east"}))
    folder.git.commit({"platform/y.yaml": "apiVersion: controlplane.internal/v1\nkind: Fleet\nmetadata: {name: x}"})
    folder.push(folder.fleet("x"))
    assert "Fleet x is there twice" in harness.condition(sync, "SourceReady")["message"]
    assert generations("Fleet") == {"shop": 1}


def test_a_source_that_needs_a_cluster_is_refused(harness, folder):
    git = folder.sync()["spec"]["source"]
    for field, value in {
        "chart": {"repository": folder.git.origin, "name": "shop"},
        "substituteFrom": [{"kind": "Secret", "name": "variables"}],
    }.items():
        sync = folder.sync(source=git | {field: value})
        assert list(refused_fields(lambda sync=sync: harness.apply(sync))) == [f"spec.source.{field}"]
    assert list(refused_fields(lambda: harness.apply(folder.sync(source=None)))) == ["spec.source"]
    folder.git.commit(chart({}, folder="platform"))
    sync = harness.apply(folder.sync())
    harness.settle()
    assert "is a chart" in harness.condition(sync)["message"]


def test_an_object_moves_between_two_bundles_of_one_commit_and_through_a_rename(harness, folder):
    moving = config_map("moving")
    sync = harness.until_ready(folder.start(folder.app("a", objects=[config_map("a"), moving]), folder.app("b")))
    uid = harness.cluster.get(CONFIG_MAP, "moving")["metadata"]["uid"]
    folder.commit(folder.app("a"), folder.app("b", objects=[config_map("b"), moving]))
    with pytest.MonkeyPatch.context() as patched:
        # So that the commit's own transaction has to move it.
        patched.setattr("controlplane.engine.inventory.transfers.possible_takers", lambda *arguments: [])
        next_poll(harness)
    assert InventoryItem.objects.get(name="moving").owner.name == "b"
    folder.push(folder.app("c", objects=[config_map("b"), moving]), without=["b"])
    harness.until_ready(sync)
    assert harness.cluster.get(CONFIG_MAP, "moving")["metadata"]["uid"] == uid
    assert InventoryItem.objects.get(name="moving").owner.name == "c"


def test_a_commit_that_deletes_too_much_waits_whole_for_confirm(harness, folder, api):
    sync = harness.until_ready(folder.start(*map(folder.app, "abc")))
    folder.push(folder.app("c", "2"), without="ab")
    assert (harness.condition(sync)["reason"], generations()) == ("PruneNeedsConfirmation", dict.fromkeys("abc", 1))
    assert api("POST", f"{GITSYNCS}/platform/confirm").status_code == 200
    harness.until_ready(sync)
    assert generations() == {"c": 2}

    folder.git.commit({"platform/README.md": "Empty."})
    folder.push(without="c")
    assert "allowEmpty" in harness.condition(sync, "SourceReady")["message"]
    assert list(refused_fields(lambda: harness.apply(folder.sync(cluster="east")))) == ["spec.cluster"]
    harness.apply(folder.sync(allowEmpty=True))
    harness.until(lambda: not generations())


def test_a_mark_keeps_a_resource_and_so_does_deleting_the_gitsync(harness, folder, api):
    sync = harness.until_ready(folder.start(folder.app("a", metadata=KEEP), folder.app("b"), folder.fleet()))
    folder.push(without="a")
    assert (row("a").owner_id, row("a").deleted_at) == (None, None)
    assert api("DELETE", f"{GITSYNCS}/platform").status_code < 300
    harness.until(lambda: harness.get(sync) is None)
    assert (generations(), row("shop", "Fleet").owner_id) == (dict.fromkeys(["a", "b", "shop"], 1), None)

    again = harness.apply(
        folder.sync(onDelete="Delete", metadata={"annotations": {"controlplane.internal/adopt": "true"}})
    )
    harness.until_ready(again)
    harness.act("delete", again)
    harness.until(lambda: harness.get(again) is None)
    # The Fleet's own onDeselect keeps its member.
    assert (generations(), generations("Fleet")) == ({"a": 1, "shop": 1}, {})


def test_neither_saving_nor_pruning_waits_for_health(harness, folder):
    waiting = folder.fleet(waves=[{"name": "prod", "approval": "Required"}])
    sync = folder.start(waiting, folder.app("a"), folder.app("b"))
    folder.push(folder.app("a", "2"), without="b")
    assert (generations(), folder.saved(sync)[0]) == ({"a": 2}, True)
    status, ready = harness.get(sync)["status"], harness.condition(sync)
    assert (status["resources"], status["healthy"], ready["status"]) == (2, 1, "False")
    assert "Fleet shop" in ready["message"]
    assert "approval" in ready["message"]


def test_a_commit_waits_for_a_namesake_that_is_still_going(harness, folder):
    sync = harness.until_ready(folder.start(*map(folder.app, "abc")))
    harness.act("pause", folder.app("b"))
    folder.push(without="b")
    folder.push(folder.app("a", "2"), folder.app("b", "2"))
    assert (generations(), "only once it has gone" in folder.saved(sync)[1]) == ({"a": 1, "c": 1}, True)
    harness.act("resume", folder.app("b"))
    harness.until_ready(sync)
    assert [data_of(harness, name) for name in "ab"] == [{"version": "2"}] * 2


def test_a_pause_holds_commits_and_a_plan_lists_them(harness, folder, api):
    sync = harness.until_ready(folder.start(*map(folder.app, "abc")))
    harness.act("pause", sync)
    folder.commit(folder.app("a", "2"), folder.app("d"), without="b", branch="next")
    [plan, *_] = api("GET", f"{GITSYNCS}/platform/plan?ref=next").json()["items"]
    assert {one["name"]: one["action"] for one in plan["changes"]} == {"a": "change", "d": "create", "b": "delete"}
    inner = {one["name"]: [change["action"] for change in one["plan"]["changes"]] for one in plan["changes"]}
    assert inner == {"a": ["change"], "d": ["create"], "b": ["delete"]}
    folder.commit(folder.app("b"), folder.app("e", objects=[config_map("c")]), without="c", branch="next")
    [plan] = api("GET", f"{GITSYNCS}/platform/plan?ref=next").json()["items"]
    inner = {one["name"]: (one["action"], one["plan"]["changes"]) for one in plan["changes"]}
    assert (inner["c"], inner["e"][0]) == (("delete", []), "create")
    folder.push(folder.app("a", "2"))
    assert (generations(), folder.saved(sync)[0]) == (dict.fromkeys("abc", 1), False)
    harness.act("resume", sync)
    harness.until_ready(sync)
    assert generations()["a"] == 2


def test_the_plan_of_a_new_one_names_the_file_of_a_fault(harness, folder):
    folder.commit(folder.app("a"), folder.fleet(), folder.app("z", maxPrune="many"))
    changes = {one["name"]: one for one in harness.plan(folder.sync())[0]["changes"]}
    assert {name: one["action"] for name, one in changes.items()} == {"a": "create", "shop": "create", "z": "error"}
    assert "platform/z.yaml" in changes["z"]["message"]
    assert not Resource.objects.exists()


def test_the_dashboard_shows_it_and_links_to_its_resources(harness, folder, browser):
    sync = harness.until_ready(folder.start(folder.app("a"), folder.fleet()))
    page = browser.get(f"/admin/resources/{sync['metadata']['uid']}/").content.decode()
    assert [
        text for text in ("All of commit", str(row("a").pk), str(row("shop", "Fleet").pk)) if text not in page
    ] == []


def test_the_status_follows_what_a_resource_waits_for_and_its_page_names_the_commits_author(harness, folder, browser):
    sync = folder.start(folder.fleet(waves=[{"name": "all", "approval": "Required", "soak": "1h"}]))
    harness.until(lambda: "waits for approval" in harness.condition(sync)["message"])
    with changes(TESTER) as batch:
        decisions.approve(batch, harness.target(folder.fleet()), "all", 1)
    harness.until(lambda: "soaks" in harness.condition(sync)["message"], 10)
    page = browser.get(f"/admin/resources/{Resource.objects.get(kind='Fleet').pk}/").text
    assert "</strong> proposed by Developer and tester, by" in page
