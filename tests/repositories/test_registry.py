import io
import subprocess
import zipfile

import pytest
from cryptography.fernet import Fernet
from django.core.management import call_command

from controlplane.db import query
from controlplane.repositories.access import access_for
from controlplane.repositories.models import Repository, Secrets
from tests.repositories.samples import AGE_KEY, KNOWN_HOSTS, SECRETS, SSH_KEY, repository
from tests.support.database import dump
from tests.support.pages import form_values
from tests.support.people import api_as, browser_as, person
from tests.support.stack import COMMAND, clean_environment

TEAM, EDIT = "/repositories/team", "/admin/repositories/team/edit/"
STORED = Secrets(*SECRETS.values())


def leaks(*texts):
    parts = [SECRETS["password"], SECRETS["webhookSecret"], AGE_KEY.strip(), SSH_KEY.splitlines()[3]]
    return [part for part in parts for text in texts if part in text]


def history(api):
    entries = api("GET", "/history?kind=Repository").json()["items"]
    return [(entry["operation"], entry["message"]) for entry in reversed(entries)]


def test_secrets_stay_through_edits_and_are_never_shown(api, browser, caplog):
    sent = repository(username="deploy", knownHosts=KNOWN_HOSTS, **SECRETS)
    answers = [api("POST", "/repositories", sent), api("POST", "/repositories", sent)]
    assert answers[0].json()["status"]["secrets"] == list(SECRETS)
    answers += [
        api("PUT", TEAM, answers[0].json()),
        api("PUT", TEAM, sent),
        browser.post(EDIT, form_values(browser.get(EDIT).text), follow=True),
        api("PATCH", TEAM, {"spec": {"url": "https://GIT.example:443/", "namespaces": ["shop"]}}),
        api("PUT", TEAM, repository("renamed", **SECRETS)),
        api("PUT", TEAM, repository(clusters=["Not a name"], **SECRETS)),
    ]
    assert [answer.status_code for answer in answers] == [201, 409, 200, 200, 200, 200, 400, 422]
    assert Repository.objects.get().secrets == STORED
    access = access_for("sandbox", "shop")("https://git.example/other")
    assert (access.username, access.password, access.age_key) == ("deploy", SECRETS["password"], AGE_KEY)
    assert not access_for("sandbox", "")("https://git.example/other").password

    answers += [api("GET", path) for path in ("/repositories", TEAM, "/history")]
    answers += [browser.get(path) for path in ("/admin/repositories/", EDIT, "/admin/history/")]
    assert not leaks(dump(), caplog.text, repr(access), repr(STORED), *(answer.text for answer in answers))
    assert (api("DELETE", TEAM).status_code, api("GET", TEAM).status_code) == (200, 404)
    made = "password set, sshKey set, ageKey set, webhookSecret set"
    assert history(api) == [("create", made), ("update", ""), ("delete", "")]


def test_each_way_to_replace_or_remove_a_secret(api, browser):
    api("POST", "/repositories", repository(**SECRETS))
    api("PUT", TEAM, repository(password="", sshKey=None))
    api("PATCH", TEAM, {"spec": {"sshKey": None, "webhookSecret": "new words"}})
    browser.post(EDIT, form_values(browser.get(EDIT).text) | {"remove": "ageKey"})
    assert Repository.objects.get().secrets == Secrets(webhook_secret="new words")
    assert [note for _, note in history(api)[1:]] == [
        "password removed",
        "sshKey removed, webhookSecret set",
        "ageKey removed",
    ]


def test_secrets_do_not_follow_the_url_to_another_server(api, browser):
    api("POST", "/repositories", repository())
    for url in ("https://other.example/team", "http://git.example/team", "https://git.example:8443/team"):
        assert "Warning" not in api("PUT", TEAM, repository(**SECRETS))
        moved = api("PATCH", TEAM, {"spec": {"url": url, "ageKey": AGE_KEY}})
        assert "Set these again: password, sshKey, webhookSecret." in moved["Warning"]
        assert Repository.objects.get().secrets == Secrets(age_key=AGE_KEY)
    form = form_values(browser.get(EDIT).text) | {"spec.url": "https://other.example"}
    assert "Set these again: ageKey." in browser.post(EDIT, form, follow=True).text


def test_register_and_remove_in_the_admin(browser, settings):
    add = "/admin/repositories/-/add/"
    form = form_values(browser.get(add).text) | {"metadata.name": "team", "spec.url": "git@git.example:team"}
    form |= {f"spec.{key}": value.replace("\n", "\r\n").strip() for key, value in SECRETS.items()}
    refused = browser.post(add, form)
    assert list(refused.context["form"].errors) == ["spec.knownHosts"]
    assert not leaks(refused.text)

    form |= {"spec.knownHosts": KNOWN_HOSTS, "spec.namespaces": "shop\r\nbilling", "spec.username": "<b>bold"}
    saved = browser.post(add, form, follow=True)
    assert f"{settings.URL}/repositories/team/webhook" in saved.text
    assert "<b>bold" not in saved.text
    assert (Repository.objects.get().secrets, Repository.objects.get().namespaces) == (STORED, ["shop", "billing"])
    assert "already registered" in browser.post(add, form | {"spec.username": "another"}).text
    remove = "/admin/repositories/team/remove/"
    assert "None yet" in browser.post(remove, form_values(browser.get(remove).text), follow=True).text


def test_only_superusers_learn_of_repositories(api, browser, superuser):
    api("POST", "/repositories", repository())
    admin = person("admin", "admin")
    assert "/admin/repositories/" in browser.get("/admin/").text
    assert "/admin/repositories/" not in browser_as(admin).get("/admin/").text
    for call in (api_as(admin), api_as(superuser, role="view")):
        assert [call("GET", path).status_code for path in (TEAM, "/repositories/absent")] == [403, 403]
        assert history(call) == []


@pytest.fixture
def empty_database(servers):
    query("CREATE DATABASE restored_repositories")
    yield f"{servers.settings['DATABASE_URL'].rpartition('/')[0]}/restored_repositories"
    query("DROP DATABASE restored_repositories WITH (FORCE)")


def test_secrets_survive_a_new_key_a_backup_and_a_restore(api, servers, settings, tmp_path, empty_database):
    api("POST", "/repositories", repository(**SECRETS))
    [old], new, backup = settings.ENCRYPTION_KEYS, Fernet.generate_key().decode(), tmp_path / "backup.zip"
    try:
        settings.ENCRYPTION_KEYS = [new, old]
        call_command("rotate_keys", stdout=io.StringIO())
        call_command("backup", backup)
    finally:
        settings.ENCRYPTION_KEYS = [old, new]
        call_command("rotate_keys", stdout=io.StringIO())
    with zipfile.ZipFile(backup) as archive:
        assert not leaks(archive.read("repositories_repository").decode())

    script = f"""from django.core.management import call_command
from controlplane.repositories.models import Repository, Secrets
call_command("restore", {str(backup)!r})
assert Repository.objects.get().secrets == Secrets(*{list(SECRETS.values())})"""
    elsewhere = servers.settings | {"DATABASE_URL": empty_database, "CONTROLPLANE_ENCRYPTION_KEYS": new}
    subprocess.run([*COMMAND, "shell", "-c", script], env=clean_environment(**elsewhere), check=True)
