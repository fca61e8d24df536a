"""What a save refuses, whose rights count, and where secrets stay."""

import json

import pytest

from controlplane.accounts.access import Access
from controlplane.accounts.models import Grant
from controlplane.administration import grants
from controlplane.db import query
from controlplane.store.errors import Forbidden
from controlplane.store.models import Blob
from controlplane.store.revisions import OPERATOR, Author
from tests.fleets.support import CANARY, FLEETS, PROD, member
from tests.support.objects import SECRET, bundle, cluster_bundle, config_map, encoded, refused_fields, secret
from tests.support.people import api_as, person

ALL = {"clusterSelector": {}}


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({"template": bundle(config_map("a", x="${cluster.region}"))}, "spec.template.spec.objects[0].data.x"),
        ({"template": bundle(config_map("a", x="${clustr.name}"))}, "spec.template.spec.objects[0].data.x"),
        ({"template": bundle(maxPrune="many")}, "spec.template.spec.maxPrune"),
        ({"template": config_map("a")}, "spec.template.kind"),
        ({"overrides": [ALL | {"patch": {"spec": {"allowEmpty": 1}}}]}, "spec.overrides[0].patch.spec.allowEmpty"),
        ({"overrides": [ALL | {"patch": {"kind": "ClusterBundle"}}]}, "spec.overrides[0].patch.kind"),
        (
            {"overrides": [{"clusterSelector": {"matchLabels": {"no": "one"}}, "patch": {"spec": {"typo": 1}}}]},
            "spec.overrides[0].patch.spec.typo",
        ),
        ({"waves": [CANARY, CANARY]}, "spec.waves[1].name"),
        ({"waves": [PROD, CANARY]}, "spec.waves[0].clusterSelector"),
        ({"waves": [PROD | {"maxConcurrent": 0}]}, "spec.waves[0].maxConcurrent"),
    ],
)
def test_bad_input_is_refused_with_its_field(harness, sites, spec, field):
    assert list(refused_fields(lambda: harness.apply(sites.fleet(**spec)))) == [field]


def test_each_kind_is_refused_in_the_other_place(sites, api):
    assert "/fleet" in api("POST", "/clusters/sandbox/apply", sites.fleet()).json()["message"]
    assert "belongs to a cluster" in api("POST", "/fleet/apply", bundle()).json()["message"]
    assert api("POST", "/fleet/apply", sites.fleet()).status_code == 200
    assert [one["metadata"]["name"] for one in api("GET", "/clusters").json()["items"]] == ["east", "sandbox", "west"]
    assert api("GET", "/clusters/(fleet)").status_code == 404


def team_member(name, *places):
    user = person(name, "edit", kind="Fleet")
    for cluster in places:
        grants.give(OPERATOR, grants.GrantSpec(user=name, role="edit", cluster=cluster))
    return user


def test_a_fleet_reaches_only_what_its_author_may_edit_at_the_time(harness, sites):
    call = api_as(team_member("bo", "sandbox", "east"))
    refusal = call("POST", FLEETS, sites.fleet())
    assert (refusal.status_code, "in cluster west" in refusal.json()["message"]) == (403, True)

    sites.label("west", tier=None)
    fleet = call("POST", FLEETS, sites.fleet(waves=(CANARY, PROD))).json()
    sites.until_reason(fleet, "Reconciled")
    sites.label("west")
    sites.until(lambda: "bo needs the role edit" in harness.condition(fleet)["message"])
    assert member("west") is None
    grants.give(OPERATOR, grants.GrantSpec(user="bo", role="edit", cluster="west"))
    sites.until_reason(fleet, "Reconciled")

    assert call("PUT", f"{FLEETS}/shop", sites.fleet("2", (CANARY | {"soak": "1m"}, PROD))).status_code == 200
    sites.until_reason(fleet, "Soaking")
    Grant.objects.filter(cluster__name="east").delete()
    harness.advance(61)
    sites.until(lambda: sites.versions() == ("2", "1", "2"))
    sites.settle()
    assert "bo needs the role edit" in harness.condition(fleet)["message"]
    assert member("east").generation == 1


def test_a_token_narrows_what_its_fleet_may_reach(sites, superuser):
    assert api_as(superuser, kind="Fleet")("POST", FLEETS, sites.fleet()).status_code == 403
    assert api_as(person("cy", "admin", cluster="sandbox"))("GET", FLEETS).status_code == 403


def test_only_those_who_may_edit_its_members_change_or_decide_about_a_fleet(harness, sites):
    waves = (CANARY, PROD | {"approval": "ByAnother"})
    users = {
        name: team_member(name, *places)
        for name, places in {"bo": sites.outsiders, "cy": sites.outsiders, "di": ["sandbox"]}.items()
    }
    bo, cy, di = map(api_as, users.values())
    fleet = bo("POST", FLEETS, sites.fleet(waves=waves)).json()
    sites.until_reason(fleet, "AwaitingApproval")
    approval = {"wave": "prod", "generation": 1}
    assert [call("POST", f"{FLEETS}/shop/approve", approval).status_code for call in (bo, di, cy)] == [403, 403, 200]
    sites.until_reason(fleet, "Reconciled")
    narrowed = sites.fleet(clusterSelector={"matchLabels": {"env": "staging"}})
    assert [
        di(*request).status_code for request in (("PUT", f"{FLEETS}/shop", narrowed), ("DELETE", f"{FLEETS}/shop"))
    ] == [403, 403]

    # An edit by another on top does not make the first one's change somebody else's.
    bo("PUT", f"{FLEETS}/shop", sites.fleet("2", waves))
    cy("PUT", f"{FLEETS}/shop", sites.fleet("2", waves, progressDeadline="9m"))
    with pytest.raises(Forbidden, match="by another than bo"):
        sites.decide("approve", fleet, "prod", 3, author=Author("bo", "test", Access.of(users["bo"])))


def test_secrets_in_a_template_or_a_patch_are_sealed_and_reach_each_cluster(harness, sites, api):
    patch = {"spec": {"objects": [secret("db", password="only-for-prod")]}}
    overrides = [{"clusterSelector": {"matchLabels": {"env": "prod"}}, "patch": patch}]
    document = sites.fleet(template=bundle(secret("db", password="for-${cluster.name}")), overrides=overrides)
    fleet = sites.ship(document)
    held = [one.get(SECRET, "db")["data"]["password"] for one in sites.outsiders.values()]
    assert held == [encoded("for-sandbox"), encoded("only-for-prod"), encoded("only-for-prod")]
    assert harness.apply(fleet)["metadata"]["generation"] == harness.apply(document)["metadata"]["generation"] == 1
    tables = query("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    rows = json.dumps([query(f"SELECT whole::text FROM {table} AS whole") for (table,) in tables])
    assert "only-for-prod" not in rows + api("GET", f"{FLEETS}/shop/revisions").text


def test_an_object_that_all_clusters_share_is_stored_once(sites):
    shared = config_map("shared", text="x" * 5000)
    sites.ship(
        sites.fleet(
            template=cluster_bundle(shared | {"metadata": {"name": "shared", "namespace": sites.harness.namespace}})
        )
    )
    assert Blob.objects.count() == 1
