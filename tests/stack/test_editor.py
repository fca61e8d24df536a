"""The editor in Chromium. The second person uses the REST API."""

import pytest
from playwright.sync_api import expect

from controlplane.documents.writing import to_yaml
from tests.stack.test_browser import page, press, pytestmark  # noqa: F401
from tests.support.objects import bundle, config_map, secret
from tests.support.stack import polled

BUNDLES = "/clusters/sandbox/apis/controlplane.internal/v1/namespaces/default/bundles"
EDITOR = "ace.edit(document.querySelector('.ace_editor'))"
PASSWORD = "hunter2-typed"


@pytest.fixture
def tab(page):  # noqa: F811
    page.set_default_timeout(20_000)
    return page


def opened(tab, stack, name, *objects):
    uid = stack.call("POST", BUNDLES, json=bundle(*objects, name=name))["metadata"]["uid"]
    tab.goto(f"{stack.url}/admin/resources/{uid}/edit/")
    return f"{BUNDLES}/{name}"


def text_in(tab):
    return tab.evaluate(f"{EDITOR}.getValue()")


def put(tab, text):
    tab.evaluate(f"text => {EDITOR}.setValue(text)", text)


def stored_in_browser(tab):
    return tab.evaluate("JSON.stringify([localStorage, sessionStorage])")


def test_two_people_on_a_phone_meet_in_one_conflict_and_a_double_click_saves_once(tab, stack):
    tab.set_viewport_size({"width": 390, "height": 700})
    path = opened(tab, stack, "both", config_map("both", one="old", two="same"), config_map("dropped"))
    theirs = bundle(config_map("both", one="theirs", two="also theirs"), config_map("dropped"), name="both")
    stack.await_ready(path)
    stack.call("PUT", path, json=theirs)
    put(tab, to_yaml(config_map("both", one="mine", two="same")))
    press(tab, "Show the plan")
    expect(tab.locator("#conflict ins")).to_have_text("mine")
    expect(tab.locator("#conflict ins")).to_be_in_viewport()
    tab.get_by_label("Use mine").check()
    press(tab, "Show the plan")
    expect(tab.locator(".cp-verdict")).to_have_text("Changes: 1 to delete, 1 to change.")
    expect(tab.locator(".cp-verdict")).to_be_in_viewport()
    assert tab.evaluate("document.documentElement.scrollWidth") <= 390

    tab.get_by_role("button", name="Save").dblclick()
    expect(tab.locator(".messagelist li")).to_have_text(["Bundle default/both configured."])
    saved = stack.call("GET", path)
    assert saved["spec"]["objects"] == [config_map("both", one="mine", two="also theirs")]
    assert saved["metadata"]["generation"] == 3
    press(tab, "Edit")
    expect(tab.locator(".ace_editor")).to_be_visible()
    assert "draft" not in stored_in_browser(tab)


def test_typing_outlives_leaving_back_and_a_deletion_and_no_secret_is_kept_in_the_clear(tab, stack):
    path, warnings = opened(tab, stack, "kept", config_map("kept")), []
    tab.on("dialog", lambda dialog: warnings.append(dialog.type) or dialog.accept())
    tab.get_by_label("Change message").click()
    put(tab, f"# mine\n{to_yaml(secret('kept', key=PASSWORD))}")
    polled(lambda: "draft" in stored_in_browser(tab), 20)
    assert PASSWORD not in stored_in_browser(tab)
    press(tab, "Overview")
    expect(tab.get_by_role("heading", name="Overview")).to_be_visible()
    assert warnings == ["beforeunload"]

    stack.call("DELETE", path)
    polled(lambda: stack.request("GET", path).status_code == 404)
    tab.go_back()
    press(tab, "Restore the draft")
    expect(tab.get_by_text("This is your draft.")).to_be_visible()
    press(tab, "Form")
    press(tab, "Show the plan")
    expect(tab.locator(".cp-plan")).to_contain_text("Secret default/kept would be created")
    press(tab, "Overview")
    expect(tab.get_by_role("heading", name="Overview")).to_be_visible()
    tab.go_back()
    press(tab, "Restore the draft")
    expect(tab.get_by_text("This is your draft.")).to_be_visible()
    press(tab, "Show the plan")
    expect(tab.locator(".cp-plan")).to_be_visible()
    assert (text_in(tab).startswith("# mine"), PASSWORD in tab.content()) == (True, False)
    press(tab, "Save")
    expect(tab.locator(".messagelist")).to_contain_text("created")


def test_a_slip_and_an_ended_sign_in_leave_the_text_where_it_is_and_tab_is_not_trapped(tab, stack):
    opened(tab, stack, "slip", config_map("slip"))
    put(tab, broken := to_yaml(secret("slip", key=PASSWORD)).replace("  key", "\tkey"))
    press(tab, "Show the plan")
    expect(tab.locator(".cp-errors")).to_contain_text("line 6")
    expect(tab.locator(".ace_gutter .ace_error")).to_have_count(1)
    assert text_in(tab) == broken
    for key in ("Escape", "Tab", "Tab"):
        tab.keyboard.press(key)
    assert not tab.evaluate("document.activeElement.closest('.ace_editor') !== null")

    put(tab, broken.replace("\t", "  "))
    tab.context.clear_cookies(name="controlplane_session")
    press(tab, "Show the plan")
    expect(tab.get_by_text("Your sign-in has ended.")).to_be_visible()
    with tab.expect_popup() as popup:
        press(tab, "sign in in a new tab")
    popup.value.get_by_label("Username").fill("admin")
    popup.value.get_by_label("Password").fill((stack.directory / "password").read_text())
    popup.value.keyboard.press("Enter")
    expect(popup.value.get_by_role("heading", name="Overview")).to_be_visible()
    press(tab, "Show the plan")
    expect(tab.locator(".cp-plan")).to_contain_text("Secret default/slip would be created")
