"""Orders of events in which an object that is still wanted could be deleted."""

import pytest
from django.db import connection

from tests.support.objects import ADOPT, CLAIM, CONFIG_MAP, bundle, config_map, make

pytestmark = pytest.mark.least_rbac("Bundle")


def pruned(choice):
    return {"annotations": {"controlplane.internal/prune": choice}}


def claim(metadata=None):
    return make(
        CLAIM, "a", metadata, spec={"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    )


def deletions(proxy):
    return [
        request.path for request in proxy.writes if request.method == "DELETE" and "rolebindings" not in request.path
    ]


def test_a_move_needs_only_one_of_its_bundles_to_change(harness, api, proxy):
    harness.until_ready(harness.apply(bundle(config_map("moves"), config_map("stays"), name="giver")))
    taker = harness.apply(bundle(config_map("moves"), name="taker"))
    harness.until(lambda: harness.condition(taker)["reason"] == "Conflict")
    both = [bundle(config_map("stays"), name="giver"), bundle(config_map("moves"), name="taker")]
    api("POST", f"/clusters/sandbox/apply?namespace={harness.namespace}", {"kind": "List", "items": both})
    harness.until_ready(taker)
    assert deletions(proxy) == []


@pytest.mark.parametrize("ending", ["delete", "drop"])
@pytest.mark.parametrize(
    ("first", "second"), [(config_map("a"), config_map("a", pruned("false"))), (claim(pruned("true")), claim())]
)
def test_a_wish_to_keep_counts_before_it_reaches_the_cluster(harness, proxy, first, second, ending):
    app = harness.apply(bundle(first))
    harness.settle()
    assert len(harness.children(app)) == 1
    harness.apply(bundle(second))
    if ending == "delete":
        harness.act("delete", app)
    else:
        harness.apply(bundle(allowEmpty=True))
    harness.until(lambda: not harness.children(app))
    assert deletions(proxy) == []


def test_a_rollback_stops_the_pass_that_would_prune(harness, proxy):
    app = harness.until_ready(harness.apply(bundle(config_map("precious"))))

    def roll_back(request):
        if request.method == "PATCH" and "/configmaps/mistake" in request.path:
            harness.act("rollback", app, 1)
            connection.close()

    proxy.intercept = roll_back
    harness.until_ready(harness.apply(bundle(config_map("mistake"))))
    assert [path.rpartition("/")[2] for path in deletions(proxy)] == ["mistake"]


def test_a_terminating_namesake_is_awaited_and_not_adopted(harness):
    harness.cluster.create(config_map("a", {"finalizers": ["test.example/held"]}))
    harness.cluster.delete(CONFIG_MAP, "a")
    app = harness.apply(bundle(config_map("a", key="ours"), metadata=ADOPT))
    harness.settle()
    assert "being deleted" in harness.condition(app)["message"]
    harness.cluster.patch(CONFIG_MAP, "a", {"metadata": {"finalizers": None}})
    harness.until_ready(app)
    assert harness.cluster.get(CONFIG_MAP, "a")["data"] == {"key": "ours"}
