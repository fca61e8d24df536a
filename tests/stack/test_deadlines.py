"""The progress deadline on the whole product."""

from tests.support.objects import bundle, workload
from tests.support.stack import polled

PATH = "/clusters/sandbox/apis/controlplane.internal/v1/namespaces/default/bundles/late"
SINCE = "SELECT memory #>> '{controlplane.internal/wait,since}' FROM store_resource WHERE name = 'late'"


def test_the_clock_runs_on_through_a_workers_death(stack):
    def ready_message():
        conditions = stack.call("GET", PATH).get("status", {}).get("conditions", [])
        return next((one["message"] for one in conditions if one["type"] == "Ready"), "")

    late = bundle(workload("late", image="app:broken"), name="late", progressDeadline="8s")
    stack.call("POST", "/clusters/sandbox/apply", json=late)
    polled(lambda: "ImagePullBackOff" in ready_message())
    since = stack.query(SINCE)
    stack.kill("worker")
    polled(lambda: ready_message().startswith("No progress for 8s"))
    assert stack.query(SINCE) == since
    assert "ImagePullBackOff" in ready_message()
    stack.call("DELETE", PATH)
