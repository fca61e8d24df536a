"""Reading the dashboard in Chromium while things change under it, with two clusters and two people."""

import re

from playwright.sync_api import expect

from tests.stack.test_browser import page, press, pytestmark, second_cluster  # noqa: F401
from tests.support.objects import bundle, config_map
from tests.support.stack import polled


def path_of(cluster, namespace, name="site"):
    return f"/clusters/{cluster}/apis/controlplane.internal/v1/namespaces/{namespace}/bundles/{name}"


def save(stack, cluster, namespace, *objects, name="site"):
    document = bundle(*objects, name=name, metadata={"namespace": namespace})
    stack.call("POST", f"/clusters/{cluster}/apply", json=document)


def colleague(page, stack, cluster):  # noqa: F811
    """A tab of someone who may view one cluster."""
    page.goto(f"{stack.url}/admin/auth/user/add/")
    page.locator("[name=username]").fill("reader")
    for field in ("password1", "password2"):
        page.locator(f"[name={field}]").fill(password := "a-long-pass-phrase-1")
    page.locator("[name=_save]").click()
    stack.call("POST", "/grants", json={"user": "reader", "role": "view", "cluster": cluster})
    tab = page.context.browser.new_page()
    tab.goto(stack.url)
    tab.get_by_label("Username").fill("reader")
    tab.get_by_label("Password").fill(password)
    tab.keyboard.press("Enter")
    return tab


def test_pages_follow_trouble_in_two_clusters_and_leave_the_reader_alone(harness, second_cluster, stack, page):  # noqa: F811
    namespace, broken = harness.namespace, config_map("settings", **{"not a key": "x"})
    stack.kubectl("create", "namespace", namespace)
    other = colleague(page, stack, "far")
    for cluster in ("sandbox", "far"):
        save(stack, cluster, namespace, config_map("settings", colour="teal"))
        stack.await_ready(path_of(cluster, namespace))

    page.goto(f"{stack.url}/admin/applications/")
    page.get_by_role("link", name="site", exact=True).focus()
    page.keyboard.press("ArrowRight")
    page.keyboard.press("ArrowRight")
    cell = page.locator(".cp-cell").last
    expect(cell).to_be_focused()
    page.evaluate("getSelection().selectAllChildren(document.querySelector('.cp-matrix tbody small'))")
    save(stack, "sandbox", namespace, config_map("first"), name="earlier-row")
    for cluster in ("sandbox", "far"):
        save(stack, cluster, namespace, broken)
    expect(page.locator(".cp-cell.cp-bad")).to_have_count(2)
    assert page.evaluate("getSelection().toString()") == f"Bundle in {namespace}"
    page.evaluate("getSelection().empty()")
    expect(page.locator(".cp-matrix tbody tr")).to_have_count(2)
    expect(cell).to_be_focused()

    press(page, "Overview")
    expect(page.locator(".cp-troubles > li")).to_have_text([re.compile(r"site.*not a key.*far, sandbox", re.S)])
    expect(page.locator("#states")).to_contain_text("1 Ready")
    expect(other.locator(".cp-troubles > li")).to_contain_text(["not a key"])
    expect(other.locator("#content")).not_to_contain_text("sandbox")

    page.keyboard.press("/")
    page.keyboard.type("cm/first\n")
    expect(page.locator("#kinds")).to_contain_text("All kinds 1")
    page.get_by_label("Select all on this page").check()
    stack.call("POST", path_of("sandbox", namespace, "earlier-row") + "/pause", json={"reason": "incident"})
    expect(page.locator(".cp-list tbody")).to_contain_text("Paused: incident")
    expect(page.locator("[name=uid]")).to_be_checked()

    press(page, "earlier-row")
    page.get_by_text("Conditions", exact=True).click()
    stack.call("DELETE", path := path_of("sandbox", namespace, "earlier-row"))
    expect(page.locator("#state")).to_contain_text("Terminating It was deleted, and goes when it is resumed")
    expect(page.locator("#conditions")).to_have_attribute("open", "")
    stack.call("POST", f"{path}/resume")
    expect(page.locator("#gone")).to_be_visible()
    uid = stack.call("POST", f"{path}/restore")["metadata"]["uid"]
    expect(page).to_have_url(f"{stack.url}/admin/resources/{uid}/")
    expect(page.locator("#timeline")).to_contain_text(re.compile(r"UTC\s+Restore.*An earlier Bundle.*Create", re.S))

    other.goto(f"{stack.url}/admin/history/?q=cm/settings+teal")
    expect(other.locator(".cp-timeline > li")).to_contain_text(["in far"])
    expect(other.locator("#content")).not_to_contain_text("sandbox")
    stack.call("DELETE", path_of("far", namespace))
    polled(lambda: stack.request("GET", path_of("far", namespace)).status_code == 404)
