"""The dashboard in Chromium, on a running stack."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from controlplane.documents.writing import to_yaml
from controlplane.workloads.descendants import POD
from tests.fleets.support import FLEET, FLEETS
from tests.support.objects import DEPLOYMENT, EXAMPLES, bundle, make, workload
from tests.support.stack import polled

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")
expect.set_options(timeout=60_000)


@pytest.fixture
def page(stack):
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        complaints, requested = [], []
        tab.on("console", lambda message: message.type in ("error", "warning") and complaints.append(message.text))
        tab.on("pageerror", lambda error: complaints.append(str(error)))
        tab.on("request", lambda request: requested.append(request.url))
        tab.goto(stack.url)
        tab.get_by_label("Username").fill("admin")
        tab.get_by_label("Password").fill((stack.directory / "password").read_text())
        tab.keyboard.press("Enter")
        expect(tab.get_by_role("heading", name="Overview")).to_be_visible()
        yield tab
        assert complaints == []
        assert all(url.startswith(stack.url) for url in requested)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).or_(page.get_by_role("link", name=name, exact=True)).first.click()


def test_create_plan_break_diagnose_roll_back_and_delete(page, stack):
    press(page, "Start from the example")
    press(page, "Show the plan")
    expect(page.locator(".cp-plan")).to_contain_text("Deployment default/web would be created")
    press(page, "Save")
    state = page.locator("#state .cp-badge")
    expect(state).to_have_text("Ready")

    press(page, "Edit")
    page.locator(".ace_editor").click()
    page.evaluate("ace.edit(document.querySelector('.ace_editor')).find('1.27')")
    page.keyboard.type("broken")
    page.get_by_label("Change message").fill("Try the new image")
    page.keyboard.press("Enter")
    expect(page.locator(".cp-plan ins")).to_have_text("nginx:broken")
    press(page, "Save")
    expect(page.locator("#steps")).to_contain_text("Deployment default/web is not ready")
    expect(page.locator("#state")).to_contain_text("cannot pull the image nginx:broken", timeout=15_000)
    page.get_by_text("Pods and events").click()
    expect(page.locator("[data-workload]")).to_contain_text('Failed to pull image "nginx:broken"')
    expect(page.locator("#children")).to_contain_text("InProgress")
    edit = page.locator("#timeline .cp-revision").first
    expect(edit).to_contain_text("Update by admin")
    expect(edit).to_contain_text("Try the new image")

    press(page, "Undo")
    expect(page.locator(".cp-plan ins")).to_have_text("nginx:1.27")
    press(page, "Roll back")
    expect(state).to_have_text("Ready")

    page.get_by_text("The whole status").click()
    stack.kubectl("scale", "deployment", "web", "--replicas=5")
    expect(page.locator("#timeline")).to_contain_text("had spec.replicas changed by kubectl")
    expect(page.locator("#status")).to_have_attribute("open", "")
    expect(page.get_by_text("The whole status")).to_be_focused()

    page.keyboard.press("/")
    page.keyboard.type("deployment/web\n")
    press(page, "example")
    press(page, "Delete")
    expect(page.locator(".cp-plan")).to_contain_text("Deployment default/web would be deleted")
    press(page, "Delete")
    expect(page.get_by_role("link", name="Restore")).to_be_visible()
    assert stack.live("deployment", "web") is None


def test_no_page_overflows_a_phone_and_the_api_reference_loads(page, stack):
    stack.call("POST", "/clusters/sandbox/apply", data=(EXAMPLES / "broker.yaml").read_bytes())
    uid = stack.await_ready("/clusters/sandbox/apis/knative.stream-stack.tanx/v1/namespaces/default/brokers/orders")[
        "metadata"
    ]["uid"]
    page.set_viewport_size({"width": 375, "height": 700})
    page.emulate_media(color_scheme="dark")
    for path in (
        "",
        "resources/",
        "history/",
        "grants/",
        "tokens/",
        "clusters/sandbox/",
        *(f"resources/{uid}/{rest}" for rest in ("", "edit/", "compare/", "delete/")),
    ):
        page.goto(f"{stack.url}/admin/{path}")
        assert page.evaluate("document.documentElement.scrollWidth") <= 375, path
    page.goto(f"{stack.url}/docs")
    page.get_by_role("heading").get_by_text("Bundle", exact=True).click()
    expect(page.get_by_text("Make an earlier revision the newest.")).to_be_visible()


@pytest.fixture
def second_cluster(harness, proxy, stack):
    """The API server of the tests' own servers."""
    spec = {"server": proxy.endpoint.server, "token": proxy.endpoint.credentials.token}
    stack.call("POST", "/clusters?confirm=far", json={"metadata": {"name": "far"}, "spec": spec})
    yield
    stack.request("DELETE", f"{FLEETS}/shop")
    polled(lambda: stack.request("GET", f"{FLEETS}/shop").status_code == 404)
    stack.call("DELETE", "/clusters/far?confirm=far")


def test_a_fleet_is_shipped_approved_broken_halted_and_undone(harness, second_cluster, stack, page):
    sandbox = {"matchLabels": {"sandbox": "true"}}
    template = bundle(workload("shop", image="nginx:1.27")) | {"metadata": {"namespace": harness.namespace}}
    stack.kubectl("create", "namespace", harness.namespace)
    waves = [{"name": "canary", "clusterSelector": sandbox}, {"name": "prod", "approval": "Required"}]
    document = make(FLEET, "shop", spec={"clusterSelector": {}, "template": template, "waves": waves})
    canary, last = page.locator(".cp-waves > li").first, page.locator(".cp-waves > li").last

    def images():
        both = stack.live("deployment", "shop", "-n", harness.namespace), harness.cluster.get(DEPLOYMENT, "shop")
        return [live and live["spec"]["template"]["spec"]["containers"][0]["image"] for live in both]

    def save(text):
        page.evaluate("text => ace.edit(document.querySelector('.ace_editor')).setValue(text)", text)
        press(page, "Show the plan")
        press(page, "Save")

    page.goto(f"{stack.url}/admin/resources/add/?kind=Fleet&mode=yaml")
    save(to_yaml(document))
    expect(last).to_contain_text("It waits for approval of generation 1")
    expect(canary).to_contain_text("Passed")
    assert images() == ["nginx:1.27", None]

    press(page, "Overview")
    press(page, "Review the wave prod of Fleet shop")
    expect(page.locator(".cp-outgoing")).to_contain_text("image: nginx:1.27")
    press(page, "Approve")
    polled(lambda: harness.cluster.simulate([POD]) or "Passed" in last.inner_text())
    expect(page.locator("#timeline")).to_contain_text("Approve wave prod, generation 1, by admin")
    assert images() == ["nginx:1.27", "nginx:1.27"]

    fleet_page = page.url
    page.goto(f"{fleet_page}edit/?mode=yaml")
    document["spec"]["progressDeadline"] = "2s"
    save(to_yaml(document).replace("nginx:1.27", "nginx:broken"))
    expect(canary).to_contain_text("It has halted generation 2.")
    expect(page.locator("#state")).to_contain_text("because sandbox is not Ready after 2s")
    expect(last).to_contain_text("It waits for generation 2 to pass the waves before it")
    assert images() == ["nginx:broken", "nginx:1.27"]
    unready = ("--context=controlplane", "get", "bundles", "-oname", "--field-selector=status.state!=Ready")
    assert stack.kubectl(*unready, "-n", harness.namespace).stdout.split() == ["bundle.controlplane.internal/shop"]
    page.set_viewport_size({"width": 375, "height": 700})
    for url in (f"{stack.url}/admin/applications/", fleet_page):
        page.goto(url)
        expect(page.locator(".cp-cell")).to_contain_text(
            ["gen 1", "gen 2"] if "applications" in url else ["gen 2", "gen 1"]
        )
        assert page.evaluate("document.documentElement.scrollWidth") <= 375

    page.get_by_role("link", name="Undo generation 2").press("Enter")
    expect(page.locator(".cp-outgoing ins")).to_have_text("nginx:1.27")
    press(page, "Undo")
    expect(canary).to_contain_text("It has undone generation 2.")
    expect(page.locator("#state")).to_contain_text("because admin asked for that")
    expect(canary.locator(".cp-cell")).to_contain_text("Ready · gen 1")
    assert images() == ["nginx:1.27", "nginx:1.27"]

    canary.locator(".cp-cell").click()
    page.locator("#keeper").get_by_role("link", name="Fleet shop").click()
    expect(page).to_have_url(fleet_page)
