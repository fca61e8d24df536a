"""A Fleet's plan, and the preview of a cluster's labels."""

import json

from django.db import connection

from controlplane.administration import clusters, grants
from controlplane.client.printing import as_text
from controlplane.clusters.models import Cluster
from controlplane.diffing.plans import Summary
from controlplane.store.models import Revision, SealedValue
from controlplane.store.revisions import OPERATOR
from controlplane.store.targets import Target
from controlplane.store.writes import changes
from reconcilers.testing.harness import TESTER
from tests.fleets.support import CANARY, FLEETS, LABELS, PROD, member
from tests.sourced.conftest import register
from tests.sourced.support import from_git, manifests
from tests.support.answers import hang_up
from tests.support.objects import bundle, cluster_bundle, config_map, encoded, secret
from tests.support.pages import form_values
from tests.support.people import api_as, person
from tests.support.repositories import GitServer

GATED = (CANARY | {"soak": "10m"}, PROD | {"approval": "Required", "maxConcurrent": "50%"})
IN_PROD = {"matchLabels": {"env": "prod"}}


def outline(entry):
    return [(group["action"], group["clusters"]) for group in entry["groups"]]


def diff_of(change):
    return {one["field"]: (one["from"], one["to"]) for one in change["diff"]}


def requests_to(sites, cluster, since=0):
    return [request for request in sites.proxies[cluster].requests[since:] if not request.is_watch]


def test_a_new_fleet_shows_every_wave_and_leaves_nothing_behind(harness, sites, api):
    before = Revision.objects.count()
    template = bundle(config_map("site-${cluster.name}"), secret("login", password="correct-horse"))
    [entry] = api("POST", "/fleet/plan", sites.fleet(waves=GATED, template=template)).json()["items"]
    gates = [(one["name"], one.get("soak"), one["atOnce"], one["awaitsApproval"]) for one in entry["waves"]]
    assert gates == [("canary", "10m", 1, False), ("prod", None, 1, True)]
    assert outline(entry) == [("create", ["sandbox", "east", "west"])]
    assert {change["name"] for change in entry["groups"][0]["changes"]} == {"site-${cluster.name}", "login"}
    assert [(one["action"], one["cluster"], one["wave"]) for one in entry["changes"]] == [
        ("create", "sandbox", "canary"),
        ("create", "east", "prod"),
        ("create", "west", "prod"),
    ]
    assert (entry["error"], entry["notes"]) == ("", ["Wave prod waits for approval of generation 1."])
    assert as_text(Summary.of([entry]), in_colour=False).splitlines()[-3:-1] == [
        "# Fleet shop: Wave 1, canary: create in sandbox; soaks for 10m.",
        "# Fleet shop: Wave 2, prod: after an approval; create in east and west; 1 at a time.",
    ]
    assert (Revision.objects.count(), SealedValue.objects.count(), sites.proxies["east"].writes) == (before, 0, [])


def test_an_edit_reads_as_a_few_diffs_without_secrets(harness, sites, api, browser):
    def fleet(version, password, **spec):
        settings = config_map("settings", version=version, url=f"https://${{cluster.labels.region}}.example/{version}")
        return sites.fleet(template=bundle(settings, secret("login", password=password)), **spec)

    stored = sites.ship(fleet("1", "correct-horse"))
    [entry] = harness.plan(fleet("2", "battery-staple"))
    assert outline(entry) == [("change", ["sandbox", "east", "west"])]
    diffs = {change["name"]: diff_of(change) for change in entry["groups"][0]["changes"]}
    url = "https://${cluster.labels.region}.example/"
    assert diffs["settings"] == {"data.version": ("1", "2"), "data.url": (f"{url}1", f"{url}2")}
    assert diffs["login"] == {"data.password": ("[redacted]", "[redacted]")}
    assert not any(
        one in json.dumps(entry) for word in ("correct-horse", "battery-staple") for one in (word, encoded(word))
    )

    # An override that concerns one wave costs the other nothing.
    harness.stop_watching()
    heard = len(sites.proxies["east"].requests)
    override = {"clusterSelector": CANARY["clusterSelector"], "patch": {"metadata": {"labels": {"team": "a"}}}}
    [entry] = harness.plan(fleet("1", "correct-horse", overrides=[override], waves=GATED))
    assert outline(entry) == [("change", ["sandbox"])]
    assert "team" in json.dumps(entry["groups"][0]["diff"])
    assert (entry["waves"][1]["awaitsApproval"], requests_to(sites, "east", heard)) == (False, [])
    assert api("GET", f"{FLEETS}/shop/plan").json()["items"][0]["changes"] == []
    assert api("GET", "/fleet/plan").json()["items"] == []

    harness.start_watching()
    sites.ship(fleet("2", "battery-staple"))
    page = browser.get(f"/admin/resources/{stored['metadata']['uid']}/rollback/?revision=1").content.decode()
    assert all(words in page for words in ("Wave canary", "in 3 clusters", "sandbox, east, west", f"{url}1"))


def test_a_source_is_rendered_for_each_cluster_also_at_another_ref(harness, sites, api):
    def settings(version):
        return {"deploy/settings.yaml": manifests(config_map("settings", version=f"{version} in ${{region}}"))}

    with GitServer() as git:
        register(git.origin, "git")
        first = git.commit(settings("1"))
        fleet = sites.fleet(template=from_git(git, substitute={"region": "${cluster.labels.region}"}))
        [group] = harness.plan(fleet)[0]["groups"]
        assert (group["source"]["revision"], [one["name"] for one in group["changes"]]) == (first, ["settings"])
        sites.ship(fleet)
        second = git.commit(settings("2"))
        [entry] = api("GET", f"{FLEETS}/shop/plan?ref={second}").json()["items"]
    assert outline(entry) == [("change", ["sandbox", "east", "west"])]
    values = tuple(f"{version} in ${{cluster.labels.region}}" for version in "12")
    assert diff_of(entry["groups"][0]["changes"][0]) == {"data.version": values}


def test_each_cluster_that_is_in_the_way_is_named(harness, sites):
    with changes(TESTER) as batch:
        namesake = bundle(config_map("own"), name="shop")
        batch.create(Target.named_by(namesake, Cluster.objects.get(name="west"), harness.namespace), namesake)
    sites.label("sandbox", region=None)
    sites.proxies["east"].intercept = hang_up
    sites.probe("east")
    template = bundle(config_map("settings", region="${cluster.labels.region}"))
    [entry] = harness.plan(sites.fleet(template=template))
    assert outline(entry) == [("error", ["sandbox"]), ("create", ["east"]), ("conflict", ["west"])]
    lacking, unreachable, conflict = entry["changes"]
    assert "has no label region" in lacking["message"]
    assert (unreachable["unchecked"], "is not ours" in conflict["message"]) == ("its cluster cannot be asked", True)
    assert entry["notes"][0].startswith("Wave prod waits for east, unless it is skipped: the cluster is unreachable")

    sites.label("sandbox")
    clusters.set_paused(TESTER, harness.entry, "maintenance")
    adopting = {"annotations": {"controlplane.internal/adopt": "true"}}
    [entry] = harness.plan(sites.fleet(template=template, metadata=adopting))
    assert [change["action"] for change in entry["changes"]] == ["create", "create", "adopt"]
    assert entry["waves"][0]["clusters"][0]["obstacle"] == "the cluster is paused: maintenance"


def test_members_that_leave_are_kept_or_deleted(harness, sites, browser):
    stored = sites.ship(sites.fleet())
    assert outline(harness.plan(sites.fleet(clusterSelector=IN_PROD))[0]) == [("keep", ["sandbox"])]
    [entry] = harness.plan(sites.fleet(clusterSelector=IN_PROD, onDeselect="Delete"))
    assert (outline(entry), entry["notes"]) == ([("delete", ["sandbox"])], [])
    assert [(one["action"], one["name"]) for one in entry["groups"][0]["changes"]] == [("delete", "settings")]
    [entry] = harness.plan(sites.fleet(clusterSelector=CANARY["clusterSelector"], onDeselect="Delete"))
    assert entry["notes"] == ["2 of its 3 members are deleted only after the action confirm."]
    page = browser.get(f"/admin/resources/{stored['metadata']['uid']}/delete/").content.decode()
    assert "because onDeselect is Keep" in page
    assert (member("east").deleted_at, sites.versions()) == (None, ("1", "1", "1"))


def test_a_plan_reaches_no_further_than_its_author(harness, sites):
    harness.apply(sites.fleet())
    user = person("developer", "edit", kind="Fleet")
    grants.give(OPERATOR, grants.GrantSpec(user="developer", role="edit", cluster="west"))
    harness.stop_watching()
    heard = len(sites.proxies["east"].requests)
    [entry] = api_as(user)("GET", f"{FLEETS}/shop/plan").json()["items"]
    assert outline(entry) == [("error", ["sandbox", "east"]), ("create", ["west"])]
    assert entry["groups"][0]["error"].endswith("the cluster ${cluster.name}.")
    assert requests_to(sites, "east", heard) == []


def test_no_transaction_is_open_while_a_cluster_is_asked(harness, sites):
    states = set()

    def note_states(request):
        with connection.cursor() as cursor:
            cursor.execute("SELECT state FROM pg_stat_activity WHERE datname = current_database()")
            states.update(state for (state,) in cursor.fetchall())
        connection.close()

    harness.stop_watching()
    sites.proxies["east"].intercept = note_states
    harness.plan(sites.fleet(clusterSelector={"matchLabels": {"region": "us"}}))
    assert states
    assert "idle in transaction" not in states


def test_a_dry_run_says_what_labels_would_do(harness, sites, api):
    def effects(cluster, query="?dryRun=All", **labels):
        answer = api("PATCH", f"/clusters/{cluster}{query}", {"metadata": {"labels": labels}})
        return answer.json()["status"]["fleets"]

    template = bundle(
        config_map("settings", version="${cluster.labels.region}"), secret("login", password="correct-horse")
    )
    sites.label("west", tier=None)
    sites.ship(sites.fleet(template=template, onDeselect="Delete"))
    assert effects("east", team="a") == []
    [joins], [moves], [leaves] = (
        effects("west", tier="apps"),
        effects("east", env="staging"),
        effects("east", tier=None),
    )
    assert (joins["change"], joins["toWave"], joins["member"], joins["generation"]) == ("join", "prod", "create", 1)
    assert (moves["change"], moves["fromWave"], moves["toWave"], moves["member"]) == ("move", "prod", "canary", "none")
    assert (leaves["change"], leaves["member"], "needsConfirmation" in leaves) == ("leave", "delete", False)
    [changed], [failing] = effects("east", region="asia"), effects("east", region=None)
    assert (changed["change"], list(diff_of(changed).values())) == ("change", [("us", "asia")])
    assert (failing["member"], "no label region" in failing["message"]) == ("error", True)
    assert Cluster.objects.get(name="east").labels == LABELS["east"]
    assert api("DELETE", "/clusters/east?dryRun=All&confirm=east").status_code == 400
    assert api("PATCH", "/clusters/east?dryRun=yes", {}).status_code == 400

    assert effects("east", "", tier=None) == [leaves]
    assert effects("sandbox", tier=None)[0]["needsConfirmation"]
    selected = api("GET", "/clusters?labelSelector=env%3Dprod,region+notin+(eu)").json()["items"]
    assert [one["metadata"]["name"] for one in selected] == ["east"]
    assert api("GET", "/clusters?labelSelector=a%3D%3D%3Db").status_code == 400


def test_the_form_saves_labels_only_as_it_showed_them(harness, sites, api, browser):
    endpoint = Cluster.objects.get(name="west").endpoint
    clusters.remove(TESTER, Cluster.objects.get(name="west"), True)
    harness.apply(sites.fleet())
    sent = {"metadata": {"name": "north", "labels": {"tier": "apps"}}, "spec": {"server": endpoint.server}}
    assert api("POST", "/clusters?dryRun=All", sent).json()["status"]["fleets"][0]["change"] == "join"

    path, entered = "/admin/clusters/-/add/", {"metadata.name": "north", "metadata.labels": "tier: apps"}
    entered |= {"spec.server": endpoint.server, "spec.token": "token-for-north"}
    page = browser.post(path, form_values(browser.get(path).content.decode()) | entered).content.decode()
    assert ("It joins the wave prod." in page, "token-for-north" in page) == (True, False)
    assert "tier: apps" in browser.post(path, form_values(page) | {"back": ""}).content.decode()
    assert browser.post(path, {"pending": "damaged"}).status_code == 400

    harness.apply(sites.fleet(waves=(CANARY, {"name": "others"})))
    page = browser.post(path, form_values(page)).content.decode()
    assert ("things have changed" in page, "It joins the wave others." in page) == (True, True)
    assert not Cluster.objects.filter(name="north").exists()
    assert browser.post(path, form_values(page) | {"metadata.labels": "tier: other"}).status_code == 302
    saved = Cluster.objects.get(name="north")
    assert (saved.labels, saved.endpoint.credentials.token) == ({"tier": "apps"}, "token-for-north")


def test_a_fault_that_all_objects_of_a_member_share_is_said_once(harness, sites, api):
    fleet = sites.fleet(template=cluster_bundle(config_map("a"), config_map("b"), namespace="absent"))
    [entry] = api("POST", "/fleet/plan", fleet).json()["items"]
    assert {change["message"].count('"absent" not found') for change in entry["changes"]} == {1}
