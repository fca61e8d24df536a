"""The pages of clusters, grants, tokens, repositories, notifiers and users."""

import re
from dataclasses import replace
from datetime import timedelta

import pytest
import yaml
from django.contrib.auth.models import Group, User
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from controlplane.accounts.access import Access
from controlplane.accounts.models import Grant, Token
from controlplane.administration import clusters, grants, notifiers, repositories
from controlplane.clusters.kubeconfig import kubeconfig_for
from controlplane.clusters.models import Cluster
from controlplane.dashboard import home
from controlplane.dashboard.models import Receipt
from controlplane.documents.writing import to_yaml
from controlplane.notifications.models import Notifier
from controlplane.store.containment import ENFORCE
from controlplane.store.models import Revision
from controlplane.store.revisions import OPERATOR
from tests.support.objects import NAMESPACE, bundle, config_map
from tests.support.pages import form_values, offered_file
from tests.support.people import api_as, browser_as, person, token_for
from tests.support.registries import fill

LISTS = ["clusters/", "grants/", "tokens/", "repositories/", "notifiers/", "auth/user/", "auth/group/"]


def send(browser, path, typed=None, shown=None):
    return browser.post(path, form_values((shown or browser.get(path)).text) | (typed or {}), follow=True)


def rows(browser, path):
    return [str(row) for row in browser.get(f"/admin/{path}").context["cl"].result_list]


def sandbox():
    return Cluster.objects.get(name="sandbox")


def test_lists_take_as_many_queries_for_many_rows_as_for_few(browser):
    def counts():
        numbers = {}
        for who, client in (("superuser", browser), ("admin", admin)):
            for path in LISTS:
                with CaptureQueriesContext(connection) as queries:
                    client.get(f"/admin/{path}")
                numbers[who, path] = len(queries)
        return numbers

    admin = browser_as(person("ann", "admin"))
    fill(range(2))
    few = counts()
    fill(range(2, 60))
    assert counts() == few
    assert [len(rows(browser, path)) for path in LISTS] == [50] * len(LISTS)


def test_lists_search_filter_and_show_only_what_a_grant_covers(browser):
    fill(range(4))
    assert rows(browser, "clusters/?q=env%3Dprod") == ["site-0001", "site-0003"]
    assert rows(browser, "clusters/?q=0002&state=") == ["site-0002"]
    assert rows(browser, "clusters/?state=Paused") == ["site-0000"]
    assert 'class="error"' in browser.get("/admin/clusters/?q=a%3D%3D%3Db").text
    assert rows(browser, "tokens/?state=Expired") == ["deploy-0 (person-0)"]
    assert rows(browser, "tokens/?state=Expiring") == ["deploy-1 (person-1)"]
    assert rows(browser, "repositories/?cluster=site-0002") == ["repository-2"]
    assert rows(browser, "auth/user/?group=team-3") == ["person-3"]
    person("everywhere", "view")
    assert rows(browser, "grants/?cluster=site-0001") == ["view for everywhere", "admin for person-1"]
    theirs = browser_as(User.objects.get(username="person-1"))
    for path in ("clusters/", "grants/", "tokens/", "notifiers/"):
        assert set(re.findall(r"site-\d+", theirs.get(f"/admin/{path}").text)) == {"site-0001"}, path


@pytest.mark.parametrize(
    "path", ["tokens/?digest__startswith=a", "clusters/?encrypted_credentials__gt=g", "auth/user/?password__gt=a"]
)
def test_a_url_filters_by_no_other_column(browser, path):
    assert browser.get(f"/admin/{path}").url.endswith("?e=1")


def test_no_stock_action_deletes_from_a_list(browser):
    key = person("ann", "view").grants.get().pk
    browser.post("/admin/grants/", {"action": "delete_selected", "_selected_action": key, "post": "yes"})
    assert Grant.objects.filter(pk=key).exists()


def test_a_duplicate_grant_is_refused_and_stored_copies_go_together(browser, api):
    ann = person("ann", "edit", cluster="sandbox")
    same = {"user": "ann", "role": "edit", "cluster": "sandbox"}
    assert [api("POST", "/grants", same | more).status_code for more in ({}, {"trusted": True})] == [409, 409]
    assert "already such a grant" in send(browser, "/admin/grants/add/", same).text
    copy = Grant.objects.create(user=ann, role="edit", cluster=sandbox())
    ann.groups.add(Group.objects.create(name="ops"))
    grants.give(OPERATOR, grants.GrantSpec(group="ops", role="view"))
    asked = browser.get(path := f"/admin/grants/{copy.pk}/withdraw/")
    assert ("given 2 times" in asked.text, "view for group ops, in all clusters" in asked.text) == (True, True)
    assert "Withdrew edit for ann" in send(browser, path, shown=asked).text
    assert [scope.role for scope in Access.of(ann).scopes] == ["view"]
    assert Revision.objects.filter(kind="Grant", operation="delete").count() == 2

    Grant.objects.bulk_create(Grant(user=ann, role="view", cluster=sandbox()) for _ in range(2))
    assert api("DELETE", "/users/ann").status_code == 200


def test_granting_a_namespace_warns_until_it_enforces_pod_security(browser, api, harness):
    person("ann")
    grant = {"user": "ann", "namespace": harness.namespace}
    assert "cannot save Bundles there" in send(browser, "/admin/grants/add/", grant | {"role": "edit"}).text
    assert "can reach the nodes" in api("POST", "/grants", grant | {"role": "edit", "trusted": True})["Warning"]
    assert "Warning" not in api("POST", "/grants", grant | {"role": "view"})
    harness.cluster.patch(NAMESPACE, harness.namespace, {"metadata": {"labels": {ENFORCE: "restricted"}}})
    assert "Warning" not in api("POST", "/grants", grant | {"role": "admin"})
    Cluster.objects.update(health="Unreachable")
    assert "not checked in sandbox" in api("POST", "/grants", grant | {"role": "edit", "cluster": "sandbox"})["Warning"]


def test_a_tokens_use_is_noted_but_not_on_every_request(superuser):
    call = api_as(superuser)
    assert call("GET", "/tokens").json()["items"][0]["status"]["state"] == "Active"
    first = Token.objects.get().last_used_at
    assert call("GET", "/tokens").json()["items"][0]["status"]["lastUsedAt"]
    assert Token.objects.get().last_used_at == first
    Token.objects.update(last_used_at=first - timedelta(minutes=6))
    call("GET", "/clusters")
    assert Token.objects.get().last_used_at > first


def test_sending_a_form_again_makes_nothing_more_and_later_shows_no_secret(browser, proxy):
    forms = {
        "/admin/tokens/add/": {"name": "laptop"},
        "/admin/notifiers/-/add/": {"metadata.name": "ops", "spec.url": proxy.endpoint.server},
    }
    for path, typed in forms.items():
        shown = browser.get(path)
        secret = send(browser, path, typed, shown).context["done"].secret
        assert secret in send(browser, path, typed, shown).text
        Receipt.objects.update(time=timezone.now() - timedelta(minutes=1))
        later = send(browser, path, typed, shown).text
        assert (secret in later, "cp-alert" in later) == (False, False)
    assert (Token.objects.count(), Notifier.objects.count()) == (1, 1)


def test_a_kubeconfig_is_narrowed_and_sets_its_namespace(browser, settings):
    settings.URL = "https://localhost"
    fill(range(1))
    typed = {"role": "view", "cluster": "sandbox", "namespace": "shop"}
    config = yaml.safe_load(offered_file(send(browser, "/admin/tokens/kubeconfig/", typed).text))
    assert [(one["name"], one["context"]["namespace"]) for one in config["contexts"]] == [
        ("controlplane-sandbox", "shop")
    ]
    token = Token.find(config["users"][0]["user"]["token"])
    assert (token.role, token.namespace, (token.expires_at - timezone.now()).days) == ("view", "shop", 29)


def test_resuming_a_cluster_acts_only_on_the_plan_that_it_showed(browser, harness):
    harness.until_ready(harness.apply(bundle(config_map("a"), config_map("b"))))
    send(browser, "/admin/clusters/sandbox/pause/", {"reason": "looking"})
    shown = browser.get(path := "/admin/clusters/sandbox/resume/")
    assert "No resource would change anything" in shown.text
    harness.apply(bundle(config_map("a")))
    again = send(browser, path, shown=shown)
    assert ("b would be deleted" in again.text, sandbox().paused) == (True, "looking")
    assert "Resumed the cluster" in send(browser, path, shown=again).text
    assert not sandbox().paused


def test_a_pause_does_not_replace_one_that_it_did_not_show(browser):
    shown = browser.get(path := "/admin/clusters/sandbox/pause/")
    clusters.set_paused(OPERATOR, sandbox(), "theirs")
    assert "paused already" in send(browser, path, {"reason": "mine"}, shown).text
    assert sandbox().paused == "theirs"


def test_removing_a_cluster_names_all_that_it_touches(browser, harness, proxy):
    harness.until_ready(harness.apply(bundle(config_map("a"), name="shop")))
    ann, only_here = person("ann", "view", cluster="sandbox"), {"url": proxy.endpoint.server, "clusters": ["sandbox"]}
    repositories.register(OPERATOR, {"metadata": {"name": "charts"}, "spec": only_here})
    notifiers.add(OPERATOR, {"metadata": {"name": "pager"}, "spec": only_here})
    shown = browser.get(path := "/admin/clusters/sandbox/remove/")
    named = ["view for ann", "charts", "pager", f"RoleBinding {harness.namespace}/controlplane:", "/shop"]
    assert [name for name in named if name not in shown.text] == []
    assert "NamespaceAccess" not in shown.text
    assert "type its name" in send(browser, path, shown=shown).text
    token_for(ann, cluster="sandbox")
    again = send(browser, path, {"confirm": "sandbox"}, shown)
    assert "test (ann), in sandbox" in again.text
    for _ in range(2):
        assert "Removed the cluster" in send(browser, path, {"confirm": "sandbox"}, again).text
    assert not Cluster.objects.exists()


def test_fields_beside_a_kubeconfig_fill_its_gaps_and_may_not_contradict_it(browser, api, proxy):
    endpoint, path = proxy.endpoint, "/admin/clusters/sandbox/edit/"
    fields = re.findall(r'<label for="(?:id_)?([\w.]+)"', browser.get("/admin/clusters/-/add/").text)
    assert (fields[:3], fields[-1]) == (["metadata.name", "metadata.labels", "spec.kubeconfig"], "confirm")
    whole = to_yaml(kubeconfig_for({"one": endpoint}))
    refused = send(browser, path, {"spec.kubeconfig": whole, "spec.server": "https://127.0.0.1:1", "spec.token": "t"})
    assert list(refused.context["form"].errors) == ["spec.server", "spec.token"]

    bare = to_yaml(kubeconfig_for({"one": replace(endpoint, credentials=replace(endpoint.credentials, token=""))}))
    for _ in range(2):
        api("PATCH", "/clusters/sandbox", {"spec": {"kubeconfig": bare, "token": "typed", "tlsServerName": "api"}})
        assert (sandbox().endpoint.credentials.token, sandbox().tls_server_name) == ("typed", "api")


def test_a_stale_form_does_not_silently_undo_anothers_change(browser, api):
    api("POST", "/repositories", {"metadata": {"name": "team"}, "spec": {"url": "https://git.example/team"}})
    shown = browser.get(path := "/admin/repositories/team/edit/")
    api("PATCH", "/repositories/team", {"spec": {"namespaces": ["theirs"]}})
    refused = send(browser, path, {"spec.username": "mine", "spec.password": "typed-password"}, shown)
    assert ("theirs" in refused.text, "typed-password" in refused.text) == (True, False)
    assert api("GET", "/repositories/team").json()["spec"]["namespaces"] == ["theirs"]
    assert "Saved the repository" in send(browser, path, shown=refused).text


def test_password_resets_and_changes_are_in_the_history(browser):
    ann, words = person("ann"), "the right words"
    browser.post(f"/admin/auth/user/{ann.pk}/password/", {"password1": words, "password2": words})
    own = {"old_password": words, "new_password1": "other words here", "new_password2": "other words here"}
    browser_as(User.objects.get(pk=ann.pk)).post("/admin/password_change/", own)
    entries = Revision.objects.filter(kind="User").order_by("pk").values_list("author", "message")
    assert list(entries) == [("ada", "Password reset"), ("ann", "Password changed")]


def test_error_pages_have_the_frame_and_say_what_to_do(superuser, monkeypatch):
    strict = Client(enforce_csrf_checks=True, raise_request_exception=False, headers={"host": "localhost"})
    strict.force_login(person("ann"))
    monkeypatch.setattr(home, "show", lambda request: 1 / 0)
    guesses = [browser_as(None).post("/admin/login/", {"username": "ada", "password": "guess"}) for _ in range(5)]
    for answer, status, advice in [
        (strict.get("/admin/auth/user/"), 403, "Ask an admin"),
        (strict.get("/admin/grants/"), 403, "Ask an admin"),
        (strict.get("/admin/nothing/"), 404, "Check the address"),
        (strict.post("/admin/tokens/add/"), 403, "reload that page"),
        (strict.get("/admin/"), 500, "tell the operator"),
        (strict.get("/admin/", headers={"host": "other.example"}), 400, "CONTROLPLANE_ALLOWED_HOSTS"),
        (guesses[-1], 429, "Try again in 10 minutes"),
    ]:
        assert (answer.status_code, advice in answer.text, "frame.css" in answer.text) == (status, True, True), advice
