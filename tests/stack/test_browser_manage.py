"""The administrative pages and the site's frame in Chromium: two people, two clusters."""

import os
import subprocess

import pytest
import yaml
from playwright.sync_api import expect, sync_playwright

from tests.stack.test_browser import CHROMIUM, press
from tests.support.objects import CONFIG_MAP, bundle, config_map
from tests.support.stack import polled

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")
WORDS = "the right words"


@pytest.fixture
def sign_in(stack):
    def opened(name="admin", password=None):
        tab = chromium.new_page(base_url=stack.url)
        tab.on("pageerror", lambda error: complaints.append(str(error)))
        tab.goto("/admin/login/?next=/admin/clusters/")
        tab.get_by_label("Username").fill(name)
        tab.get_by_label("Password").fill(password or (stack.directory / "password").read_text())
        press(tab, "Log in")
        expect(tab.get_by_role("heading", name="Clusters")).to_be_visible()
        return tab

    with sync_playwright() as playwright:
        chromium, complaints = playwright.chromium.launch(executable_path=CHROMIUM), []
        yield opened
        assert complaints == []


@pytest.fixture
def endpoint(harness, proxy, stack):
    """That of a second cluster, which the test registers as `distant`, beside a second person."""
    stack.call("POST", "/users", json={"metadata": {"name": "bea"}, "spec": {"password": WORDS}})
    yield proxy.endpoint
    for path in ("/clusters/distant?confirm=distant", "/users/bea", "/notifiers/pager"):
        stack.request("DELETE", path)


def said(page):
    return expect(page.locator(".messagelist"))


def test_a_cluster_is_registered_shared_paused_resumed_and_removed(harness, endpoint, stack, sign_in):
    page = sign_in()
    press(page, "Register a cluster")
    page.get_by_label("Name", exact=True).fill("distant")
    page.get_by_label("Labels").fill("site: far")
    page.get_by_label("Server", exact=True).fill(endpoint.server)
    page.get_by_label("Token").fill(endpoint.credentials.token)
    press(page, "Save and check")
    said(page).to_contain_text("Saved the cluster distant")
    press(page, "Clusters")
    page.get_by_label("Search clusters").fill("site=far")
    press(page, "Filter")
    expect(page.locator("#result_list tbody th")).to_have_text(["distant"])

    def grant():
        page.goto("/admin/grants/add/")
        for label, value in (("User", "bea"), ("Role", "edit"), ("Cluster", "distant")):
            page.get_by_label(label, exact=True).select_option(value)
        page.get_by_label("Namespace").fill(harness.namespace)
        press(page, "Grant")

    grant()
    said(page).to_contain_text("does not enforce Pod Security in distant")
    grant()
    expect(page.get_by_role("alert")).to_contain_text("already such a grant")

    hers = sign_in("bea", WORDS)
    expect(hers.locator("#result_list tbody th")).to_have_text(["distant"])
    press(hers, "Settings")
    expect(hers.get_by_role("navigation", name="Settings").get_by_role("link")).to_have_text(["Tokens", "API"])
    press(hers, "Download a kubeconfig")
    hers.get_by_label("Cluster", exact=True).select_option("distant")
    hers.get_by_role("button", name="Issue").dblclick()
    with hers.expect_download() as download:
        press(hers, "Download controlplane.kubeconfig")
    assert yaml.safe_load(download.value.path().read_text())["contexts"][0]["context"]["namespace"] == harness.namespace
    hers.reload()
    hers.goto("/admin/tokens/")
    expect(hers.locator("#result_list tbody tr")).to_have_count(1)
    hers.goto("/admin/auth/user/")
    expect(hers.locator("#content")).to_contain_text("Ask an admin")

    page.goto("/admin/notifiers/-/add/")
    page.get_by_label("Name", exact=True).fill("pager")
    page.get_by_label("URL").fill(endpoint.server)
    page.get_by_label("Clusters", exact=True).fill("distant")
    press(page, "Save")
    expect(page.locator("#secret")).to_contain_text("whsec_")
    page.reload()
    expect(page.get_by_role("alert")).to_have_count(0)

    def save(*objects):
        stack.call("POST", f"/clusters/distant/apply?namespace={harness.namespace}", json=bundle(*objects))

    save(config_map("a"), config_map("b"))
    polled(lambda: harness.cluster.get(CONFIG_MAP, "b"))
    page.goto("/admin/clusters/distant/pause/")
    page.get_by_label("Reason").fill("Looking into it")
    press(page, "Pause")
    press(page, "Read the plan and resume")
    expect(page.get_by_role("button", name="Resume")).to_be_visible()
    save(config_map("a"))
    press(page, "Resume")
    expect(page.get_by_role("alert")).to_contain_text("Nothing was done")
    expect(page.locator("#content")).to_contain_text("b would be deleted")
    assert harness.cluster.get(CONFIG_MAP, "b")
    press(page, "Resume")
    polled(lambda: not harness.cluster.get(CONFIG_MAP, "b"))

    press(page, "Remove")
    expect(page.locator(".cp-affected")).to_contain_text(["kubeconfig (bea)", "edit for bea", "pager", "RoleBinding"])
    page.get_by_label("The cluster's name").fill("distant")
    page.get_by_role("button", name="Remove").dblclick()
    said(page).to_have_text("Removed the cluster distant.")
    hers.goto("/admin/clusters/")
    expect(hers.locator("#rows")).to_contain_text("None yet")


def test_the_frame_works_by_keyboard_and_on_a_phone(sign_in):
    page = sign_in()
    main = page.get_by_role("navigation", name="Main")
    expect(main.get_by_role("link")).to_have_text(
        ["Overview", "Applications", "Clusters", "History", "Resources", "Settings"]
    )
    expect(main.locator("[aria-current=page]")).to_have_text("Clusters")
    main.get_by_role("link", name="Resources").focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Users").press("Enter")
    expect(page.locator("[aria-current]")).to_have_text(["Settings", "Users"])
    page.set_viewport_size({"width": 390, "height": 800})
    paths = ["clusters/", "clusters/-/add/", "grants/", "tokens/", "auth/user/", "auth/user/add/", "nothing/"]
    for path in paths:
        page.goto(f"/admin/{path}")
        assert page.evaluate("document.documentElement.scrollWidth") <= 390, path


def test_a_token_from_the_api_page_runs_its_commands_until_it_is_revoked(stack, sign_in):
    page = sign_in()
    page.goto("/docs")
    commands = page.locator("#commands pre").all_inner_texts()
    press(page, "Issue a token")
    page.get_by_label("Name", exact=True).fill("trying")
    press(page, "Issue")
    settings = {"TOKEN": page.locator("#secret").inner_text(), "CURL_CA_BUNDLE": stack.settings["CONTROLPLANE_CA_FILE"]}

    def run(command):
        return subprocess.run(["sh", "-c", command], env=os.environ | settings, capture_output=True, text=True)

    results = list(map(run, commands))
    assert [(result.returncode, result.stderr) for result in results] == [(0, "")] * 3
    assert "would be created" in results[-1].stdout
    page.reload()
    page.goto("/admin/tokens/?q=trying")
    expect(page.locator("td.field-last_use time")).to_have_count(1)
    press(page, "Revoke trying (admin)")
    press(page, "Revoke")
    expect(page).to_have_url(f"{stack.url}/admin/tokens/?q=trying")
    assert "revoked" in run(commands[0]).stdout
