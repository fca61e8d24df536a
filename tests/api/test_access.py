"""Every route that the project has is tried, so a new one cannot be left open."""

import re
import uuid

import pytest
from django.contrib.auth.models import User
from django.test import Client
from django.urls import URLResolver, get_resolver

from controlplane.accounts.models import Token
from controlplane.db import query

OPEN = {"/healthz", "/readyz", "/admin/login/"}


def routes(patterns=None, prefix="/"):
    for entry in get_resolver().url_patterns if patterns is None else patterns:
        text = re.sub(r"\(\?P<\w+>[^)]*\)|[$^?]", "", str(entry.pattern))
        text = re.sub(r"<[^>]+>", "1", re.sub(r"<uuid:\w+>", str(uuid.uuid4()), text))
        yield from (routes(entry.url_patterns, prefix + text) if isinstance(entry, URLResolver) else [prefix + text])


@pytest.mark.parametrize("who", ["anonymous", "wrong token", "staff", "deactivated"])
def test_only_superusers_get_in(harness, who):
    user = User.objects.create_user("eve", is_staff=True, is_superuser=who == "deactivated")
    headers = {"host": "localhost"}
    if who != "anonymous":
        headers["authorization"] = f"Bearer {'cp_wröng' if who == 'wrong token' else Token.issue(user, 'test')}"
    client = Client(headers=headers)
    if who in ("staff", "deactivated"):
        client.force_login(user)
    User.objects.update(is_active=who != "deactivated")

    paths = {*routes(), "/nothing/here"} - OPEN
    assert len(paths) > 50
    for path in paths:
        for method in ("get", "post", "delete"):
            response = getattr(client, method)(path, follow=True)
            if response.redirect_chain:
                assert response.redirect_chain[-1][0].startswith("/admin/login/"), path
            else:
                assert response.status_code == (403 if who == "staff" else 401), path


def test_probes_the_login_page_and_static_files_are_open(harness):
    client = Client(headers={"host": "localhost"})
    for path in (*OPEN, "/static/controlplane/dashboard.css"):
        response = client.get(path)
        assert response.status_code == 200
        response.close()


def test_a_session_cookie_is_no_key_to_the_api(browser):
    assert browser.get("/clusters").status_code == 401


def test_tokens_are_stored_hashed_and_can_be_revoked(superuser):
    secret = Token.issue(superuser, "ci")
    client = Client(headers={"host": "localhost", "authorization": f"Bearer {secret}"})
    assert secret[3:] not in str(query("SELECT * FROM accounts_token"))
    assert client.get("/clusters").status_code == 200
    Token.objects.all().delete()
    assert client.get("/clusters").status_code == 401


def test_a_clusters_credentials_are_never_shown(api, browser, harness, proxy):
    pages = api("GET", "/clusters"), api("GET", "/clusters/sandbox")
    for page in (*pages, browser.get(f"/admin/clusters/cluster/{harness.entry.pk}/change/")):
        assert proxy.endpoint.server in page.text
        assert proxy.endpoint.credentials.token not in page.text
        assert harness.entry.encrypted_credentials not in page.text
