"""What is offered is what works."""

import pytest
from django.db import connection
from django.test import RequestFactory
from django.test.utils import CaptureQueriesContext

from controlplane.administration import grants
from controlplane.dashboard import offers
from controlplane.dashboard.pages import visible_resources
from controlplane.store.models import Resource
from controlplane.store.revisions import OPERATOR
from tests.dashboard.test_admin import page_of, submit
from tests.dashboard.test_fleets import editor, fleet
from tests.support.objects import bundle, cluster_bundle, config_map
from tests.support.people import api_as, browser_as, person

UNGATED = {"name": "all"}


def request_of(user):
    request = RequestFactory().get("/")
    request.user = user
    return request


def offered(user, resource):
    return offers.for_page(request_of(user), Resource.objects.get(pk=resource["metadata"]["uid"]))


def labels(user, resource):
    return [button.label for button in offered(user, resource).buttons]


def test_each_role_is_offered_what_it_may_do_and_plan_only_previews(harness):
    harness.apply(bundle(config_map("a", level="1")))
    resource = harness.until_ready(harness.apply(bundle(config_map("a", level="2"))))
    people = {role: person(f"{role}-er", role) for role in ("view", "plan", "edit", "admin")}
    assert {role: labels(user, resource) for role, user in people.items()} == {
        "view": [],
        "plan": ["Preview: Edit", "Preview: Delete"],
        "edit": ["Edit", "Pause", "Reconcile", "Delete"],
        "admin": ["Edit", "Pause", "Reconcile", "Abandon", "Delete"],
    }
    planner = browser_as(people["plan"])
    for rest, words in (("delete/", "a would be deleted"), ("rollback/?revision=1", "data.level")):
        text = submit(planner, page_of(resource, rest)).text
        assert (words in text, "needs the role edit" in text, '<button class="cp-button cp-' in text) == (
            True,
            True,
            False,
        )
    assert planner.get(page_of(resource, "pause/")).status_code == 403
    grants.give(OPERATOR, grants.GrantSpec(user="view-er", role="edit", namespace="elsewhere"))
    compared = [browser_as(user).get(page_of(resource, "compare/")).text for user in people.values()]
    assert ["rollback/" in text for text in compared] == [False, True, True, True]
    assert Resource.objects.get(kind="Bundle").revision == 2


@pytest.mark.parametrize("is_paused", [False, True])
def test_adopt_is_offered_for_a_strangers_object_and_not_for_another_resources(harness, superuser, browser, is_paused):
    harness.cluster.create(config_map("loose"))
    harness.until_ready(harness.apply(bundle(config_map("held"), name="holder")))
    wanted = {"rival": ["held"], "taker": ["loose"], "both": ["held", "loose"]}
    made = {name: harness.apply(bundle(*map(config_map, names), name=name)) for name, names in wanted.items()}
    for resource in made.values() if is_paused else []:
        harness.act("pause", resource, "looking")
    harness.settle()
    assert [name for name, resource in made.items() if "Adopt" in labels(superuser, resource)] == ["taker", "both"]
    assert submit(browser, page_of(made["rival"], "adopt/")).status_code == 200
    assert submit(browser, page_of(made["taker"], "adopt/")).status_code == 302
    assert "Adopt" not in labels(superuser, made["taker"])


def test_a_conflict_names_no_owner_outside_the_viewers_grant(harness):
    hidden = cluster_bundle(config_map("a"), name="hidden-owner", namespace=harness.namespace)
    harness.until_ready(harness.apply(hidden))
    resource = harness.apply(bundle(config_map("a")))
    harness.settle()
    user = person("local", "edit", namespace=harness.namespace)
    path = f"/clusters/sandbox/apis/controlplane.internal/v1/namespaces/{harness.namespace}/bundles/app"
    answers = [api_as(user)("GET", path + rest) for rest in ("", "/plan", "/runs", "/events")]
    answers.append(browser_as(user).get(page_of(resource)))
    assert [("owned by another resource" in one.text, "hidden-owner" in one.text) for one in answers] == [
        (True, False)
    ] * 5


def test_a_hand_over_names_no_taker_outside_the_viewers_grant(harness):
    harness.until_ready(harness.apply(bundle(config_map("a"), config_map("b"))))
    harness.apply(cluster_bundle(config_map("a"), name="hidden-taker", namespace=harness.namespace))
    harness.settle()
    [change] = harness.plan(bundle(config_map("b")))[0]["changes"]
    assert "handed to another resource" in change["message"]


def test_select_all_and_delete_leaves_out_what_cannot_go_and_says_why(harness):
    harness.until_ready(harness.apply(fleet(harness, "1", wave=UNGATED)))
    harness.until_ready(harness.apply(bundle(config_map("a"), name="plain")))
    harness.until_ready(harness.apply(bundle(config_map("b"), name="after", dependsOn=[{"name": "plain"}])))
    everything = Resource.objects.values_list("pk", flat=True)
    url = "/admin/resources/delete/?" + "&".join(f"uid={uid}" for uid in everything)
    browser = browser_as(person("local", "edit", cluster="sandbox"))
    shown = browser.get(url)
    assert ("belongs to the Fleet shop" in shown.text, "NamespaceAccess" in shown.text) == (True, False)
    assert "It waits" not in shown.text
    assert submit(browser, url, shown).status_code == 302
    assert set(Resource.objects.exclude(deleted_at=None).values_list("name", flat=True)) == {"plain", "after"}


def test_a_fleet_is_not_offered_for_deletion_beyond_ones_reach_at_a_fixed_cost(harness):
    for number in range(3):
        document = fleet(harness, "1", wave=UNGATED) | {"metadata": {"name": f"shop-{number}"}}
        document["spec"]["template"]["spec"]["objects"] = [config_map(f"settings-{number}")]
        harness.until_ready(harness.apply(document))
    for user, expected in ((editor("near", namespace=harness.namespace), 3), (editor("far", namespace="other"), 0)):
        rows = list(visible_resources(request := request_of(user)))
        with CaptureQueriesContext(connection) as queries:
            answers = offers.Offers(request, rows)
            going = [row.kind for row in rows if answers.allows(row, "delete")]
        assert (going, len(queries)) == (["Fleet"] * expected, 1)


def test_undo_stays_on_the_last_edit_of_the_spec(harness, superuser):
    assert offered(superuser, harness.apply(bundle(config_map("a", level="1")))).undo is None
    resource = harness.apply(bundle(config_map("a", level="2")))
    harness.act("pause", resource, "looking")
    harness.act("patch", resource, {"metadata": {"labels": {"a": "b"}}})
    assert offered(superuser, resource).undo == offers.Undo(edit=2, to=1)
