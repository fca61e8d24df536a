"""Whose rights count, who may change what it owns, and where secrets stay."""

import json

from django.apps import apps

from controlplane.administration import grants
from controlplane.db import query
from controlplane.store.models import Revision
from controlplane.store.revisions import OPERATOR
from tests.fleets.support import FLEETS
from tests.gitsync.support import GITSYNCS, KEY, generations, row
from tests.sourced.support import data_of, manifests, next_poll
from tests.support.objects import SECRET, cluster_bundle, config_map, encoded, make
from tests.support.people import api_as, person

ADOPT = {"annotations": {"controlplane.internal/adopt": "true"}}
PASSWORD = "correct-horse-battery"


def grant(name, **scope):
    grants.give(OPERATOR, grants.GrantSpec(user=name, role="edit", **scope))


def team_member(name, harness):
    """Who may save GitSyncs, Fleets, and Bundles in the test's namespace."""
    user = person(name, "edit", kind="GitSync")
    grant(name, kind="Fleet")
    grant(name, cluster="sandbox", namespace=harness.namespace, trusted=True)
    return user


def test_a_push_gets_no_more_than_the_author_has_at_the_time(harness, folder):
    sync = folder.start(folder.app("a"), call=api_as(team_member("bo", harness)))
    wide = cluster_bundle(config_map("wide", {"namespace": harness.namespace}), name="wide")
    folder.push(folder.app("a", "2"), wide)
    message = folder.saved(sync)[1]
    assert ("bo needs the role edit" in message, "platform/wide.yaml" in message) == (True, True)

    folder.push(folder.fleet("wide", template=wide))
    assert ("bo needs the role edit" in folder.saved(sync)[1], generations()) == (True, {"a": 1})

    folder.commit(wide, path="nested")
    folder.push(folder.sync("wide", "nested"))
    assert "bo needs the role edit" in row("wide", "GitSync").condition("Saved")["message"]
    assert (generations(), generations("ClusterBundle")) == ({"a": 2}, {})
    grant("bo", cluster="sandbox")
    harness.until_ready(sync)
    assert Revision.objects.get(kind="ClusterBundle").author == "bo"


def test_others_cannot_spend_the_authors_rights(harness, folder):
    sync = harness.until_ready(folder.start(*map(folder.app, "abc")))
    folder.push(without="ab")
    call = api_as(person("cy", "edit", kind="GitSync"))
    answers = [
        call("POST", f"{GITSYNCS}/platform/confirm"),
        call("PATCH", f"{GITSYNCS}/platform", {"metadata": ADOPT}, "application/merge-patch+json"),
        call("PUT", f"{GITSYNCS}/platform", folder.sync(maxPrune="100%")),
        call("DELETE", f"{GITSYNCS}/platform"),
    ]
    assert [answer.status_code for answer in answers] == [403] * 4
    assert harness.condition(sync)["reason"] == "PruneNeedsConfirmation"


def test_a_fleet_has_the_gitsyncs_authority_also_when_adopted_unchanged(harness, folder, api, superuser):
    api("POST", FLEETS, folder.fleet())
    sync = folder.start(folder.fleet(), call=api_as(team_member("bo", harness)))
    assert "adopt" in folder.saved(sync)[1]
    api_as(team_member("cy", harness))("PUT", f"{GITSYNCS}/platform", folder.sync(metadata=ADOPT))
    harness.until_ready(sync)
    assert (row("shop", "Fleet").authority["name"], generations("Fleet")) == ("cy", {"shop": 1})
    api("PUT", f"{GITSYNCS}/platform", folder.sync(maxPrune=0))
    harness.settle()
    assert row("shop", "Fleet").authority["name"] == superuser.username


def test_neither_the_author_nor_whoever_git_names_is_another(harness, folder):
    users = [team_member(name, harness) for name in ("bo", "cy", "di")]
    users[1].first_name, users[1].last_name = "Release", "Manager"
    users[1].save()
    waves = [{"name": "prod", "approval": "ByAnother"}]
    sync = folder.start(folder.app("a"), call=api_as(users[0]))
    folder.push(folder.fleet(waves=waves), author="Release Manager")
    answers = [api_as(user)("POST", f"{FLEETS}/shop/approve", {"wave": "prod", "generation": 1}) for user in users]
    assert [answer.status_code for answer in answers] == [403, 403, 200]
    harness.until_ready(sync)
    assert [one.operation for one in Revision.objects.filter(kind="Fleet").order_by("number")] == ["create", "approve"]


def test_a_hand_edit_is_refused_and_steering_causes_no_rewrite(harness, folder, api):
    folder.commit(config_map("inner", version="1"), path="deploy")
    source = {"git": {"url": folder.git.url, "ref": "main", "path": "deploy"}}
    sync = harness.until_ready(folder.start(folder.app("a"), folder.app("b") | {"spec": {"source": source}}))
    for answer in (api("PUT", folder.path_of("a"), folder.app("a", "2")), api("DELETE", folder.path_of("a"))):
        assert (answer.status_code, f"{folder.git.url}, under platform" in answer.json()["message"]) == (409, True)
    harness.act("annotate", folder.app("a"), {"example.com/note": "looked at"})
    harness.act("pause", folder.app("a"))
    folder.push(config_map("inner", version="2"), path="deploy")
    assert (data_of(harness, "inner"), "example.com/note" in row("a").annotations) == ({"version": "2"}, True)
    assert (Revision.objects.filter(channel="gitsync").count(), folder.saved(sync)[0]) == (2, True)

    folder.push(folder.app("a", "2"))
    assert (generations()["a"], bool(row("a").pause), data_of(harness, "a")) == (2, True, {"version": "1"})


def test_it_owns_neither_itself_nor_its_owner_nor_what_another_has(harness, folder):
    sync = harness.until_ready(folder.start(folder.app("a"), folder.sync(path="elsewhere"), metadata=ADOPT))
    assert (row("platform", "GitSync").owner_id, sync["spec"]["source"]["git"]["path"]) == (None, "platform")
    assert "Its own document" in sync["status"]["leftOut"]

    folder.commit(folder.sync(), path="nested")
    folder.push(folder.sync("nested", "nested", ADOPT))
    assert "cannot belong to it" in row("nested", "GitSync").condition("Saved")["message"]
    folder.push(folder.app("a", "2"), without=["platform"], path="nested")
    assert "is owned by GitSync platform" in row("nested", "GitSync").condition("Saved")["message"]
    assert (row("platform", "GitSync").owner_id, generations()) == (None, {"a": 1})


def test_a_folder_cannot_nest_gitsyncs_without_end(harness, folder):
    def level(name):
        sync = folder.sync(name)
        sync["spec"]["source"]["substitute"] = {"name": name}
        return sync

    folder.git.commit({"platform/next.yaml": manifests(level("${name}x"))})
    harness.apply(level("x"))
    harness.settle()
    assert sorted(generations("GitSync")) == ["x", "xx", "xxx", "xxxx"]
    assert "more than 4 deep" in row("xxxx", "GitSync").condition("Saved")["message"]


def test_secret_values_are_sealed_all_the_way_or_refused(harness, folder, api):
    def push_encrypted(document):
        text = KEY.encrypt(manifests(document), only="^(password|url)$")
        folder.git.commit({f"platform/{document['metadata']['name']}.yaml": text})
        next_poll(harness)

    def login(name):
        return make(SECRET, name, stringData={"password": PASSWORD})

    sync = folder.start(folder.app("a"))
    url = f"postgres://shop:{PASSWORD}@db.example"
    push_encrypted(folder.app("a", objects=[login("a"), config_map("a", url=url), config_map("b", url="only-in-sops")]))
    push_encrypted(folder.fleet(template=folder.app("shop", objects=[login("shop")])))
    harness.until_ready(sync)
    assert [harness.cluster.get(SECRET, name)["data"] for name in ("a", "shop")] == [
        {"password": encoded(PASSWORD)}
    ] * 2
    assert [data_of(harness, name) for name in "ab"] == [{"url": url}, {"url": "only-in-sops"}]

    harness.act("pause", sync)
    push_encrypted(folder.app("c", objects=[config_map("c", url=url)]))
    push_encrypted(folder.app("a", objects=[config_map("a", url=f"{url}/other"), config_map("b", url="only-in-sops")]))
    plan = api("GET", f"{GITSYNCS}/platform/plan").content.decode()
    assert ("ConfigMap" in plan, PASSWORD in plan) == (True, False)
    harness.act("resume", sync)

    push_encrypted(folder.fleet("open", template=folder.app("open", objects=[config_map("open", url=url)])))
    assert "spec.template.spec.objects[0].data.url: holds a secret value" in folder.saved(sync)[1]
    routes = [f"{GITSYNCS}/platform{route}" for route in ("", "/objects", "/revisions", "/plan", "/runs", "/events")]
    texts = [api("GET", route).content.decode() for route in [*routes, FLEETS, folder.path_of("a")]]
    texts += [str(query(f"SELECT one::text FROM {model._meta.db_table} AS one")) for model in apps.get_models()]
    texts += [json.dumps(one.content) for one in Revision.objects.all()]
    assert [text for text in texts if PASSWORD in text or "only-in-sops" in text] == []
