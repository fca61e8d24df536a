from concurrent.futures import ThreadPoolExecutor

import pytest
from django.contrib.auth.models import Group
from django.db import connection

from controlplane.accounts.models import Token
from reconcilers.firewall import access
from tests.support.database import dump
from tests.support.objects import (
    ADOPT,
    BINDING,
    CLUSTER_BINDING,
    CONFIG_MAP,
    NAMESPACE,
    broker,
    bundle,
    cluster_bundle,
    config_map,
    example,
    make,
    role_binding,
)
from tests.support.people import api_as, browser_as, person

ENFORCE = "pod-security.kubernetes.io/enforce"


def enforce(harness, level):
    harness.cluster.patch(NAMESPACE, harness.namespace, {"metadata": {"labels": {ENFORCE: level}}})


def apply(harness, call, document, route="apply"):
    return call("POST", f"/clusters/sandbox/{route}?namespace={harness.namespace}", document)


@pytest.fixture
def editor(harness):
    enforce(harness, "baseline")
    return api_as(person("eve", "edit", namespace=harness.namespace))


@pytest.mark.parametrize("route", ["apply", "plan"])
def test_a_namespace_editor_reaches_nothing_outside(harness, editor, route):
    harness.apply(bundle(name="unseen", metadata={"namespace": "default"}))
    firewall = example("firewall")[0]
    del firewall["metadata"]["namespace"]
    for outside in (
        broker(),
        firewall,
        cluster_bundle(),
        example("injection")[0],
        bundle(metadata={"namespace": "default"}),
        bundle(dependsOn=[{"namespace": "default", "name": "unseen"}]),
        bundle(dependsOn=[{"kind": "Broker", "name": "orders"}]),
        bundle(metadata={"annotations": {"controlplane.internal/adopt": "takeover"}}),
        {"apiVersion": "controlplane.internal/v1", "kind": "NamespaceAccess", "metadata": {"name": "bundles"}},
    ):
        assert apply(harness, editor, outside, route).status_code == 403, outside
    assert (
        apply(harness, editor, bundle(config_map("a", {"namespace": "default"}), metadata=ADOPT), route).status_code
        == 422
    )
    assert apply(harness, editor, bundle(config_map("a")), route).status_code == 200


def test_a_namespace_editors_plan_never_borrows_the_installations_rights(harness, editor, proxy):
    harness.cluster.create(config_map("a", key="theirs"))
    answer = apply(harness, editor, bundle(config_map("a", key="mine"), metadata=ADOPT), "plan")
    assert "theirs" not in answer.text
    assert "permissions" in answer.json()["items"][0]["changes"][0]["unchecked"]
    assert all(request.user for request in proxy.requests if "/configmaps" in request.path)


def test_a_rollback_is_authorised_as_the_one_who_rolls_back(harness, editor):
    harness.apply(bundle(dependsOn=[{"namespace": "default", "name": "unseen"}]))
    harness.apply(bundle())
    path = f"/clusters/sandbox/apis/controlplane.internal/v1/namespaces/{harness.namespace}/bundles/app/rollback"
    assert editor("POST", path, {"revision": 1}).status_code == 403


def test_lists_counts_search_and_history_show_only_what_is_granted(harness):
    for resource in (
        bundle(config_map("mine"), name="mine"),
        broker("unseen"),
        cluster_bundle(config_map("unseen-map"), name="unseen", namespace=harness.namespace),
    ):
        harness.apply(resource)
    harness.settle()
    user = person("eve", "view", namespace=harness.namespace)
    call, browser = api_as(user), browser_as(user)
    answers = [
        call("GET", path)
        for path in ("/history", "/clusters/-/api/v1/events", "/clusters/-/apis/controlplane.internal/v1/bundles")
    ]
    answers += [browser.get(f"/admin/{path}") for path in ("", "resources/", "resources/?q=m", "history/")]
    for answer in answers:
        assert "mine" in answer.text
        assert "unseen" not in answer.text
    assert "Grant" not in answers[0].text
    assert call("GET", "/clusters/-/apis/knative.stream-stack.tanx/v1/brokers").json()["items"] == []
    assert "<strong>1</strong> Ready" in answers[3].text


@pytest.mark.parametrize("way_out", ["unlabelled", "privileged", "broker", "account", "user", "group", "elsewhere"])
def test_bundles_need_contained_pods_or_trust(harness, editor, way_out):
    account = {"kind": "ServiceAccount", "name": "a", "namespace": harness.namespace}
    bindings = {
        "account": (CLUSTER_BINDING, account),
        "user": (CLUSTER_BINDING, {"kind": "User", "name": f"system:serviceaccount:{harness.namespace}:a"}),
        "group": (CLUSTER_BINDING, {"kind": "Group", "name": f"system:serviceaccounts:{harness.namespace}"}),
        "elsewhere": (BINDING, account),
    }
    if way_out == "broker":
        harness.apply(broker())
    elif way_out in bindings:
        (kind, subject), role = bindings[way_out], role_binding("", "view")["roleRef"]
        harness.cluster.create(
            make(kind, harness.namespace, {"namespace": "default"}, roleRef=role, subjects=[subject])
        )
    else:
        enforce(harness, "privileged" if way_out == "privileged" else None)
    refusal = apply(harness, editor, bundle(config_map("a")))
    assert refusal.status_code == 403
    assert (f"{ENFORCE}=baseline" in refusal.text) == (way_out in ("unlabelled", "privileged"))
    assert "mark the grant as trusted" in refusal.text
    assert apply(harness, editor, example("restart")[0] | {"metadata": {"name": "r"}}).status_code == 200
    trusted = api_as(person("tom", "edit", namespace=harness.namespace, trusted=True))
    assert apply(harness, trusted, bundle(config_map("a"))).status_code == 200
    harness.until(lambda: harness.cluster.get(CONFIG_MAP, "a"))


def test_an_admin_grants_only_what_they_hold(harness, api):
    member = person("bob")
    Group.objects.create(name="team").user_set.add(member)
    call, own = (
        api_as(person("ann", "admin", cluster="sandbox", namespace="a")),
        {"group": "team", "role": "edit", "cluster": "sandbox", "namespace": "a"},
    )
    for wider in ({"namespace": None}, {"namespace": "b"}, {"cluster": None}, {"trusted": True}, {"kind": "Broker"}):
        assert call("POST", "/grants", own | wider).status_code == 403
    assert api_as(member)("GET", "/clusters/sandbox").status_code == 404
    key = call("POST", "/grants", own).json()["metadata"]["id"]
    assert api_as(member)("GET", "/clusters/sandbox").status_code == 200
    assert call("DELETE", f"/grants/{key}").status_code == 200
    assert api_as(member)("GET", "/clusters").json()["items"] == []
    recorded = api("GET", "/history?kind=Grant").json()["items"]
    assert [(entry["operation"], entry["author"]) for entry in recorded[:2]] == [("delete", "ann"), ("create", "ann")]


@pytest.mark.parametrize(
    "bad",
    [{"user": "nobody"}, {"group": "x"}, {"kind": "Pod"}, {"cluster": "none"}, {"namespace": "a", "kind": "Broker"}],
)
def test_a_grant_that_could_not_work_is_refused(api, bad):
    assert api("POST", "/grants", {"user": "ada", "role": "view"} | bad).status_code == 422


def test_a_token_is_shown_once_expires_and_can_be_revoked(api):
    issued = api("POST", "/tokens", {"name": "ci", "days": 366}).json()
    header = {"authorization": f"Bearer {issued['secret']}"}
    listed = api("GET", "/tokens")
    assert issued["secret"][3:] not in dump() + listed.text
    assert len({token["spec"]["expiresAt"] for token in listed.json()["items"]}) == 1
    assert api("GET", "/clusters", headers=header).status_code == 200
    Token.objects.filter(name="ci").update(expires_at="2020-01-01T00:00:00Z")
    assert api("GET", "/clusters", headers=header).status_code == 401
    api("DELETE", f"/tokens/{issued['metadata']['id']}")
    assert [entry["operation"] for entry in api("GET", "/history?kind=Token&name=ci").json()["items"]] == [
        "delete",
        "create",
    ]


def test_a_token_can_be_narrower_than_its_user_and_never_wider(harness, superuser):
    reader, confined = api_as(superuser, role="view"), api_as(superuser, namespace=harness.namespace)
    assert reader("GET", "/metrics").status_code == 200
    for call in (reader, confined):
        assert apply(harness, call, bundle()).status_code == 403
        assert call("POST", "/tokens", {"name": "wider"}).status_code == 403
        assert call("POST", "/clusters/sandbox/pause").status_code == 403
    assert apply(harness, api_as(superuser, namespace=harness.namespace, trusted=True), bundle()).status_code == 200
    untrusted = person("eve", "edit", namespace=harness.namespace)
    assert apply(harness, api_as(untrusted, trusted=True), bundle(name="other")).status_code == 403


def test_deleting_a_user_puts_their_grants_and_tokens_in_the_history(api, browser):
    user = person("bob", "view")
    api_as(user)
    assert browser.post(f"/admin/auth/user/{user.pk}/delete/", {"post": "yes"}).status_code == 302
    latest = api("GET", "/history?limit=3").json()["items"]
    assert {(entry["resource"]["kind"], entry["operation"]) for entry in latest} == {
        (kind, "delete") for kind in ("User", "Token", "Grant")
    }


def test_saves_that_must_ask_a_hanging_cluster_give_up_and_few_wait_on_it(harness, editor, proxy):
    proxy.intercept = lambda request: proxy.closed.wait()
    proxy.requests.clear()

    def save(number):
        try:
            return apply(harness, editor, bundle(name=f"app-{number}")).status_code
        finally:
            connection.close()

    with ThreadPoolExecutor(10) as pool:
        assert set(pool.map(save, range(10))) == {503}
    assert len(proxy.requests) < 10


def test_an_account_with_wider_rights_is_not_brought_to_a_namespace_editors_pods(harness, api, editor):
    assert apply(harness, editor, bundle()).status_code == 200
    refusal = apply(harness, api, broker())
    assert (refusal.status_code, "runs pods" in refusal.text) == (409, True)
    assert apply(harness, api, broker(metadata={"namespace": "default"})).status_code == 200


def test_the_shoots_namespace_counts_as_a_firewalls_own_in_either_order(harness, api, monkeypatch):
    monkeypatch.setattr(access, "SHOOT_NAMESPACE", harness.namespace)
    enforce(harness, "baseline")
    editor, firewall = api_as(person("eve", "edit", namespace=harness.namespace)), example("firewall")[0]
    firewall["metadata"]["namespace"] = "default"
    stored = harness.apply(firewall)
    assert apply(harness, editor, bundle()).status_code == 403
    harness.act("abandon", stored)
    assert apply(harness, editor, bundle()).status_code == 200
    assert api("POST", "/clusters/sandbox/apply", firewall).status_code == 409


def test_revoking_a_token_ends_those_that_were_issued_through_it(api):
    issued, header = [], {}
    for name in ("leaked", "child", "grandchild"):
        issued.append(api("POST", "/tokens", {"name": name}, headers=header).json())
        header = {"authorization": f"Bearer {issued[-1]['secret']}"}
    api("DELETE", f"/tokens/{issued[0]['metadata']['id']}")
    assert api("GET", "/clusters", headers=header).status_code == 401
    assert api("GET", "/history?kind=Token&name=grandchild").json()["items"][0]["operation"] == "delete"
