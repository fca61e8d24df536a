"""Who may have a notifier, where it may point, and what it shows."""

import pytest

from controlplane.accounts.access import Access
from controlplane.accounts.models import Grant
from controlplane.notifications.models import Delivery, Notifier
from controlplane.store.models import Revision
from tests.notifications.support import add, deliver, ship
from tests.support.pages import form_values
from tests.support.people import api_as, browser_as, person
from tests.support.receivers import MailServer

SLACK = "slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ"


def notifier(url, name="team", **spec):
    return {"metadata": {"name": name}, "spec": {"url": url, **spec}}


@pytest.fixture
def lead(harness):
    return person("lead", "admin", cluster="sandbox", namespace=harness.namespace)


@pytest.fixture
def scope(harness):
    return {"clusters": ["sandbox"], "namespaces": [harness.namespace]}


def test_a_teams_admin_manages_notifiers_within_their_grant_only(harness, lead, scope, receiver):
    add(receiver.url)
    team, editor = api_as(lead), api_as(person("editor", "edit"))
    assert team("POST", "/notifiers", notifier(SLACK, clusters=["sandbox"])).status_code == 403
    assert editor("POST", "/notifiers", notifier(SLACK, **scope)).status_code == 403
    assert team("POST", "/notifiers", notifier(SLACK, **scope)).json()["status"]["receiver"] == "Slack"
    assert [one["metadata"]["name"] for one in team("GET", "/notifiers").json()["items"]] == ["team"]
    assert team("PATCH", "/notifiers/team", {"spec": {"namespaces": None}}).status_code == 403
    for method, rest in [("GET", ""), ("DELETE", ""), ("POST", "/test"), ("GET", "/deliveries")]:
        assert team(method, f"/notifiers/ops{rest}").status_code == 404
    assert team("DELETE", "/notifiers/team").status_code == 200


def test_only_a_superuser_reaches_a_private_address(harness, lead, scope, receiver):
    team = api_as(lead)
    for url in (receiver.url, receiver.url.replace("http:", "https:"), f"json://127.0.0.1:{receiver.port}"):
        assert "superuser" in team("POST", "/notifiers", notifier(url, **scope)).json()["message"]
    with MailServer() as mail:
        mailing = f"mailtos://127.0.0.1:{mail.port}?from=a@example.com&to=b@example.com"
        for name, url in {"chat": f"jsons://127.0.0.1:{receiver.port}", "mail": mailing}.items():
            assert team("POST", "/notifiers", notifier(url, name, **scope)).status_code == 201
            assert "not at a public address" in team("POST", f"/notifiers/{name}/test").json()["problem"]
    add(receiver.url, "given", **scope)
    assert team("PATCH", "/notifiers/given", {"spec": {"events": ["stalled"]}}).status_code == 200
    assert team("PATCH", "/notifiers/given", {"spec": {"url": f"{receiver.origin}/other"}}).status_code == 422
    assert receiver.requests == []
    assert team("POST", "/notifiers/given/test").json()["state"] == "Delivered"


def test_an_apprise_url_reads_no_file_of_the_server(harness, api, tmp_path):
    (tmp_path / "template.json").write_text('{"blocks": []}')
    answer = api("POST", "/notifiers", notifier(f"{SLACK}?template={tmp_path}/template.json"))
    assert "Files and templates are refused" in answer.json()["message"]


def test_it_hears_no_more_than_its_author_may_view_now(harness, lead, scope, receiver, api):
    add(receiver.url, **scope)
    Notifier.objects.update(authority={"name": "lead"} | Access.of(lead).remembered())
    ship(harness)
    receiver.stop()
    ship(harness, "2")
    Grant.objects.all().delete()
    receiver.start()
    ship(harness, "3")
    assert "may no longer view" in api("GET", "/notifiers/ops").json()["status"]["message"]
    assert api("POST", "/notifiers/ops/test").json()["state"] == "Delivered"
    deliver()
    assert [event for event, _ in receiver.told()] == ["deployed", "test"]


def test_earlier_messages_of_a_wider_notifier_stay_out_of_a_teams_sight(harness, receiver, api):
    add(receiver.url)
    ship(harness)
    api("PATCH", "/notifiers/ops", {"spec": {"namespaces": ["other"]}})
    assert len(api("GET", "/notifiers/ops/deliveries").json()["items"]) == 1
    assert api_as(person("lead", "admin", namespace="other"))("GET", "/notifiers/ops/deliveries").json()["items"] == []


def test_deliveries_come_in_pages_from_the_newest(receiver, api):
    add(receiver.url)
    sent = [api("POST", "/notifiers/ops/test").json()["id"] for _ in range(3)]
    first = api("GET", "/notifiers/ops/deliveries?limit=2").json()
    rest = api("GET", f"/notifiers/ops/deliveries?limit=2&continue={first['metadata']['continue']}").json()
    assert ([one["id"] for one in first["items"] + rest["items"]], rest["metadata"]) == (sent[::-1], {})
    assert api("GET", "/notifiers/ops/deliveries?continue=x").status_code == 400


def test_the_url_and_the_key_are_shown_nowhere(harness, receiver, api, browser):
    key = api("POST", "/notifiers", notifier(f"{receiver.url}?token=hidden-too")).json()["secret"]
    receiver.stop()
    ship(harness)
    assert api("PUT", "/notifiers/team", api("GET", "/notifiers/team").json()).status_code == 200
    seen = [api("GET", path).content for path in ("/notifiers", "/notifiers/team/deliveries", "/history")]
    seen += [browser.get(f"/admin/notifiers/{path}").content for path in ("", "team/", "team/edit/")]
    seen += [list(model.objects.values()) for model in (Notifier, Delivery, Revision)]
    assert "Could not connect" in str(seen)
    assert not [word for word in (key, "the-secret-path", "hidden-too") if word in str(seen)]
    assert Notifier.objects.get().secrets.secret == key


def test_a_forges_token_does_not_follow_the_url(harness, receiver, api):
    add(receiver.origin, commitStatus="GitLab", secret="glpat-token")
    moved = api("PATCH", "/notifiers/ops", {"spec": {"url": f"{receiver.origin}/other"}})
    assert [cause["field"] for cause in moved.json()["details"]["causes"]] == ["spec.secret"]


def test_the_admin_adds_tests_and_removes_one(harness, receiver, superuser):
    browser = browser_as(superuser)
    form = form_values(browser.get("/admin/notifiers/-/add/").content.decode())
    saved = browser.post("/admin/notifiers/-/add/", form | {"metadata.name": "ops", "spec.url": f" {receiver.url}\r\n"})
    assert Notifier.objects.get().secrets.secret in saved.content.decode()
    shown = browser.post("/admin/notifiers/ops/", follow=True).content.decode()
    assert "took the test" in shown
    assert "Notifier ops works" in shown
    browser.post("/admin/notifiers/ops/remove/", form_values(browser.get("/admin/notifiers/ops/remove/").text))
    assert not Notifier.objects.exists()
