"""What a kind's author can rely on."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection
from django.utils import timezone

from controlplane.engine.worker import batches, scheduler
from controlplane.kinds.registry import installed
from controlplane.queue import leases
from controlplane.store.errors import Invalid
from controlplane.store.models import Resource, Work
from reconcilers import FieldError, Stall, Step, Wait
from reconcilers.testing import eventually
from tests.support.objects import CONFIG_MAP, SERVICE, config_map, make
from tests.support.widgets import widget, widget_provider


def work_of(resource):
    return Work.objects.get(pk=resource["metadata"]["uid"])


def serve(harness, render, **options):
    harness.install(widget_provider(Step("only", render=render), **options))


def in_another_thread(function):
    def run():
        try:
            function()
        finally:
            connection.close()

    return ThreadPoolExecutor(1).submit(run)


def test_the_step_sees_the_latest_state(harness):
    seen = []
    serve(harness, lambda parent: seen.append(parent.spec.text))
    harness.apply(widget(text="first"))
    harness.run_due()
    harness.apply(widget(text="second"))
    harness.apply(widget(text="third"))
    harness.run_due()
    assert seen == ["first", "third"]


@pytest.mark.parametrize("change", ["edit", "delete"])
def test_a_childs_change_wakes_its_owner_alone(harness, widgets, change):
    one = harness.until_ready(harness.apply(widget(config_map("a", key="1"))))
    two = harness.until_ready(harness.apply(widget(config_map("b", key="1"), name="two")))
    if change == "edit":
        harness.cluster.patch(CONFIG_MAP, "a", {"data": {"key": "2"}})
    else:
        harness.cluster.delete(CONFIG_MAP, "a")
    eventually(lambda: work_of(one).triggers == ["child"])
    assert work_of(two).due_at is None


def test_an_object_outside_the_inventory_wakes_nobody(harness, widgets):
    one = harness.until_ready(harness.apply(widget(config_map("a", key="1"))))
    marker = harness.until_ready(harness.apply(widget(config_map("marker"), name="two")))
    ours = harness.cluster.get(CONFIG_MAP, "a")["metadata"]
    reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": "a", "uid": ours["uid"]}
    harness.cluster.create(config_map("plain"))
    harness.cluster.create(config_map("lookalike", {"labels": ours["labels"], "ownerReferences": [reference]}))
    harness.cluster.delete(CONFIG_MAP, "lookalike")
    # Events come in order, so once the marker's is in, the others have been handled.
    harness.cluster.delete(CONFIG_MAP, "marker")
    eventually(lambda: work_of(marker).due_at)
    assert work_of(one).due_at is None


def test_a_parent_that_disappears_gets_no_pass(harness):
    calls = []
    serve(harness, calls.append)
    created = harness.apply(widget())
    claimed = leases.claim(harness.entry.pk)
    harness.act("abandon", created)
    batches.run_batch(harness.entry.pk, claimed)
    assert calls == []
    assert not Work.objects.exists()


def test_reordering_finalizers_writes_nothing(harness):
    serve(harness, lambda parent: parent.finalizers.reverse())
    ready = harness.until_ready(harness.apply(widget(metadata={"finalizers": ["example.com/a", "example.com/b"]})))
    harness.run_pass(ready)
    assert harness.get(ready) == ready


def test_status_survives_a_failure_and_retries_slow_down(harness):
    def fail(parent):
        parent.status.note = "got this far"
        raise RuntimeError("no luck")

    serve(harness, fail)
    created, delays = harness.apply(widget()), []
    for _ in range(4):
        harness.run_pass(created)
        work = work_of(created)
        delays.append((work.due_at - work.passed_at).total_seconds())
    assert harness.get(created)["status"]["note"] == "got this far"
    assert harness.condition(created)["message"] == "Step only: RuntimeError: no luck"
    assert delays == sorted(set(delays))
    assert delays[-1] >= 3
    assert len(harness.runs(created)) == 1
    assert [(event["reason"], event["count"]) for event in harness.events(created)] == [("ReconcileError", 4)]


def test_success_resets_the_backoff(harness):
    serve(harness, lambda parent: 1 / len(parent.spec.text) and None)
    created = harness.apply(widget())
    harness.run_pass(created)
    assert work_of(created).failures == 1
    harness.until_ready(harness.apply(widget(text="mended")))
    assert (work_of(created).failures, work_of(created).due_at) == (0, None)


def test_an_edit_during_a_pass_survives_and_brings_another(harness):
    def note(parent):
        parent.status.note = parent.spec.text
        if parent.spec.text == "old":
            harness.apply(widget(text="new"))

    serve(harness, note)
    created = harness.apply(widget(text="old"))
    harness.run_pass(created)
    between = harness.get(created)
    assert (between["spec"]["text"], between["status"]["note"]) == ("new", "old")
    assert (between["metadata"]["generation"], between["status"]["observedGeneration"]) == (2, 1)
    harness.run_due()
    assert harness.get(created)["status"]["note"] == "new"


def test_a_step_cannot_change_the_spec(harness):
    def meddle(parent):
        parent.spec.text = parent.labels["mine"] = "changed"
        parent.spec.objects[0]["data"]["key"] = "changed"

    serve(harness, meddle)
    created = harness.apply(widget(config_map("a", key="1"), text="kept"))
    ready = harness.until_ready(created)
    assert ready["spec"] == created["spec"]
    assert "labels" not in ready["metadata"]


def test_ten_changes_during_a_pass_bring_exactly_one_more(harness):
    entered, release, seen = threading.Event(), threading.Event(), []

    def hold(parent):
        seen.append(parent.spec.text)
        entered.set()
        release.wait(60)

    serve(harness, hold)
    harness.apply(widget(text="start"))
    worker = in_another_thread(harness.run_due)
    assert entered.wait(60)
    for number in range(10):
        harness.apply(widget(text=str(number)))
        assert leases.claim(harness.entry.pk) == []
    release.set()
    worker.result()
    harness.run_due()
    assert seen == ["start", "9"]


def test_dropping_the_last_finalizer_removes_the_parent(harness):
    step = Step(
        "only",
        render=lambda parent: parent.finalizers.append("example.com/ours"),
        delete=lambda parent: parent.finalizers.remove("example.com/ours"),
    )
    harness.install(widget_provider(step))
    ready = harness.until_ready(harness.apply(widget()))
    assert ready["metadata"]["finalizers"] == ["example.com/ours"]
    harness.act("delete", ready)
    harness.run_pass(ready)
    assert harness.get(ready) is None
    assert harness.runs(ready)[-1]["outcome"] == "Deleted"


def test_a_finalizer_added_during_a_pass_is_kept(harness):
    def add_both(parent):
        parent.finalizers.append("example.com/ours")
        harness.act("patch", widget(), {"metadata": {"finalizers": ["example.com/theirs"]}})

    serve(harness, add_both)
    created = harness.apply(widget())
    harness.run_pass(created)
    assert harness.get(created)["metadata"]["finalizers"] == ["example.com/ours", "example.com/theirs"]


def test_deletion_waits_for_someone_elses_finalizer(harness, widgets):
    ready = harness.until_ready(harness.apply(widget(config_map("a"), metadata={"finalizers": ["example.com/x"]})))
    harness.act("delete", ready)
    harness.run_due()
    assert harness.cluster.get(CONFIG_MAP, "a") is None
    assert "example.com/x" in harness.condition(ready)["message"]
    harness.act("patch", ready, {"metadata": {"finalizers": None}})
    harness.run_due()
    assert harness.get(ready) is None


def test_delete_hooks_run_in_order_and_an_error_keeps_the_children(harness):
    calls = []

    def refuse(parent):
        calls.append("second")
        raise RuntimeError("not now")

    first = Step("first", render=lambda parent: config_map("a"), delete=lambda parent: calls.append("first"))
    steps = first, Step("second", delete=refuse), Step("third", delete=lambda parent: calls.append("third"))
    harness.install(widget_provider(*steps, finalizer="example.com/ours"))
    ready = harness.until_ready(harness.apply(widget()))
    harness.act("delete", ready)
    harness.run_pass(ready)
    assert calls == ["first", "second"]
    assert harness.events(ready)[-1]["reason"] == "ModuleDeleteError"
    assert harness.get(ready)["metadata"]["finalizers"] == ["example.com/ours"]
    assert harness.cluster.get(CONFIG_MAP, "a")


def test_a_wait_sets_a_timer_and_is_no_failure(harness):
    def wait(parent):
        raise Wait("the kettle is on", seconds=100)

    serve(harness, wait)
    created = harness.apply(widget())
    harness.run_due()
    assert harness.condition(created, "Reconciling")["message"] == "Step only: the kettle is on"
    assert work_of(created).failures == 0
    assert 50 < (work_of(created).due_at - timezone.now()).total_seconds() <= 100


def test_a_step_can_ask_to_be_called_again(harness):
    calls = []
    serve(harness, lambda parent: calls.append(parent.call_again(0.1)))
    created = harness.apply(widget())
    harness.until(lambda: len(calls) >= 3)
    assert harness.condition(created)["status"] == "True"


def test_a_timer_that_ends_between_two_sweeps_needs_no_further_sweep(harness, monkeypatch):
    serve(harness, lambda parent: parent.call_again(1))
    created, started = harness.apply(widget()), []
    harness.run_due()
    monkeypatch.setattr(scheduler.batches, "start", lambda cluster_id: started.append(timezone.now()))
    monkeypatch.setattr(scheduler.cluster_probes, "claim_due_probes", list)
    scheduler.prompt("sweep")
    assert eventually(lambda: started)[0] >= work_of(created).due_at


def test_a_stall_is_reported_and_retried_slowly(harness):
    def stall(parent):
        raise Stall("that colour does not exist")

    serve(harness, stall)
    created = harness.apply(widget())
    harness.run_pass(created)
    statuses = {c["type"]: c["status"] for c in harness.get(created)["status"]["conditions"]}
    assert statuses == {"Ready": "False", "Reconciling": "False", "Stalled": "True"}
    assert (work_of(created).due_at - work_of(created).passed_at).total_seconds() > 3


def test_a_step_can_read_the_cluster_and_decide_readiness(harness):
    def copy(parent):
        [found] = parent.find(CONFIG_MAP, "role=source")
        assert parent.read(CONFIG_MAP, "absent") is None
        return config_map("copy", **parent.read(CONFIG_MAP, found["metadata"]["name"])["data"])

    gate = Step("copy", render=copy, ready=lambda parent, child: parent.spec.text == "go")
    harness.install(widget_provider(gate, Step("later", render=lambda parent: config_map("later"))))
    harness.cluster.create(config_map("source", {"labels": {"role": "source"}}, key="1"))
    created = harness.apply(widget())
    harness.run_due()
    assert harness.cluster.get(CONFIG_MAP, "copy")["data"] == {"key": "1"}
    assert [step["outcome"] for step in harness.runs(created)[0]["steps"]] == ["Waiting", "Skipped"]
    harness.until_ready(harness.apply(widget(text="go")))
    assert harness.cluster.get(CONFIG_MAP, "later")


def test_defaulters_run_in_order_and_validators_report_together(harness):
    def append(letter):
        return lambda parent: setattr(parent.spec, "text", parent.spec.text + letter)

    def refuse(field):
        return lambda old, new: [FieldError(field, f"from {old.spec.text} to {new.spec.text}")]

    inner = Step("inner", default=append("b"), validate_update=refuse("spec.text"))
    last = Step("last", default=append("c"), validate_update=refuse("spec.objects"))
    harness.install(widget_provider(Step("group", steps=[inner], default=append("a")), last))
    assert harness.apply(widget())["spec"]["text"] == "abc"
    with pytest.raises(Invalid) as refusal:
        harness.apply(widget(text="x", metadata={"labels": {"a": "not valid"}}))
    assert [cause.field for cause in refusal.value.causes] == [
        "metadata.labels.a",
        "spec.text",
        "spec.objects",
    ]
    assert refusal.value.causes[1].message == "from abc to xabc"


def test_a_kind_that_is_not_declared_is_not_written(harness, widgets, proxy):
    created = harness.apply(widget(make(SERVICE, "a")))
    harness.run_due()
    assert "does not list in `owns`" in harness.condition(created, "Stalled")["message"]
    assert proxy.writes == []


def test_a_bad_declaration_fails_at_once():
    with pytest.raises(ValueError, match="step names must be unique"):
        widget_provider(Step("a", steps=[Step("a")]))


def test_without_its_provider_a_resource_says_so_and_keeps_its_children(harness):
    provider = widget_provider()
    harness.install(provider)
    ready = harness.until_ready(harness.apply(widget(config_map("a"))))
    harness.act("delete", ready)
    installed().remove(provider)
    harness.run_due()
    installed().add(provider)
    assert harness.condition(ready, "Stalled")["reason"] == "ProviderMissing"
    assert harness.cluster.get(CONFIG_MAP, "a")


def test_a_spec_that_no_longer_fits_its_kind_can_be_mended_or_deleted(harness, widgets):
    mended, deleted = (harness.until_ready(harness.apply(widget(config_map(name), name=name))) for name in "ab")
    Resource.objects.update(spec={"retired": 1})
    harness.run_pass(mended)
    assert "no longer fits" in harness.condition(mended)["message"]
    harness.until_ready(harness.apply(widget(name="a")))
    harness.act("delete", deleted)
    harness.until(lambda: harness.get(deleted) is None)
    assert harness.cluster.find(CONFIG_MAP) == []
