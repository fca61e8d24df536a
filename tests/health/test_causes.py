import pytest

from controlplane.health.causes import cause_of
from reconcilers import health_of

STARTED, LATER = "2025-01-01T10:00:00Z", "2025-01-02T10:00:00Z"
CRASHED = {"terminated": {"exitCode": 2}}
PROBE = {"reason": "Unhealthy", "message": "Readiness probe failed: dial tcp 10.0.0.1:80: connect: connection refused"}


def pod(state, unready_since=STARTED, **container):
    status = {
        "phase": "Running",
        "conditions": [{"type": "Ready", "status": "False", "lastTransitionTime": unready_since}],
        "containerStatuses": [{"name": "app", "image": "app:1", "ready": False, "state": state, **container}],
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {}, "spec": {}, "status": status}


def test_a_crash_loop_is_judged_alike_in_each_of_its_states():
    states = {"waiting": {"reason": "CrashLoopBackOff"}}, {"running": {"startedAt": STARTED}}, CRASHED
    judgements = {health_of(pod(state, lastState=CRASHED, restartCount=3)) for state in states}
    assert judgements == {("Failed", "the container app exited with code 2 and is restarted (CrashLoopBackOff)")}


def test_a_crash_from_which_it_has_recovered_is_no_cause():
    live = pod({"running": {"startedAt": STARTED}}, LATER, lastState=CRASHED, restartCount=3)
    assert cause_of(live, lambda: [PROBE]).text == "a container fails its readiness probe: connection refused"
    assert health_of(live)[0] == "InProgress"


def test_a_pull_is_one_cause_through_its_back_offs():
    states = ({"waiting": {"reason": reason, "message": reason}} for reason in ("ErrImagePull", "ImagePullBackOff"))
    assert len({cause_of(pod(state)).key for state in states}) == 1


@pytest.mark.parametrize("reason", ["RunContainerError", "CreateContainerError", "ErrImagePull", "ContainerCreating"])
def test_what_a_runtime_or_a_driver_printed_is_not_copied(reason):
    live = pod({"waiting": {"reason": reason, "message": "--password=hunter2"}})
    live["status"]["phase"] = "Pending"
    mount = {"reason": "FailedMount", "message": 'MountVolume.SetUp failed for volume "share" : -o password=hunter2'}
    assert "hunter2" not in cause_of(live, lambda: [mount]).text
