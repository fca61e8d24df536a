"""A confirmation acts on what it showed, once, and says what happened."""

import html
import re
import threading
from base64 import urlsafe_b64decode
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection
from django.test import RequestFactory
from django.utils import timezone

from controlplane.dashboard import actions
from controlplane.dashboard.confirmations import OUTDATED, Done, once
from controlplane.dashboard.models import Receipt
from controlplane.store.annotations import PAUSED
from controlplane.store.models import Resource, Revision
from tests.dashboard.test_admin import page_of, submit
from tests.support.hooks import argo, generated, hook_job
from tests.support.objects import CONFIG_MAP, bundle, cluster_bundle, config_map
from tests.support.pages import form_values
from tests.support.people import browser_as, person


def said(browser, answer):
    page = browser.get(answer.url).text
    return [html.unescape(text) for text in re.findall(r'<li class="(?:success|info|warning)">(.*?)</li>', page)]


def count(operation):
    return Revision.objects.filter(kind="Bundle", operation=operation).count()


def two_revisions(harness):
    harness.apply(bundle(config_map("a", level="1"), metadata={"labels": {"team": "before"}}))
    return harness.until_ready(
        harness.apply(bundle(config_map("a", level="2"), metadata={"labels": {"team": "after"}}))
    )


@pytest.mark.parametrize(
    ("action", "rest", "words"),
    [
        ("rollback", "?revision=1", "Rolled back {} to revision 1."),
        ("pause", "", "Paused {}."),
        ("delete", "", "Deleting {}."),
        ("abandon", "", "Abandoned {}."),
    ],
)
def test_sent_at_the_same_instant_and_again_later_it_acts_once(harness, superuser, monkeypatch, action, rest, words):
    url, tabs = page_of(two_revisions(harness), f"{action}/{rest}"), [browser_as(superuser) for _ in range(2)]
    sent = form_values(tabs[0].get(url).text) | {"reason": "looking"}
    together, preview = threading.Barrier(2, timeout=20), actions._Page._preview

    def send(tab):
        try:
            return tab.post(url, sent)
        finally:
            connection.close()

    with monkeypatch.context() as patch, ThreadPoolExecutor(2) as pool:
        patch.setattr(actions._Page, "_preview", lambda page: (preview(page), together.wait())[0])
        answers = list(pool.map(send, tabs))
    harness.settle()
    answers[0] = tabs[0].post(url, sent)
    message = words.format(f"Bundle {harness.namespace}/app in sandbox")
    assert list(map(said, tabs, answers)) == [[message], [message]]
    assert count(action) == 1


def test_a_plan_that_has_changed_under_the_same_revision_is_shown_again(browser, harness):
    resource = harness.until_ready(harness.apply(bundle(config_map("a", level="ours"))))
    harness.act("pause", resource, "incident")
    shown = browser.get(url := page_of(resource, "resume/"))
    harness.cluster.patch(CONFIG_MAP, "a", {"data": {"level": "hotfix"}})
    again = submit(browser, url, shown)
    assert (OUTDATED in again.text, "hotfix" in again.text, count("resume")) == (True, True, 0)
    harness.cluster.patch(CONFIG_MAP, "a", {"data": {"level": "second-fix"}})
    again = submit(browser, url, again)
    assert (OUTDATED in again.text, "second-fix" in again.text, count("resume")) == (True, True, 0)
    assert (submit(browser, url, again).status_code, count("resume")) == (302, 1)


def test_a_change_between_the_last_plan_and_the_write_is_noticed(browser, harness, monkeypatch):
    resource = harness.until_ready(harness.apply(bundle(config_map("a"))))
    shown, preview = browser.get(url := page_of(resource, "delete/")), actions._Page._preview
    late = bundle(config_map("a"), config_map("late"))
    monkeypatch.setattr(actions._Page, "_preview", lambda page: (preview(page), harness.apply(late))[0])
    assert (OUTDATED in submit(browser, url, shown).text, count("delete")) == (True, 0)


def test_a_pause_does_not_overwrite_one_that_it_did_not_show(browser, harness):
    shown = browser.get(url := page_of(resource := harness.apply(bundle(config_map("a"))), "pause/"))
    harness.act("pause", resource, "data is being restored")
    again = submit(browser, url, shown, reason="a quick look", until="2099-01-01T10:00")
    assert "until someone resumes it: data is being restored" in again.text
    assert (form_values(again.text)["reason"], Resource.objects.get(kind="Bundle").pause.until) == (
        "a quick look",
        None,
    )
    assert submit(browser, url, again).status_code == 302
    assert said(browser, submit(browser, url, reason="a quick look", until="2099-01-01T10:00"))[-1].startswith(
        "Nothing changed"
    )


def test_a_rollback_names_its_revision_and_labels_and_is_refused_if_it_would_change_nothing(browser, harness):
    shown = browser.get(url := page_of(two_revisions(harness), "rollback/?revision=1"))
    words = (f"Roll back Bundle {harness.namespace}/app in sandbox to revision 1", "metadata.labels.team")
    assert [one for one in words if one not in shown.text] == []
    submit(browser, url, shown)
    assert ("already holds what revision 1 held" in submit(browser, url).text, count("rollback")) == (True, 1)


def test_a_deletion_names_the_dependents_that_the_person_may_see(browser, harness):
    resource = harness.apply(bundle(config_map("a"), name="base"))
    needs = {"kind": "Bundle", "namespace": harness.namespace, "name": "base"}
    harness.apply(bundle(config_map("b"), name="near", dependsOn=[needs]))
    harness.settle()
    shown = browser.get(url := page_of(resource, "delete/"))
    harness.apply(cluster_bundle(config_map("c"), name="distant", namespace=harness.namespace, dependsOn=[needs]))
    assert "ClusterBundle distant in sandbox" in submit(browser, url, shown).text
    text = browser_as(person("local", "edit", namespace=harness.namespace)).get(url).text
    assert ("/near in sandbox" in text, "1 outside your grants" in text, "distant" in text) == (True, True, False)


def test_a_restore_counts_once_and_is_not_offered_over_a_namesake(browser, harness):
    harness.act("abandon", resource := harness.apply(bundle(config_map("a"))))
    shown = browser.get(url := page_of(resource, "restore/"))
    assert submit(browser, url, shown).url == submit(browser, url, shown).url
    assert ("already exists" in submit(browser, url).text, count("restore")) == (True, 1)


@pytest.mark.parametrize(
    ("referer", "expected"),
    [
        ("http://localhost/admin/resources/?state=Ready&q=a", "/admin/resources/?state=Ready&q=a"),
        ("http://elsewhere.example/admin/resources/", ""),
        ("http://localhost//elsewhere.example/", ""),
        ("http://localhost/admin/login/?next=/admin/", ""),
        ("", ""),
    ],
)
def test_cancel_returns_to_where_the_person_came_from_also_after_a_mistake(browser, harness, referer, expected):
    url = page_of(resource := harness.apply(bundle(config_map("a"))), "pause/")
    again = submit(browser, url, browser.get(url, headers={"referer": referer}), reason="")
    assert f'<a href="{html.escape(expected or page_of(resource))}">Cancel</a>' in again.text


def test_a_secret_is_repeated_for_a_double_click_but_not_for_a_reload(superuser):
    def send(token, secret):
        request = RequestFactory().post("/admin/tokens/", {"csrfmiddlewaretoken": token})
        request.user = superuser
        return once(request, lambda: Done("Issued.", "/admin/tokens/", secret=secret))

    assert [send("one", "first").secret, send("one", "second").secret] == ["first", "first"]
    stored = Receipt.objects.get().outcome
    assert "first" not in stored
    assert b"first" not in urlsafe_b64decode(stored)
    Receipt.objects.update(time=timezone.now() - timedelta(minutes=1))
    assert send("one", "third") == Done("Issued.", "/admin/tokens/")
    Receipt.objects.update(time=timezone.now() - timedelta(days=2))
    assert (send("two", "fourth").secret, Receipt.objects.count()) == ("fourth", 1)


def test_names_that_each_plan_draws_anew_do_not_outdate_it(browser, harness):
    hook = generated(hook_job("notify-", argo("PreSync,PreDelete")))
    harness.apply(bundle(config_map("a", level="1"), hook, metadata={"annotations": {PAUSED: "moving in"}}))
    resource = harness.apply(bundle(config_map("a", level="2"), hook))
    harness.settle()
    for rest in ("rollback/?revision=1", "resume/", "delete/"):
        shown = browser.get(url := page_of(resource, rest))
        assert rest == "delete/" or "notify-" in shown.text
        assert submit(browser, url, shown).status_code == 302, rest
