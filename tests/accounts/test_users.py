import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from io import StringIO

import pytest
from django.contrib.auth.forms import PasswordChangeForm
from django.contrib.auth.models import Group, User
from django.core.management import CommandError, call_command
from django.db import connection

from api import streams
from controlplane.administration import audit
from tests.support.people import api_as, browser_as, person

PASSWORD = "the right words"
LAST = "last active superuser"


def edit(browser, user, **changes):
    fields = {"username": user.username, "is_active": user.is_active, "is_superuser": user.is_superuser} | changes
    sent = {name: value for name, value in fields.items() if value}
    return browser.post(f"/admin/auth/user/{user.pk}/change/", sent, follow=True)


def reset(browser, user, again=PASSWORD):
    sent = {"usable_password": "true", "password1": PASSWORD, "password2": again}
    return browser.post(f"/admin/auth/user/{user.pk}/password/", sent, follow=True)


def disable_password(browser, user):
    sent = {"usable_password": "false", "unset-password": "1"}
    return browser.post(f"/admin/auth/user/{user.pk}/password/", sent, follow=True)


def delete(browser, user):
    return browser.post(f"/admin/auth/user/{user.pk}/delete/", {"post": "yes"}, follow=True)


def delete_selected(browser, *users):
    sent = {"action": "delete_selected", "post": "yes", "_selected_action": [user.pk for user in users]}
    return browser.post("/admin/auth/user/", sent, follow=True)


def deactivate(browser, user):
    return edit(browser, user, is_active=False)


def demote(browser, user):
    return edit(browser, user, is_superuser=False)


def deactivate_and_reactivate(browser, user):
    deactivate(browser, user)
    edit(browser, user, is_active=True)


def reactivate_one_who_kept_tokens(browser, user):
    User.objects.filter(pk=user.pk).update(is_active=False)
    edit(browser, user, is_active=True)


def reset_on_the_server(browser, user):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("getpass.getpass", lambda prompt: PASSWORD)
        call_command("changepassword", user.username)


@pytest.fixture
def bob(harness):
    user = person("bob", "view")
    user.set_password("his old words")
    user.save()
    return user


def answers(call, session):
    return call("GET", "/clusters").status_code, session.get("/admin/").status_code


@pytest.mark.parametrize(
    "end", [deactivate_and_reactivate, reactivate_one_who_kept_tokens, reset, disable_password, reset_on_the_server]
)
def test_sessions_tokens_and_watches_end_for_good(api, browser, bob, monkeypatch, end):
    monkeypatch.setattr(streams, "IDLE_CHECK_SECONDS", 0)
    call, session = api_as(bob), browser_as(bob)
    watch = call("GET", "/clusters/sandbox/apis/controlplane.internal/v1/bundles?watch=true&timeoutSeconds=60")
    assert answers(call, session) == (200, 200)
    end(browser, bob)
    assert [json.loads(line)["object"]["code"] for line in b"".join(watch.streaming_content).splitlines()] == [401]
    assert answers(call, session) == (401, 302)
    assert answers(api, browser) == (200, 200)
    assert api("GET", "/history?kind=Token").json()["items"][0]["operation"] == "delete"
    bob.refresh_from_db()
    assert answers(api_as(bob), browser_as(bob)) == (200, 200)


def test_other_edits_end_nothing(browser, bob):
    call, session = api_as(bob), browser_as(bob)
    assert "changed successfully" in edit(browser, bob, email="bob@example.com").text
    assert "errornote" in reset(browser, bob, again="other words").text
    own = {"old_password": "his old words", "new_password1": PASSWORD, "new_password2": PASSWORD}
    assert session.post("/admin/password_change/", own).status_code == 302
    assert answers(call, session) == (200, 200)


def test_a_reset_is_in_the_history_and_leaves_its_author_signed_in(api, browser, superuser, bob):
    reset(browser, bob)
    (entry,) = api("GET", "/history?kind=User&name=bob").json()["items"]
    assert (entry["author"], entry["message"]) == ("ada", "Password reset")
    reset(browser, superuser)
    assert answers(api, browser) == (401, 200)


def test_changing_ones_password_does_not_undo_a_deactivation(bob, monkeypatch):
    def deactivate_elsewhere():
        User.objects.update(is_active=False)
        connection.close()

    other, clean = threading.Thread(target=deactivate_elsewhere), PasswordChangeForm.clean

    def meanwhile(form):
        other.start()
        other.join(0.5)
        return clean(form)

    monkeypatch.setattr(PasswordChangeForm, "clean", meanwhile)
    own = {"old_password": "his old words", "new_password1": PASSWORD, "new_password2": PASSWORD}
    browser_as(bob).post("/admin/password_change/", own)
    other.join()
    assert not User.objects.get().is_active


def test_a_user_whose_address_is_no_valid_username_can_be_deactivated(browser):
    deactivate(browser, person("o'neil@example.com"))
    assert not User.objects.get(username="o'neil@example.com").is_active


@pytest.mark.parametrize("leave", [deactivate, demote, delete, delete_selected, disable_password])
def test_the_last_superuser_stays(harness, leave):
    ada = User.objects.create_superuser("ada", password=PASSWORD)
    User.objects.create_superuser("inactive", password=PASSWORD, is_active=False)
    User.objects.create_superuser("ci")
    call, browser = api_as(ada), browser_as(ada)
    refusal = leave(browser, ada).text
    assert (LAST in refusal, 'class="success"' in refusal) == (True, False)
    assert User.objects.get(pk=ada.pk, is_active=True, is_superuser=True).check_password(PASSWORD)
    assert answers(call, browser) == (200, 200)
    User.objects.create_superuser("eve", password=PASSWORD)
    assert LAST not in leave(browser, ada).text
    assert not User.objects.filter(pk=ada.pk, is_active=True, is_superuser=True, password=ada.password)


def test_superusers_cannot_all_be_deleted_together(browser, superuser, bob):
    assert LAST in delete_selected(browser, superuser, User.objects.create_superuser("eve"), bob).text
    assert (User.objects.count(), bob.grants.count()) == (3, 1)


@pytest.mark.parametrize("leave", [demote, delete])
def test_of_two_superusers_who_leave_at_once_one_stays(harness, monkeypatch, leave):
    users = [User.objects.create_superuser(name) for name in ("ada", "eve")]
    both_under_way, record = threading.Barrier(2, timeout=1), audit.record

    def record_together(*arguments):
        with suppress(threading.BrokenBarrierError):
            both_under_way.wait()
        record(*arguments)

    def run(browser, user):
        try:
            return LAST in leave(browser, user).text
        finally:
            connection.close()

    monkeypatch.setattr(audit, "record", record_together)
    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(run, list(map(browser_as, users)), users)) == [False, True]
    assert User.objects.filter(is_superuser=True).count() == 1


def clusters_seen_with(secret):
    answer = api_as(None)("GET", "/clusters", headers={"authorization": f"Bearer {secret}"})
    return [cluster["metadata"]["name"] for cluster in answer.json()["items"]]


def test_a_service_accounts_token_outlasts_the_admin_who_made_it(browser, superuser):
    browser.post("/admin/auth/user/add/", {"username": "ci", "usable_password": "false"})
    browser.post("/admin/grants/add/", {"user": "ci", "role": "edit"})
    assert '<option value="ci">' in browser.get("/admin/tokens/add/").text
    issued = browser.post("/admin/tokens/add/", {"user": "ci", "name": "deploy"})
    (secret,) = re.findall(r"cp_[\w-]{43}", issued.text)
    reset(browser, superuser)
    assert clusters_seen_with(secret) == ["sandbox"]
    assert User.objects.get(username="ci").tokens.get().name == "deploy"


def test_only_a_superuser_issues_for_another_and_only_for_a_service_account(api, bob):
    person("ci", "view")
    assert api("POST", "/tokens", {"name": "x", "user": "ci"}).json()["spec"]["user"] == "ci"
    for name in ("bob", "nobody"):
        assert "service account" in api("POST", "/tokens", {"name": "x", "user": name}).json()["message"]
    assert api_as(bob)("POST", "/tokens", {"name": "x", "user": "ci"}).status_code == 403
    assert 'name="user"' not in browser_as(bob).get("/admin/tokens/add/").text


def test_the_server_makes_a_service_account_with_its_token(api, bob):
    def create_token(*arguments):
        return call_command("create_token", *arguments, stdout=StringIO())

    secret = create_token("ci", "--new-account")
    assert clusters_seen_with(secret) == []
    api("POST", "/grants", {"user": "ci", "role": "view"})
    assert clusters_seen_with(secret) == ["sandbox"]
    assert not User.objects.get(username="ci").has_usable_password()
    User.objects.filter(username="bob").update(is_active=False)
    for arguments, why in {
        ("ci", "--new-account"): "already exists",
        ("c i", "--new-account"): "valid username",
        ("other", "--new-account", "--role=view", "--cluster=none"): "not registered",
        ("other", "--new-account", "--cluster=sandbox"): "Give --role",
        ("bob",): "no active user",
    }.items():
        with pytest.raises(CommandError, match=why):
            create_token(*arguments)
    assert User.objects.count() == 3


def test_a_user_or_group_with_mapped_members_can_be_edited_and_deleted(browser, bob):
    ops, shop, web = groups = [Group.objects.create(name=name) for name in ("ops", "shop", "web")]
    bob.groups.set(groups)
    for group in groups:
        bob.mapped_memberships.create(group=group)
    edit(browser, bob, groups=[ops.pk, shop.pk])
    shop.grants.create(role="view")
    browser.post("/admin/auth/group/", {"action": "delete_selected", "post": "yes", "_selected_action": shop.pk})
    assert [membership.group for membership in bob.mapped_memberships.all()] == [ops]
    assert set(Group.objects.all()) == {ops, web}
    assert "Successfully deleted" in delete_selected(browser, bob).text
