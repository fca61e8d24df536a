import pytest

from tests.support.objects import broker


@pytest.fixture
def path(api, harness):
    brokers = f"/clusters/sandbox/apis/knative.stream-stack.tanx/v1/namespaces/{harness.namespace}/brokers"
    api("POST", brokers, broker(metadata={"annotations": {"kubernetes.io/change-cause": "first version"}}))
    return f"{brokers}/orders"


def test_a_rollback_is_a_new_revision(api, path):
    edited = api("GET", path).json()
    edited["spec"]["publisher"]["replicas"] = 5
    api("PUT", path, edited)
    assert api("POST", f"{path}/rollback", {"revision": 1}).json()["spec"]["publisher"]["replicas"] == 1

    revisions = api("GET", f"{path}/revisions").json()["items"]
    assert [(r["revision"], r["operation"], r["author"], r["channel"], r["message"]) for r in revisions] == [
        (3, "rollback", "ada", "api", "Rolled back to revision 1"),
        (2, "update", "ada", "api", ""),
        (1, "create", "ada", "api", "first version"),
    ]
    assert revisions[0]["content"] == revisions[2]["content"]
    [second] = api("GET", f"{path}/revisions?limit=1").json()["items"]
    assert second["diff"] == [{"field": "spec.publisher.replicas", "from": 5, "to": 1}]


@pytest.mark.parametrize(
    ("action", "body", "code"),
    [
        ("rollback", {"revision": 9}, 404),
        ("rollback", {"revision": "1"}, 422),
        ("rollback", "", 422),
        ("pause", {"until": "tomorrow"}, 422),
        ("pause", {"until": "2001-01-01T00:00:00Z"}, 422),
        ("pause", {"untill": "2999-01-01T00:00:00Z"}, 422),
    ],
)
def test_bad_actions_change_nothing(api, path, action, body, code):
    assert api("POST", f"{path}/{action}", body).status_code == code
    assert len(api("GET", f"{path}/revisions").json()["items"]) == 1


def test_pause_resume_reconcile_and_abandon(api, harness, path):
    paused = api("POST", f"{path}/pause", {"reason": "freeze"}).json()
    assert paused["metadata"]["annotations"]["controlplane.internal/paused"] == "freeze"
    harness.run_due()
    assert api("GET", f"{path}/children").json() == {"items": []}
    api("POST", f"{path}/resume")
    api("POST", f"{path}/reconcile")
    harness.run_due()
    assert len(api("GET", f"{path}/children").json()["items"]) == 5
    assert ["edit", "request"] in [run["triggers"] for run in api("GET", f"{path}/runs").json()["items"]]
    assert len(api("GET", f"{path}/events").json()["items"]) == 5

    assert api("GET", f"{path}/abandon").status_code == 405
    api("POST", f"{path}/abandon", {"message": "moved to Flux"})
    assert api("GET", path).status_code == 404
    last = api("GET", f"{path}/revisions").json()["items"][0]
    assert (last["operation"], last["message"]) == ("abandon", "moved to Flux")


def test_the_timeline_pages_through_everything_once(api, harness, path):
    harness.run_due()
    api("DELETE", path)
    harness.until(lambda: api("GET", path).status_code == 404)
    whole = api("GET", "/history").json()["items"]
    assert {item["entry"] for item in whole} == {"revision", "run", "event"}
    assert [item["time"] for item in whole] == sorted((item["time"] for item in whole), reverse=True)

    paged, token = [], ""
    while token is not None:
        page = api("GET", f"/history?limit=2&continue={token}").json()
        paged, token = paged + page["items"], page["metadata"].get("continue")
    assert paged == whole
    assert len(api("GET", "/history?entry=revision&name=orders").json()["items"]) == 2
    assert api("GET", "/history?name=other").json()["items"] == []
