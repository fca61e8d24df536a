import pytest

from tests.diagnosis.support import until_said
from tests.support.hooks import helm, hook_job, until_reason
from tests.support.objects import DEPLOYMENT, POD, STATEFUL_SET, bundle, config_map, job, refused_fields, workload

LATE = "ProgressDeadlineExceeded"


def reason_after(harness, app, seconds):
    harness.settle()
    harness.advance(seconds)
    harness.settle()
    return harness.condition(app)["reason"]


def until_pods(harness, app, count):
    harness.until(lambda: len(harness.cluster.find(POD)) == count)
    harness.until(lambda: "has not seen" not in harness.condition(app)["message"])


@pytest.mark.parametrize(
    "manifest",
    [workload("db", STATEFUL_SET), job("once"), hook_job("migrate", helm("pre-install"))],
    ids=["StatefulSet", "Job", "hook"],
)
def test_what_makes_no_progress_stalls_and_recovers(harness, manifest):
    app = harness.apply(bundle(manifest, config_map("a")))
    until_pods(harness, app, 1)
    assert reason_after(harness, app, 570) != LATE
    assert reason_after(harness, app, 31) == LATE
    assert harness.condition(app, "Stalled")["message"].startswith("No progress for 10m. ")
    runs = harness.runs(app)
    assert (reason_after(harness, app, 3600), harness.runs(app)) == (LATE, runs)
    harness.until_ready(app)


@pytest.mark.parametrize("others", [0, 25])
def test_progress_starts_the_clock_again_and_flapping_does_not(harness, others):
    maps = (config_map(f"c{number}") for number in range(others))
    app = harness.apply(bundle(workload("web", replicas=2), *maps, progressDeadline="2m"))
    until_pods(harness, app, 2)
    assert reason_after(harness, app, 100) != LATE
    pod = harness.cluster.find(POD)[0]
    harness.cluster.start_pods([pod])
    until_reason(harness, app, "Progressing", "1 of 2")
    assert reason_after(harness, app, 100) != LATE
    harness.cluster.delete(POD, pod["metadata"]["name"])
    until_reason(harness, app, "Progressing", "0 of 2")
    assert reason_after(harness, app, 21) == LATE


def test_a_release_that_degrades_gets_the_whole_deadline_and_an_edit_does_too(harness):
    app = harness.until_ready(harness.apply(bundle(workload("web"))))
    harness.advance(3600)
    harness.cluster.patch(DEPLOYMENT, "web", {"spec": {"replicas": 2}})
    until_reason(harness, app, "Progressing", "1 of 2")
    assert reason_after(harness, app, 601) == LATE
    harness.apply(bundle(workload("web"), config_map("new")))
    assert reason_after(harness, app, 500) == "Progressing"


def test_what_waits_on_purpose_has_no_deadline(harness):
    needy = harness.apply(bundle(config_map("a"), name="needy", dependsOn=[{"name": "absent"}]))
    patient = harness.apply(bundle(job("long"), name="patient", progressDeadline="0s"))
    paused = harness.apply(bundle(job("held"), name="paused"))
    until_pods(harness, paused, 2)
    harness.act("pause", paused, "on purpose")
    assert reason_after(harness, needy, 3600) == "DependencyNotReady"
    assert LATE not in (harness.condition(patient)["reason"], harness.condition(paused)["reason"])
    harness.act("resume", paused)
    assert reason_after(harness, paused, 500) == "Progressing"
    assert "spec.progressDeadline" in refused_fields(lambda: harness.apply(bundle(progressDeadline="soon")))


def test_a_stalled_resource_keeps_its_cause(harness):
    app = harness.apply(bundle(workload("db", STATEFUL_SET, image="app:broken"), progressDeadline="30s"))
    until_said(harness, app, "No progress for 30s", "ImagePullBackOff")
