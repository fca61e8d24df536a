"""Axe on every page in the site's URL table, in both themes."""

import pytest
from axe_playwright_python.sync_playwright import Axe
from django.contrib import admin
from django.urls import reverse
from playwright.sync_api import sync_playwright

from benchmarks.speed.pages import routes
from controlplane.dashboard.actions import ACTIONS
from tests.stack.test_browser import CHROMIUM, press, pytestmark  # noqa: F401
from tests.support.objects import bundle, config_map, example, workload
from tests.support.stack import polled

BUNDLES = "/clusters/sandbox/apis/controlplane.internal/v1/namespaces/default/bundles"
FLEET = "/fleet/apis/controlplane.internal/v1/fleets/storefront"
TABLES = {"user": "auth_user", "group": "auth_group", "grant": "accounts_grant", "token": "accounts_token"}
FINDINGS = """async options => (await axe.run({resultTypes: ["violations"], ...options})).violations
    .filter(one => ["serious", "critical"].includes(one.impact))
    .map(one => `${one.id} at ${one.nodes[0].target}`)"""
# Links fade from one theme's colour to the other's.
END_FADING = "document.getAnimations().filter(one => one instanceof CSSTransition).forEach(one => one.finish())"
# The themes differ only in their colours.
THEMES = {"light": {}, "dark": {"runOnly": ["color-contrast", "link-in-text-block"]}}


@pytest.fixture
def administration(stack):
    """One of each thing that has pages of its own, named like the cluster."""
    group = stack.query("INSERT INTO auth_group (name) VALUES ('readers') RETURNING id")
    stack.call("POST", "/grants", json={"group": "readers", "role": "view"})
    for path in ("/repositories", "/notifiers"):
        stack.call("POST", path, json={"metadata": {"name": "sandbox"}, "spec": {"url": stack.url}})
    yield
    grant = stack.query(f"SELECT id FROM accounts_grant WHERE group_id = {group}")
    for path in ("/repositories/sandbox", "/notifiers/sandbox", f"/grants/{grant}"):
        assert stack.request("DELETE", path).ok
    stack.query(f"DELETE FROM auth_group WHERE id = {group} RETURNING id")


@pytest.fixture
def uids(stack):
    """Of an edited bundle with two stages, a failing one, a deleted one, and a Fleet that waits for approval."""
    later = config_map("later")
    later["metadata"]["annotations"] = {"argocd.argoproj.io/sync-wave": "1"}
    for document in (
        bundle(config_map("earlier"), name="site"),
        bundle(workload("site"), later, name="site"),
        bundle(config_map("Not_Valid"), name="failing"),
        bundle(config_map("gone"), name="gone"),
    ):
        stack.call("POST", "/clusters/sandbox/apply", json=document)
    stack.call("POST", "/fleet/apply", json=example("fleet")[0])
    paths = {name: f"{BUNDLES}/{name}" for name in ("site", "failing", "gone")} | {"fleet": FLEET}
    found = {name: stack.call("GET", path)["metadata"]["uid"] for name, path in paths.items()}
    stack.call("DELETE", paths["gone"])
    stack.await_ready(paths["site"])
    polled(lambda: stack.request("GET", paths["gone"]).status_code == 404)
    polled(lambda: "AwaitingApproval" in stack.request("GET", FLEET).text)
    yield found
    stack.call("DELETE", FLEET)
    polled(lambda: stack.request("GET", FLEET).status_code == 404)


def every_page(stack, uids):
    """It fails on a route whose parameters it cannot fill."""
    child = stack.live("deployment", "site")["metadata"]["uid"]
    for name, parameters in routes(admin.site.get_urls()):
        values = {"uid": uids["gone" if name == "restore" else "site"], "child": child}
        values |= {"name": "sandbox", "app_label": "auth"}
        if table := next((table for word, table in TABLES.items() if word in name.split("_")), None):
            values |= dict.fromkeys(("key", "id", "object_id"), stack.query(f"SELECT min(id) FROM {table}"))
        if name != "act":
            path = reverse(f"admin:{name}", kwargs={parameter: values[parameter] for parameter in parameters})
            yield path + {"delete_many": f"?uid={uids['site']}"}.get(name, "")
    for action in sorted(set(ACTIONS) - {"reconcile"}):
        yield reverse("admin:act", args=[uids["site"], action]) + "?revision=1"
    yield reverse("admin:act", args=[uids["fleet"], "approve"]) + "?wave=prod&generation=1"
    yield reverse("admin:add") + "?kind=Bundle"
    yield from (reverse("admin:resource", args=[uids[name]]) for name in ("failing", "gone", "fleet"))


def test_no_page_has_a_serious_finding(stack, uids, administration):
    def check(path, statuses=(200, 409)):
        # A conflict is a page too: it says why an action does not apply.
        assert page.goto(path).status in statuses, path
        page.evaluate(script)
        for theme, options in THEMES.items():
            page.emulate_media(color_scheme=theme)
            page.evaluate(END_FADING)
            findings.extend(f"{path}, {theme}: {one}" for one in page.evaluate(FINDINGS, options))

    findings, script = [], Axe().axe_script
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page(base_url=stack.url)
        check("/admin/login/?next=/admin/")
        page.get_by_label("Username").fill("admin")
        page.get_by_label("Password").fill((stack.directory / "password").read_text())
        press(page, "Log in")
        page.wait_for_url(f"{stack.url}/admin/")
        for path in list(every_page(stack, uids)):
            check(path)
        check("/admin/nothing/", statuses=[404])
    assert not findings, "\n".join(findings)
