"""Confirmations and offers in Chromium, with two clusters and two people."""

import pytest
from playwright.sync_api import expect

from tests.stack import test_browser
from tests.stack.test_browser import press
from tests.support.objects import CONFIG_MAP, bundle, cluster_bundle, config_map
from tests.support.stack import polled

pytestmark, page, second_cluster = test_browser.pytestmark, test_browser.page, test_browser.second_cluster
PASSWORD = "a long enough phrase"


@pytest.fixture
def colleague(harness, second_cluster, stack, page):
    """An editor of one namespace in both clusters."""
    stack.call("POST", "/users", json={"metadata": {"name": "colleague"}, "spec": {"password": PASSWORD}})
    stack.call("POST", "/grants", json={"user": "colleague", "role": "edit", "namespace": harness.namespace})
    stack.kubectl("create", "namespace", harness.namespace)
    tab = page.context.browser.new_page()
    tab.goto(stack.url)
    tab.get_by_label("Username").fill("colleague")
    tab.get_by_label("Password").fill(PASSWORD)
    tab.keyboard.press("Enter")
    expect(tab.get_by_role("heading", name="Overview")).to_be_visible()
    yield tab
    stack.call("DELETE", "/users/colleague")


def test_two_people_act_on_what_they_saw_once_and_only_where_it_works(harness, stack, page, colleague):
    def deploy(cluster, document):
        is_namespaced = document["kind"] == "Bundle"
        document["metadata"] |= {"namespace": harness.namespace} if is_namespaced else {}
        stack.call("POST", f"/clusters/{cluster}/apply", json=document)
        plural = f"namespaces/{harness.namespace}/bundles" if is_namespaced else "clusterbundles"
        return f"/clusters/{cluster}/apis/controlplane.internal/v1/{plural}/{document['metadata']['name']}"

    def home(path):
        return f"{stack.url}/admin/resources/{stack.call('GET', path)['metadata']['uid']}/"

    stack.await_ready(deploy("sandbox", cluster_bundle(config_map("held"), name="unseen", namespace=harness.namespace)))
    rival = deploy("sandbox", bundle(config_map("held"), name="rival"))
    stack.await_ready(deploy("far", bundle(config_map("a", level="1"))))
    stack.await_ready(app := deploy("far", bundle(config_map("a", level="2"))))
    deploy("far", bundle(config_map("b"), name="front", dependsOn=[{"name": "app"}]))

    colleague.goto(home(rival))
    expect(colleague.locator("#state")).to_contain_text("is owned by another resource")
    expect(colleague.locator("#actions")).not_to_contain_text("Adopt")
    assert "unseen" not in colleague.content()

    for tab, reason in ((page, "A quick look"), (colleague, "Restoring its data")):
        tab.goto(home(app))
        press(tab, "Pause")
        tab.get_by_label("Reason").fill(reason)
    press(colleague, "Pause")
    expect(colleague.locator(".messagelist")).to_contain_text("/app in far")
    press(page, "Pause")
    expect(page.get_by_role("alert")).to_contain_text("Nothing was done")
    expect(page.locator(".cp-affected")).to_contain_text("until someone resumes it: Restoring its data")
    press(page, "Cancel")

    press(page, "Undo")
    expect(page.get_by_role("heading", level=1).last).to_contain_text("/app in far to revision 1")
    # The first answer is dropped, as it is for a double click.
    page.evaluate(
        """() => {
          const form = document.querySelector(".cp-form");
          fetch(location.href, { method: "POST", body: new FormData(form), redirect: "manual", keepalive: true });
          form.requestSubmit();
        }"""
    )
    expect(page.locator(".messagelist li")).to_have_text(
        [f"Rolled back Bundle {harness.namespace}/app in far to revision 1."]
    )
    assert len(stack.call("GET", f"{app}/revisions")["items"]) == 4

    press(page, "Resume")
    harness.cluster.patch(CONFIG_MAP, "a", {"data": {"level": "hotfix"}})
    press(page, "Resume")
    expect(page.get_by_role("alert")).to_contain_text("Nothing was done")
    expect(page.locator("#content")).to_contain_text("hotfix")
    press(page, "Resume")
    stack.await_ready(app)

    press(page, "Delete")
    expect(page.locator(".cp-affected")).to_contain_text("/front in far")
    page.set_viewport_size({"width": 390, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390

    colleague.goto(listed := f"{stack.url}/admin/resources/?namespace={harness.namespace}")
    for ending in ("Cancel", "Delete"):
        colleague.locator("[data-selects-all]").check()
        press(colleague, "Delete selected…")
        expect(colleague.get_by_role("heading", name="Delete 3 resources in far and sandbox")).to_be_visible()
        expect(colleague.locator(".cp-plan")).to_contain_text(f"(Bundle {harness.namespace}/front in far)")
        press(colleague, ending)
        expect(colleague).to_have_url(listed)
    expect(colleague.locator(".messagelist")).to_contain_text("Deleting 3 resources")
    polled(lambda: harness.cluster.get(CONFIG_MAP, "a") is None)
