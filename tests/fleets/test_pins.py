"""Fleets whose template has a source, over three real API servers."""

from dataclasses import replace

import pytest

from controlplane.engine.plan import plans
from controlplane.queue import subscriptions
from controlplane.store.errors import Forbidden
from controlplane.store.models import FeedEntry, Resource, Revision
from controlplane.store.writes import changes
from reconcilers.testing.harness import TESTER
from tests.fleets.support import CANARY, PROD, member
from tests.sourced.conftest import register
from tests.sourced.support import from_git, manifests, revisions_of, shown, sourced
from tests.support.objects import config_map
from tests.support.repositories import ChartServer, GitServer, Registry

SOAKING = (CANARY | {"soak": "10m"}, PROD)
APPROVED = (CANARY, PROD | {"approval": "Required"})


@pytest.fixture
def git(harness):
    with GitServer() as server:
        register(server.origin, "git")
        yield server


@pytest.fixture
def emptied_cache(request, tmp_path):
    return lambda: setattr(request.getfixturevalue("settings"), "CACHE_DIR", tmp_path)


def settings(version, folder="deploy"):
    return {f"{folder}/settings.yaml": manifests(config_map("settings", version=version))}


def overlay(*resources):
    return {"deploy/kustomization.yaml": f"resources: [{', '.join(resources)}]"}


def following(sites, git, waves=(CANARY, PROD), spec=None, **source):
    return sites.fleet(waves=waves, template=from_git(git, **source), **spec or {})


def push(sites, git, files, *words, **options):
    """As with a webhook."""
    commit = git.commit(files, *words, **options)
    assert subscriptions.look_now(lambda url: url == git.url)
    sites.settle()
    return commit


def generation(fleet):
    return Resource.objects.get(pk=fleet["metadata"]["uid"]).generation


def refs():
    return [member(name).spec["source"]["git"]["ref"] for name in ("sandbox", "east", "west")]


def until_versions(sites, *versions):
    sites.until(lambda: sites.versions() == versions)


def test_a_push_between_two_waves_does_not_change_what_the_later_one_gets(harness, sites, git):
    first = git.commit(settings("1"))
    fleet = sites.ship(following(sites, git, APPROVED[:1]))
    assert (refs(), shown(harness, fleet)["revision"]) == ([first] * 3, first)
    harness.apply(following(sites, git, APPROVED))
    proven = push(sites, git, settings("2"), "Ship two", "Release Manager")
    sites.until_reason(fleet, "AwaitingApproval")
    last = revisions_of(fleet)[-1]
    assert [last[key] for key in ("operation", "author", "message")] == [
        "render",
        "Release Manager",
        f"Ship two ({proven[:12]})",
    ]

    git.commit(settings("3"))
    sites.decide("approve", fleet, "prod", generation(fleet))
    sites.until_reason(fleet, "Reconciled")
    assert (sites.versions(), refs()) == (("2", "2", "2"), [proven] * 3)
    harness.advance(61)
    until_versions(sites, "3", "2", "2")


def test_a_push_while_the_first_wave_is_ready_on_the_old_commit_waits_for_ready_on_the_new(harness, sites, git):
    first = git.commit(settings("1"))
    fleet = sites.ship(following(sites, git))
    broken = push(sites, git, {"deploy/settings.yaml": "a: ["})
    assert broken[:12] in sites.until_reason(fleet, "RolloutHalted")
    assert (sites.versions(), refs()) == (("1", "1", "1"), [broken, first, first])
    push(sites, git, settings("2"))
    until_versions(sites, "2", "2", "2")


def test_pushes_faster_than_a_wave_verifies_still_reach_the_later_one(harness, sites, git):
    git.commit(settings("1"))
    fleet = sites.ship(following(sites, git))
    harness.apply(following(sites, git, SOAKING))
    soaked = {"1"}
    for version in "234567":
        push(sites, git, settings(version))
        sites.until_reason(fleet, "Soaking")
        soaked.add(sites.versions()[0])
        harness.advance(400)
    sites.until(lambda: sites.versions()[1:] != ("1", "1"))
    assert set(sites.versions()[1:]) <= soaked


def test_only_a_commit_to_what_a_member_reads_is_a_generation(harness, sites, git):
    base = {"base/kustomization.yaml": "resources: [settings.yaml]"}
    git.commit(settings("1", "base") | base | overlay("../base"))
    fleet = sites.ship(following(sites, git))
    sites.settle()
    before = FeedEntry.objects.count(), harness.runs(fleet), Revision.objects.count()
    git.requests.clear()
    harness.advance(61)
    sites.settle()
    assert (git.polls, git.fetches) == (1, 0)
    push(sites, git, {"README.md": "Shop", "deploy/notes.txt": "Not in the kustomization"})
    assert (FeedEntry.objects.count(), harness.runs(fleet), Revision.objects.count()) == before
    push(sites, git, settings("2", "base"))
    until_versions(sites, "2", "2", "2")

    # The path is newer than the pin, which the commit that added it did not move.
    push(sites, git, settings("3", "other"))
    sites.ship(following(sites, git, path="other"))
    assert sites.versions() == ("3", "3", "3")
    assert "RolloutHalted" not in str(harness.events(fleet))


def test_any_commit_may_mend_a_render_that_failed_and_was_undone(harness, sites, git):
    git.commit(settings("1") | overlay("settings.yaml"))
    fleet = sites.ship(following(sites, git, spec={"onFailure": "Undo"}))
    push(sites, git, overlay("../base"))
    sites.until_reason(fleet, "RolloutUndone")
    push(sites, git, settings("2", "base") | {"base/kustomization.yaml": "resources: [settings.yaml]"})
    until_versions(sites, "2", "2", "2")


def test_with_git_down_an_edit_rolls_out_and_undo_brings_back_the_very_objects(harness, sites, git, emptied_cache):
    git.commit(settings("1"))
    fleet = sites.ship(following(sites, git))
    second = push(sites, git, settings("2"))
    sites.until_reason(fleet, "Reconciled")
    git.stop()
    emptied_cache()
    harness.advance(61)
    sites.until(lambda: harness.condition(fleet, "SourceReady")["status"] == "False")
    assert f"It stays at {second}" in sites.until_reason(fleet, "Reconciled")
    sites.decide("undo", fleet)
    until_versions(sites, "1", "1", "1")

    labelled = following(sites, git, APPROVED[:1])
    labelled["spec"]["template"]["metadata"]["labels"] = {"team": "shop"}
    harness.apply(labelled)
    sites.until(lambda: member("sandbox").labels == {"team": "shop"})
    assert refs()[0] == second


def test_a_rollback_restores_the_pins_until_the_source_next_changes_and_so_does_a_restore(harness, sites, git):
    first = git.commit(settings("1"))
    fleet = sites.ship(following(sites, git))
    push(sites, git, settings("2"))
    sites.until_reason(fleet, "Reconciled")
    with changes(TESTER) as batch:
        batch.rollback(harness.target(fleet), 1)
    sites.until_reason(fleet, "Reconciled")
    push(sites, git, {"README.md": "Shop"})
    assert (sites.versions(), shown(harness, fleet)) == (("1", "1", "1"), {"revision": first, "rolledBack": True})
    third = push(sites, git, settings("3"))
    sites.until_reason(fleet, "Reconciled")
    assert (refs(), harness.condition(fleet, "SourceReady")["reason"]) == ([third] * 3, "Resolved")

    target = harness.target(fleet)
    with changes(TESTER) as batch:
        batch.delete(target)
    sites.until(lambda: not target.rows().exists())
    with changes(TESTER) as batch:
        restored = batch.restore(target).resource
    assert list(restored.origin["pins"].values()) == [third]
    push(sites, git, settings("4"))
    until_versions(sites, "4", "4", "4")


def test_a_force_push_strands_no_later_wave(harness, sites, git):
    first = git.commit(settings("1"))
    fleet = sites.ship(following(sites, git))
    harness.apply(following(sites, git, APPROVED))
    proven = push(sites, git, settings("2"))
    sites.until_reason(fleet, "AwaitingApproval")
    git.branch("main", first)
    git.git("gc", "--prune=now", "--quiet")
    sites.decide("approve", fleet, "prod", generation(fleet))
    sites.until_reason(fleet, "Reconciled")
    assert (sites.versions(), refs()) == (("2", "2", "2"), [proven] * 3)


def test_each_address_has_its_pin_and_one_that_fails_fails_its_cluster_alone(harness, sites, git):
    git.commit(settings("main"))
    for branch in ("lab", "us"):
        git.commit(settings(branch), branch=branch)
    sites.label("west", tier=None)
    fleet = sites.ship(following(sites, git, ref="${cluster.labels.region}"))
    assert sites.versions() == ("lab", "us", None)

    sites.label("west")
    sites.until(lambda: harness.condition(fleet, "SourceReady")["status"] == "False")
    assert "For west: " in harness.condition(fleet, "SourceReady")["message"]
    push(sites, git, settings("us2"), branch="us")
    until_versions(sites, "lab", "us2", None)
    assert "west" in sites.until_reason(fleet, "MemberRefused")
    push(sites, git, settings("eu"), branch="eu")
    sites.until_reason(fleet, "Reconciled")
    assert sites.versions() == ("lab", "us2", "eu")


def test_a_cluster_that_the_repository_does_not_admit_fails_alone(harness, sites):
    with GitServer() as git:
        git.commit(settings("1"))
        repository = register(git.origin, "git", clusters=["sandbox", "east"])
        fleet = harness.apply(following(sites, git))
        sites.until_reason(fleet, "MemberRefused")
        until_versions(sites, "1", "1", None)
        assert "does not admit" in harness.condition(fleet, "SourceReady")["message"]
        repository.clusters = []
        repository.save()
        with changes(TESTER) as batch:
            batch.reconcile(harness.target(fleet))
        until_versions(sites, "1", "1", "1")


def test_nothing_is_asked_for_clusters_that_its_authority_no_longer_covers(harness, sites, git):
    git.commit(settings("1"))
    fleet = sites.ship(following(sites, git))
    Resource.objects.filter(kind="Fleet").update(authority={"name": "leaver", "scopes": [], "isSuperuser": False})
    git.requests.clear()
    push(sites, git, settings("2"))
    assert (git.requests, sites.versions()) == ([], ("1", "1", "1"))
    assert "leaver needs the role edit" in harness.condition(fleet, "SourceReady")["message"]
    sites.decide("retry", fleet)
    until_versions(sites, "2", "2", "2")


def test_by_another_excludes_the_person_whose_edit_was_resolved(harness, sites, git):
    git.commit(settings("1"))
    git.commit(settings("2"), branch="next")
    sites.ship(following(sites, git))
    fleet = harness.apply(following(sites, git, (CANARY, PROD | {"approval": "ByAnother"}), ref="next"))
    sites.until_reason(fleet, "AwaitingApproval")
    assert revisions_of(fleet)[-1]["author"] == "Developer"
    assert Resource.objects.get(kind="Fleet").authority["name"] == TESTER.name
    with pytest.raises(Forbidden, match="by another"):
        sites.decide("approve", fleet, "prod", generation(fleet))
    sites.decide("approve", fleet, "prod", generation(fleet), author=replace(TESTER, name="reviewer"))
    until_versions(sites, "2", "2", "2")


@pytest.mark.parametrize("serve", [ChartServer, Registry])
def test_a_chart_range_gives_every_wave_the_version_that_the_first_proved(harness, sites, serve):
    template = {"templates/settings.yaml": manifests(config_map("settings", version="v{{ .Chart.Version }}"))}
    with serve() as charts:
        register(charts.url, certificate_authority=charts.access.certificate_authority)
        source = sourced({"chart": {"repository": charts.url, "name": "shop", "version": "1.x"}})
        charts.publish("shop", "1.0.0", template)
        fleet = harness.apply(sites.fleet(waves=APPROVED, template=source))
        sites.until_reason(fleet, "AwaitingApproval")
        for version in ("1.1.0", "2.0.0"):
            charts.publish("shop", version, template)
        sites.decide("approve", fleet, "prod", generation(fleet))
        sites.until(lambda: sites.versions()[1:] == ("v1.0.0", "v1.0.0"))
        assert ("@sha256:" in member("west").spec["source"]["chart"]["version"]) == (serve is Registry)
        harness.advance(61)
        until_versions(sites, "v1.1.0", "v1.0.0", "v1.0.0")
        assert "approval of generation 3" in sites.until_reason(fleet, "AwaitingApproval")
        assert shown(harness, fleet)["revision"] == "1.1.0"


def test_a_plan_resolves_what_is_not_stored_and_another_ref(harness, sites, git):
    first, other = git.commit(settings("1")), git.commit(settings("2"), branch="next")
    document = following(sites, git)
    [entry] = plans.plan(TESTER, lambda batch: [batch.apply(harness.target(document), document)])
    assert (entry["source"]["revision"], Resource.objects.filter(kind="Fleet").count()) == (first, 0)
    fleet = sites.ship(document)
    [entry] = plans.plan_stored(TESTER, harness.target(fleet), "next")
    assert (entry["source"]["revision"], shown(harness, fleet)["revision"]) == (other, first)
    [entry] = plans.plan_stored(TESTER, harness.target(fleet), "absent")
    assert "has no branch or tag absent" in entry["error"]
