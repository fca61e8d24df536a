"""The role plan writes nothing and learns no secret, whatever it sends."""

import json
import re

import pytest

from controlplane.store.models import Resource, Revision, SealedValue
from tests.fleets.support import FLEET
from tests.gitsync.support import GITSYNC, KEY
from tests.sourced.conftest import register
from tests.sourced.support import chart, from_git, manifests, objects_of, path_of
from tests.support.objects import ADOPT, CONFIG_MAP, bundle, config_map, encoded, job, make, secret
from tests.support.people import api_as, person
from tests.support.repositories import GitServer

RIGHT, WRONG = "correct-horse-battery", "mistaken-mule-battery"[::-1]


@pytest.fixture
def planner(harness):
    return api_as(person("ci", "plan"))


@pytest.fixture
def plan(harness, planner):
    def ask(document, place="/clusters/sandbox"):
        answer = planner("POST", f"{place}/plan?namespace={harness.namespace}", document)
        assert answer.status_code == 200, answer.json()
        return answer.json()

    return ask


@pytest.fixture
def git(harness):
    with GitServer() as server:
        register(server.origin, "git", age_key=KEY.secret)
        yield server


def assert_no_oracle(ask):
    right, wrong = (json.dumps(ask(guess)).replace(guess, "GUESS") for guess in (RIGHT, WRONG))
    assert RIGHT not in wrong
    assert re.sub("[0-9a-f]{40}", "", right) == re.sub("[0-9a-f]{40}", "", wrong)
    return json.loads(right)


def actions(plan):
    return {change["name"]: change["action"] for change in plan["items"][0]["changes"]}


def test_it_plans_within_its_grant_and_writes_nothing(harness):
    app = harness.until_ready(harness.apply(bundle(config_map("a", v="1"), secret("s", key=RIGHT))))
    planner = api_as(person("ci", "plan", namespace=harness.namespace, trusted=True))
    edit, query = bundle(config_map("a", v="2"), secret("s", key=WRONG)), f"?namespace={harness.namespace}"
    before = Revision.objects.filter(kind="Bundle").count(), SealedValue.objects.count()
    assert planner("GET", f"{path_of(app)}/plan").json()["verdict"] == "unchanged"
    assert planner("POST", f"/clusters/sandbox/plan{query}", edit).json()["counts"] == {"change": 1, "unchecked": 1}
    refusal = planner("POST", "/clusters/sandbox/plan?namespace=other", edit)
    assert (refusal.status_code, "role plan" in refusal.json()["message"]) == (403, True)
    for extra in ("", "&dryRun=All"):
        assert planner("POST", f"/clusters/sandbox/apply{query}{extra}", edit).status_code == 403
    assert api_as(person("reader", "view"))("POST", f"/clusters/sandbox/plan{query}", edit).status_code == 403
    assert (Revision.objects.filter(kind="Bundle").count(), SealedValue.objects.count()) == before
    assert harness.cluster.get(CONFIG_MAP, "a")["data"] == {"v": "1"}


def test_no_guess_is_confirmed(harness, plan):
    harness.cluster.create(secret("foreign", key=RIGHT))
    app = harness.until_ready(harness.apply(bundle(config_map("a", v="1"), secret("s", key=RIGHT))))
    sealed = objects_of(app)[1]
    answer = assert_no_oracle(lambda guess: plan(bundle(config_map("a", v="1"), secret("s", key=guess))))
    assert (answer["verdict"], actions(answer)) == ("unchecked", {"s": "unchecked"})
    answer = assert_no_oracle(lambda guess: plan(bundle(config_map("a", v=guess), sealed, secret("foreign"))))
    assert actions(answer) == {"a": "change", "s": "unchecked", "foreign": "conflict"}
    assert_no_oracle(lambda guess: plan(bundle(config_map("a", {"annotations": {"x": guess}}, v="1"), sealed)))
    assert plan(bundle(config_map("a", v="1"), sealed))["verdict"] == "unchanged"


def test_no_guess_at_a_quote_is_confirmed_by_a_diff_or_a_hook(harness, git, plan):
    def objects(password, colour="blue"):
        hook = config_map("hook", {"annotations": {"helm.sh/hook": "pre-upgrade"}})
        return config_map("a", url=f"db://shop:{password}@db", colour=colour), hook

    harness.cluster.create(secret("variables", password=RIGHT))
    git.commit({"deploy/a.yaml": manifests(*objects("${password}"))})
    document = from_git(git, substituteFrom=[{"kind": "Secret", "name": "variables"}])
    app = harness.until_ready(harness.apply(document))
    assert actions(assert_no_oracle(lambda guess: plan(bundle(*objects(guess)))))["a"] == "unchecked"
    git.commit({"deploy/a.yaml": manifests(*objects("${password}", "green"))})
    answer = api_as(person("other", "plan"))("GET", f"{path_of(app)}/plan?ref=main").json()
    [change] = [one for one in answer["items"][0]["changes"] if one["name"] == "a"]
    assert change["diff"] == [{"field": "data.colour", "from": "blue", "to": "green"}]
    assert "Secret variables" in answer["items"][0]["unchecked"]


def test_no_foreign_object_is_shown(harness, plan):
    harness.until_ready(harness.apply(bundle(config_map("a"))))
    harness.cluster.create(config_map("foreign", v=RIGHT))
    answer = assert_no_oracle(
        lambda guess: plan(bundle(config_map("a"), config_map("foreign", v=guess), metadata=ADOPT))
    )
    assert actions(answer) == {"foreign": "adopt"}


PRINTER = """
apiVersion: v1
kind: ConfigMap
metadata: {name: a}
data:
  all: {{ list .Values (lookup "v1" "Secret" .Release.Namespace "live").data (lookup "v1" "ConfigMap" .Release.Namespace "") | toJson | upper | quote }}
"""  # noqa: E501


def test_a_chart_gets_no_secret(harness, git, plan, api):
    harness.cluster.create(secret("live", key=f"{RIGHT}-1", **{"values.yaml": f"fromSecret: {RIGHT}-2"}))
    harness.cluster.create(config_map("foreign", **{"values.yaml": f"fromMap: {RIGHT}-3"}))
    git.commit(chart({"a.yaml": manifests(config_map("a", all="none"))}, folder="deploy"))
    stored = harness.until_ready(harness.apply(from_git(git, helm={"secretValues": {"given": f"{RIGHT}-4"}})))
    git.commit(chart({"a.yaml": PRINTER}, folder="deploy") | {"deploy/sops.yaml": KEY.encrypt(f"fromSops: {RIGHT}-5")})
    references = [{"kind": "Secret", "name": "live"}, {"kind": "ConfigMap", "name": "foreign"}]
    references.append({"kind": "Secret", "name": "live", "key": "key", "targetPath": "one"})
    edit = from_git(
        git, helm=stored["spec"]["source"]["helm"] | {"valuesFrom": references, "valuesFiles": ["sops.yaml"]}
    )
    words = [*(f"{RIGHT}-{number}".upper() for number in range(1, 6)), encoded(f"{RIGHT}-1").upper()]
    for_editors = api("POST", f"/clusters/sandbox/plan?namespace={harness.namespace}", edit).content.decode()
    assert [word for word in words if word not in for_editors] == []
    [entry] = plan(edit)["items"]
    assert "FROMSOPS" in json.dumps(entry)
    assert [word for word in words if word in json.dumps(entry)] == []
    assert entry["unchecked"].endswith("ConfigMap foreign, Secret live, encrypted values, lookup, secretValues")


def test_an_encrypted_secret_is_unchecked_and_not_pruned(harness, git, planner):
    encrypted = KEY.encrypt(manifests(secret("s", key=RIGHT)), only="^stringData$")
    git.commit({"deploy/s.yaml": encrypted})
    path = path_of(harness.until_ready(harness.apply(from_git(git))))
    assert planner("GET", f"{path}/plan?ref=main").json()["verdict"] == "unchanged"
    git.commit({"deploy/s.yaml": encrypted, "deploy/job.yaml": manifests(job("new"))})
    assert actions(planner("GET", f"{path}/plan?ref=main").json()) == {"s": "unchecked", "new": "create"}


def test_fleets_and_gitsyncs_confirm_no_guess(harness, git, plan, planner):
    def member(password, name):
        return bundle(secret(name, key=password), name=name, metadata={"namespace": harness.namespace})

    def fleet(password):
        return make(FLEET, "shop", spec={"clusterSelector": {}, "template": member(password, "shop")})

    def at_a_commit_with(password):
        commit = git.commit({"all/app.yaml": manifests(member(password, "synced"))})
        return planner("GET", f"/fleet/apis/controlplane.internal/v1/gitsyncs/sync/plan?ref={commit}").json()

    git.commit({"all/app.yaml": KEY.encrypt(manifests(member(RIGHT, "synced")), only="^stringData$")})
    source = {"git": {"url": git.url, "ref": "main", "path": "all"}}
    harness.until_ready(harness.apply(make(GITSYNC, "sync", spec={"source": source, "cluster": "sandbox"})))
    harness.until_ready(harness.apply(fleet(RIGHT)))
    assert assert_no_oracle(lambda guess: plan(fleet(guess), "/fleet"))["counts"] == {"unchecked": 1}
    assert assert_no_oracle(at_a_commit_with)["counts"] == {"unchecked": 1}
    assert not any("plans" in (row.authority or {}) for row in Resource.objects.all())


@pytest.mark.parametrize("trace", ["release", "deleted", "overwritten"])
def test_no_guess_at_a_quote_in_an_earlier_revision_is_confirmed(harness, git, plan, trace):
    hooks = [config_map("hook", {"annotations": {"helm.sh/hook": "pre-upgrade"}})] if trace == "release" else []

    def objects(password):
        return config_map("a", url=f"db://shop:{password}@db"), config_map("other", v="1"), *hooks

    harness.cluster.create(secret("variables", password=RIGHT))
    git.commit({"deploy/a.yaml": manifests(*objects("${password}"))})
    harness.until_ready(harness.apply(from_git(git, substituteFrom=[{"kind": "Secret", "name": "variables"}])))
    harness.act("pause", bundle(), "an incident")
    harness.act("patch", bundle(), {"spec": {"source": None, "objects": list(objects("")[1:])}})
    if trace != "release":
        harness.cluster.patch(CONFIG_MAP, "a", {"data": {"url": "none"}})
    if trace == "deleted":
        harness.cluster.delete(CONFIG_MAP, "a")
    assert "other" not in actions(assert_no_oracle(lambda guess: plan(bundle(*objects(guess)))))
