"""The client's requests, with passes that run only when the test says so."""

import pytest

from controlplane.documents.reading import Document
from controlplane.documents.submissions import wrapped
from controlplane.store.models import Resource
from tests.fleets.support import FLEET
from tests.sourced.conftest import git  # noqa: F401
from tests.sourced.support import data_of, from_git, manifests, revisions_of
from tests.support.objects import ADOPT, bundle, config_map, make
from tests.support.people import api_as, person


@pytest.fixture
def send(harness, api):
    def post(route, *documents, query=""):
        body = wrapped([Document(one, f"file-{number}.yaml") for number, one in enumerate(documents)])
        return api("POST", f"/clusters/sandbox/{route}?namespace={harness.namespace}&{query}", body).json()

    return post


@pytest.fixture
def deploy(api, send):
    def save(*documents, query=""):
        items = [
            {key: one[key] for key in ("uid", "generation")} for one in send("apply", *documents, query=query)["items"]
        ]
        return lambda asker=api: asker("POST", "/progress", {"items": items}).json()["items"][0]

    return save


def outcome(harness, progress):
    harness.settle()
    return progress()["phase"]


def test_only_another_spec_supersedes(harness, deploy):
    first = deploy(bundle(config_map("a", v="1")))
    assert first()["phase"] == "Progressing"
    deploy(bundle(config_map("a", v="1"), metadata={"labels": {"team": "shop"}}))
    assert outcome(harness, first) == "Ready"
    assert first(api_as(person("stranger", "view", namespace="other")))["phase"] == "Deleted"
    second = deploy(bundle(config_map("a", v="2")))
    assert (outcome(harness, first), second()["phase"]) == ("Superseded", "Ready")
    assert "ada" in first()["message"]
    harness.act("delete", bundle())
    assert second()["phase"] == "Deleted"


def test_an_earlier_stall_does_not_fail_its_mend_and_a_pause_fails(harness, deploy):
    harness.cluster.create(config_map("a"))
    assert outcome(harness, deploy(bundle(config_map("a", v="1")))) == "Stalled"
    mended = deploy(bundle(config_map("a", v="1"), metadata=ADOPT))
    assert (mended()["phase"], outcome(harness, mended)) == ("Progressing", "Ready")
    harness.act("pause", bundle(), "an incident")
    assert outcome(harness, deploy(bundle(config_map("a", v="2")))) == "Paused"


def test_a_source_counts_as_it_is_now(harness, git, deploy, send):  # noqa: F811
    git.commit({"deploy/a.yaml": manifests(config_map("a", v="1"))})
    assert outcome(harness, deploy(from_git(git))) == "Ready"
    commit = git.commit({"deploy/a.yaml": manifests(config_map("a", v="2"))})
    assert send("plan", from_git(git))["counts"] == {"change": 1}
    again = deploy(from_git(git))
    assert (again()["phase"], outcome(harness, again)) == ("Progressing", "Ready")
    assert (commit in again()["message"], data_of(harness, "a")) == (True, {"v": "2"})
    git.commit({"deploy/a.yaml": "kind: ["})
    assert outcome(harness, deploy(from_git(git))) == "Stalled"
    assert send("plan", from_git(git))["verdict"] == "error"
    assert send("plan", from_git(git), query=f"ref={commit}")["verdict"] == "changes"
    assert outcome(harness, deploy(query=f"kind=Bundle&name=app&ref={commit}")) == "Ready"


def test_fleets_and_a_clusters_resources_are_saved_together_or_not_at_all(harness, send):
    member = bundle(config_map("member"), name="shop", metadata={"namespace": harness.namespace})
    fleet = make(FLEET, "shop", spec={"clusterSelector": {}, "template": member})
    refusal = send("apply", fleet, bundle(config_map("a"), wrong=1))
    assert ("file-1.yaml" in refusal["message"], Resource.objects.count()) == (True, 0)
    assert send("plan", fleet, bundle(config_map("a")))["counts"] == {"create": 3}
    send("apply", fleet, bundle(config_map("a")))
    assert dict(Resource.objects.values_list("kind", "cluster__name")) == {"Fleet": "(fleet)", "Bundle": "sandbox"}


def test_raw_manifests_get_a_namespace_and_no_input_empties_a_bundle(harness, api, deploy, send):
    named = "kind=ClusterBundle&name=raw"
    path = f"/clusters/sandbox/plan?namespace={harness.namespace}&{named}"
    [planned] = api("POST", path, manifests(config_map("a"))).json()["items"][0]["changes"]
    assert (planned["action"], planned["namespace"]) == ("create", harness.namespace)
    deploy(bundle(config_map("a"), allowEmpty=True))
    assert "holds no objects" in send("apply", query="kind=Bundle&name=app")["message"]


def test_a_plan_and_a_revision_show_a_change_far_into_a_long_value(harness):
    lines = [f"setting_{number} = {'x' * 40}" for number in range(100)]
    harness.until_ready(harness.apply(bundle(config_map("a", text="\n".join(lines)))))
    lines[69] = "changed"
    [difference] = harness.plan(bundle(config_map("a", text="\n".join(lines))))[0]["changes"][0]["diff"]
    assert ("setting_69" in difference["from"], "changed" in difference["to"]) == (True, True)
    [stored] = revisions_of(harness.apply(bundle(config_map("a", text="\n".join(lines)))))[-1]["diff"]
    assert (stored["from"], stored["to"]) == (difference["from"], difference["to"])
