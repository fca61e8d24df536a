import html
import re

import pytest
from django.contrib import admin
from django.urls import reverse

from controlplane.documents.writing import to_yaml
from controlplane.store.models import Resource, Revision
from tests.support.objects import broker

LIST = "/admin/store/resource/"
SCRIPT = "<script>alert(1)</script>"


def page_of(resource, page="change"):
    return f"{LIST}{resource['metadata']['uid']}/{page}/"


def editor_text(response):
    return html.unescape(re.search(r"<textarea[^>]*>\n(.*?)</textarea>", response.text, re.DOTALL)[1])


def test_the_example_on_the_add_page_can_be_saved_as_it_is(browser):
    text = editor_text(browser.get(f"{LIST}add/?kind=Broker"))
    response = browser.post(f"{LIST}add/", {"cluster": "sandbox", "manifest": text, "message": "hello"}, follow=True)
    assert "Broker default/example created" in response.text
    revision = Revision.objects.get()
    assert (revision.author, revision.channel, revision.message) == ("ada", "admin", "hello")
    assert revision.content["spec"]["uuid"]


@pytest.mark.parametrize(
    ("text", "errors"),
    [
        (to_yaml(broker("A", publisher={"replicas": "x"})), ["metadata.name: ", "spec.publisher.replicas: "]),
        ("a: [\n", ["document 1, line 2"]),
        ("a: 1\n---\nb: 2\n", ["expected one document"]),
    ],
)
def test_errors_are_shown_and_the_text_is_kept(browser, text, errors):
    response = browser.post(f"{LIST}add/", {"cluster": "sandbox", "manifest": text})
    assert all(error in response.text for error in errors)
    assert editor_text(response) == text
    assert not Resource.objects.exists()


def test_saving_untouched_changes_nothing_even_after_status_writes(browser, harness):
    notes = {"a": "on", "b": "0755", "c": "two\nlines\n", "d": "😀", "e": "1e3", "f": "crlf\r\n"}
    created = harness.apply(broker(metadata={"annotations": notes}))
    text = editor_text(browser.get(page_of(created, "edit")))
    harness.run_due()
    as_a_browser_sends = {"manifest": text.replace("\n", "\r\n"), "revision": 1}
    assert "unchanged" in browser.post(page_of(created, "edit"), as_a_browser_sends, follow=True).text
    assert Revision.objects.count() == 1


def test_a_stale_form_is_refused(browser, harness):
    created = harness.apply(broker())
    mine = to_yaml(broker(publisher={"replicas": 7}))
    harness.apply(broker(publisher={"replicas": 2}))
    response = browser.post(page_of(created, "edit"), {"manifest": mine, "revision": 1})
    assert "has changed since revision 1" in response.text
    assert editor_text(response) == mine
    browser.post(page_of(created, "edit"), {"manifest": mine, "revision": 2})
    assert harness.get(created)["spec"]["publisher"]["replicas"] == 7


def test_the_page_shows_status_children_events_and_history(browser, harness):
    harness.until_ready(harness.apply(broker()))
    ready = harness.until_ready(harness.apply(broker(publisher={"replicas": 2})))
    text = browser.get(page_of(ready)).text
    for expected in (
        "every child is ready",
        "orders-publisher",
        "Creating-dispatcher-svc",
        "spec.publisher.replicas",
    ):
        assert expected in text
    assert "orders" in browser.get(f"{LIST}?state__exact=Ready&q=ord").text


def test_every_page_renders_and_keeps_text_as_text(browser, harness, api):
    created = harness.apply(broker(metadata={"annotations": {"kubernetes.io/change-cause": SCRIPT}}, uuid=SCRIPT))
    harness.run_due()
    harness.act("pause", created, SCRIPT)
    harness.run_due()
    pages = [
        "/admin/",
        *(page_of(created, page) for page in ("edit", "delete", "pause", "rollback", "abandon")),
    ]
    for model in admin.site._registry:
        name = f"admin:{model._meta.app_label}_{model._meta.model_name}"
        pages += [reverse(f"{name}_changelist") + query for query in ("", "?q=orders")]
        pages += [reverse(f"{name}_change", args=[row.pk]) for row in model.objects.all()]
    for path in pages:
        response = browser.get(path)
        assert (path, response.status_code, SCRIPT in response.text) == (path, 200, False)
    assert html.escape(SCRIPT) in browser.get(page_of(created)).text


def test_actions_go_through_the_write_path(browser, harness):
    created = harness.apply(broker())
    harness.apply(broker(publisher={"replicas": 2}))
    browser.get(page_of(created, "abandon") + "?confirmed=1")
    for action, form in {
        "rollback": {"revision": 1},
        "pause": {"reason": "freeze", "until": "2999-01-01T12:00"},
        "resume": {},
        "reconcile": {},
        "delete": {},
        "abandon": {},
    }.items():
        assert browser.post(page_of(created, action), form | {"confirmed": "1"}).status_code == 302
    operations = Revision.objects.filter(channel="admin").order_by("id").values_list("operation", flat=True)
    assert list(operations) == ["rollback", "pause", "resume", "delete", "abandon"]
    assert "This is its history" in browser.get(page_of(created), follow=True).text


def test_bulk_deletion_asks_first_and_leaves_the_rest_to_the_engine(browser, harness):
    doomed = [harness.apply(broker(name))["metadata"]["uid"] for name in "ab"]
    harness.apply(broker("c"))
    harness.run_due()
    form = {"action": "delete_selected", "_selected_action": doomed}
    assert "a-dispatcher" in browser.post(LIST, form | {"index": 0}).text
    assert not Resource.objects.filter(state="Terminating").exists()
    browser.post(LIST, form | {"confirmed": "Delete"})
    assert sorted(Resource.objects.filter(state="Terminating").values_list("name", flat=True)) == ["a", "b"]
