"""Time slices and deadlines: a slow pass holds up no other, and says what it waits on."""

import threading
import time
from types import SimpleNamespace

import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone

from controlplane.apply.applier import Applier
from controlplane.engine.worker import batches, lanes, scheduler, slow_passes
from controlplane.monitoring import heartbeats
from controlplane.queue import marking
from controlplane.queue.marking import Trigger
from controlplane.store.models import Resource, Work
from reconcilers import Step
from reconcilers.testing import eventually
from tests.support.backlogs import create
from tests.support.objects import CLUSTER_ROLE, CONFIG_MAP, bundle, cluster_bundle, config_map, make
from tests.support.widgets import widget, widget_provider


def own_activity(parent):
    passes = [runner.current for runner in lanes.runners()]
    return next(one.lease.activity for one in passes if one and parent.name in one.label)


@pytest.fixture
def worker(harness, monkeypatch):
    """A worker in a hurry. A Widget hangs if its text is in `hangs_on`, and keeps busy if its text is "long"."""
    monkeypatch.setattr(lanes, "WAIT_SECONDS", 0.2)
    monkeypatch.setattr(scheduler, "TICK_SECONDS", 0.05)
    monkeypatch.setattr(slow_passes, "SLOW_SECONDS", 0.5)
    release, hanging, hangs_on = threading.Event(), [], {"hang"}

    def render(parent):
        if parent.spec.text in hangs_on:
            own_activity(parent).begin("step only", "", "the licence server")
            hanging.append(parent.name)
            release.wait(120)
        if "long" in hangs_on:
            hanging.append(parent.name)
            while not release.wait(0.01):
                own_activity(parent).begin("step only", "", "one of many")
        return parent.spec.objects

    def until(check):
        return eventually(lambda: batches.start(harness.entry.pk) or check(), 30)

    def until_idle():
        release.set()
        eventually(lambda: not lanes.runners() and not lanes._overdue)

    harness.install(widget_provider(Step("only", render=render)))
    with scheduler.supervising():
        yield SimpleNamespace(until=until, hanging=hanging, hangs_on=hangs_on, release=until_idle)
        until_idle()


def is_ready(uid):
    return Resource.objects.get(pk=uid).is_ready


def reason(harness, resource):
    return harness.condition(resource).get("reason")


@pytest.mark.parametrize("namespaces", [["slow"] * 80, [f"slow{number % 40}" for number in range(80)]])
def test_eighty_hanging_hooks_stop_no_other_work(harness, worker, namespaces):
    create(harness, namespaces, text="hang")
    worker.until(lambda: len(worker.hanging) >= max(lanes.SLOW_PER_FLOW, len(set(namespaces))))
    [elsewhere] = create(harness, [harness.namespace])
    another_kind = harness.apply(bundle() | {"metadata": {"name": "app", "namespace": namespaces[0]}})
    worker.until(lambda: is_ready(elsewhere) and Work.objects.get(pk=another_kind["metadata"]["uid"]).passes)
    assert len(worker.hanging) <= (lanes.SLOW_PER_FLOW if len(set(namespaces)) == 1 else 64) + lanes.LANES
    worker.release()
    worker.until(lambda: not Resource.objects.filter(kind="Widget").exclude(state="Ready").exists())


def test_eight_bundles_behind_a_slow_webhook_stop_no_other(harness, worker, proxy):
    answer, held = threading.Event(), []

    def delay(request):
        if request.method == "PATCH" and "/slow" in request.path:
            held.append(request)
            answer.wait(30)

    proxy.intercept = delay
    try:
        slow = [harness.apply(bundle(config_map(f"slow{n}"), name=f"slow{n}")) for n in range(8)]
        worker.until(lambda: len(held) == 8)
        quick = harness.apply(bundle(config_map("quick")))
        worker.until(lambda: is_ready(quick["metadata"]["uid"]))
        worker.until(lambda: {reason(harness, one) for one in slow} == {"SlowPass"})
    finally:
        answer.set()


def test_a_slow_pass_says_what_it_waits_on_and_its_own_status_wins(harness, worker):
    created = harness.apply(widget(text="fine"))
    worker.until(lambda: is_ready(created["metadata"]["uid"]))
    before = harness.get(created)["status"]
    worker.hangs_on.add("fine")
    marking.mark_due([created["metadata"]["uid"]], Trigger.RESYNC)
    worker.until(lambda: reason(harness, created) == "SlowPass")
    assert harness.condition(created)["message"].endswith("waits on step only: the licence server")
    assert [harness.condition(created, name)["status"] for name in ("Ready", "Reconciling")] == ["False", "True"]
    worker.release()
    assert harness.get(created)["status"] == before
    assert len(worker.hanging) == 1


def test_a_report_does_not_claim_an_edit_that_the_pass_has_not_read(harness, worker, monkeypatch):
    monkeypatch.setattr(slow_passes, "SLOW_SECONDS", 600)
    created = harness.apply(widget(text="hang"))
    worker.until(lambda: worker.hanging)
    harness.apply(widget(text="newer"))
    monkeypatch.setattr(slow_passes, "SLOW_SECONDS", 0)
    worker.until(lambda: reason(harness, created) == "SlowPass")
    assert harness.condition(created)["observedGeneration"] < 2


def test_a_pass_that_misses_the_deadline_fails_backs_off_and_writes_nothing(harness, worker, monkeypatch):
    created = harness.apply(widget(config_map("stale"), text="hang"))
    worker.until(lambda: worker.hanging)
    monkeypatch.setattr(slow_passes.settings, "PASS_DEADLINE_SECONDS", 2)
    worker.until(lambda: reason(harness, created) == "PassDeadlineExceeded")
    assert harness.condition(created)["message"].endswith("2 s on step only: the licence server")
    work = Work.objects.select_related("resource").get()
    assert (work.resource.state, work.lease, work.failures) == ("Failing", None, 1)
    assert work.due_at > timezone.now()
    lanes.wait_for_runners()
    monkeypatch.setattr(slow_passes.settings, "PASS_DEADLINE_SECONDS", 300)
    harness.apply(widget(config_map("fresh"), text="mended"))
    worker.until(lambda: is_ready(work.pk))
    worker.release()
    assert is_ready(work.pk)
    assert harness.cluster.get(CONFIG_MAP, "stale") is None


def test_a_long_resync_that_makes_progress_yields_its_lane_and_nothing_else(harness, worker, monkeypatch):
    [uid] = create(harness, [harness.namespace])
    worker.until(lambda: is_ready(uid))
    version = Resource.objects.get().resource_version
    for owner, name in ((lanes, "WAIT_SECONDS"), (slow_passes, "SLOW_SECONDS")):
        monkeypatch.setattr(owner, name, 1.5)
    monkeypatch.setattr(lanes, "SLICE_SECONDS", 0.2)
    monkeypatch.setattr(slow_passes.settings, "PASS_DEADLINE_SECONDS", 1.5)
    worker.hangs_on.add("long")
    marking.mark_due([uid], Trigger.DEEP_RESYNC)
    worker.until(lambda: worker.hanging and lanes.runner_for(harness.entry.pk).cluster.aside)
    time.sleep(2)
    worker.release()
    work = Work.objects.select_related("resource").get()
    assert (work.passes, work.failures, work.resource.resource_version) == (2, 0, version)


def check_health():
    heartbeats.report("worker", lanes.problem())
    call_command("healthcheck", "worker", "--liveness")


def test_hung_threads_are_bounded_and_then_fail_the_health_check(harness, worker, monkeypatch):
    for name, value in {"MOST_OVERDUE": 2, "SLOW_PER_FLOW": 2, "LANES": 1}.items():
        monkeypatch.setattr(lanes, name, value)
    monkeypatch.setattr(slow_passes.settings, "PASS_DEADLINE_SECONDS", 1)
    create(harness, ["slow"] * 10, text="hang")
    worker.until(lambda: Resource.objects.filter(state="Failing").count() == 4)
    [elsewhere] = create(harness, [harness.namespace])
    worker.until(lambda: is_ready(elsewhere))
    assert len(worker.hanging) == 4
    with pytest.raises(CommandError, match="reported progress"):
        check_health()
    worker.release()
    check_health()


def test_the_health_check_fails_while_no_lane_of_a_cluster_moves(harness, worker, monkeypatch):
    for name, value in {"MOST_WAITING": 0, "LANES": 2, "STUCK_SECONDS": 0.3}.items():
        monkeypatch.setattr(lanes, name, value)
    create(harness, ["slow"] * 2, text="hang")
    worker.until(lambda: len(worker.hanging) == 2 and lanes.problem())
    with pytest.raises(CommandError, match="reported progress"):
        check_health()
    worker.release()
    check_health()


def test_a_worker_that_no_longer_looks_for_work_has_a_problem(harness, monkeypatch):
    monkeypatch.setitem(scheduler._done_at, "sweep", time.monotonic() - lanes.STUCK_SECONDS - 1)
    assert "no search for work" in scheduler.problem()
    monkeypatch.setitem(scheduler._JOBS, "sweep", lambda: None)
    scheduler.prompt("sweep")
    assert scheduler.problem() == ""


def test_a_cluster_wide_object_is_awaited_without_the_bundles_namespace(harness, monkeypatch):
    create_object, awaited = Applier.create, []

    def note_and_create(applier, desired):
        awaited.append(str(own_activity(SimpleNamespace(name="")).now[1][-1]))
        return create_object(applier, desired)

    monkeypatch.setattr(Applier, "create", note_and_create)
    harness.until_ready(harness.apply(cluster_bundle(make(CLUSTER_ROLE, harness.namespace), namespace="default")))
    assert awaited == [f"ClusterRole {harness.namespace}"]
