"""Registered repositories against real servers."""

import pytest

from controlplane.repositories.access import access_for
from controlplane.sources.errors import Reason, SourceError
from controlplane.sources.fetching.fetcher import Fetcher
from tests.repositories.samples import repository
from tests.support.repositories import ChartServer, GitServer, Registry, SshServer

PASSWORD = "deploy-password"
CHECK = "/repositories/team/check"


@pytest.fixture(scope="module")
def server():
    with GitServer(tls=True, password=PASSWORD) as running:
        running.commit({"web.yaml": ""})
        yield running


@pytest.fixture
def registered(api, server):
    spec = {"username": server.username, "password": PASSWORD, "certificateAuthority": server.certificate_authority}
    assert api("POST", "/repositories", repository(url=server.origin, namespaces=["shop"], **spec)).status_code == 201


def test_the_check_uses_this_repositorys_credentials_and_only_under_its_prefix(api, server, registered):
    api("POST", "/repositories", repository("longer", server.url))
    assert api("GET", f"{CHECK}?url={server.url}").json()["health"] == "Reachable"
    assert api("GET", CHECK).json()["health"] == "Unknown"
    assert "certificate" in api("GET", "/repositories/longer/check").json()["message"]

    api("PATCH", "/repositories/team", {"spec": {"password": "mistaken-password"}})
    refused = api("GET", f"{CHECK}?url={server.url}")
    assert (refused.json()["health"], refused.json()["reason"]) == ("Unauthorized", "AuthenticationFailed")
    assert "mistaken-password" not in refused.text

    server.requests.clear()
    for outside in (f"{server.origin}/other.git", f"{server.url}/../other.git"):
        assert api("GET", f"/repositories/longer/check?url={outside}").status_code == 400
    assert not server.requests


def test_the_button(browser, server, registered):
    page = "/admin/repositories/team/"
    assert "Reachable" in browser.post(page, {"url": server.url}).text
    assert "must lie under" in browser.post(page, {"url": "no URL"}).text


def test_a_namespace_that_is_not_admitted_reaches_nothing_and_learns_why(server, registered):
    fetcher = Fetcher(access_for("sandbox", "shop"))
    assert fetcher.commit(server.url, "main") == server.git("rev-parse", "main")
    server.requests.clear()
    with pytest.raises(SourceError, match="The repository team covers this URL, but does not admit") as refused:
        fetcher.with_access(access_for("sandbox", "billing")).commit(server.url, "main")
    assert (refused.value.reason, server.requests) == (Reason.NOT_ALLOWED, [])


def test_a_pasted_ssh_key_opens_a_real_server(api):
    with SshServer() as ssh:
        ssh.commit({"web.yaml": ""})
        key = ssh.access.ssh_key.strip().replace("\n", "\r\n")
        api("POST", "/repositories", repository(url=ssh.url, sshKey=key, knownHosts=ssh.access.known_hosts))
        assert api("GET", CHECK).json()["health"] == "Reachable"


@pytest.mark.parametrize(("kind", "private"), [(ChartServer, {"password": PASSWORD}), (Registry, {"private": True})])
def test_a_registered_prefix_covers_all_that_a_chart_needs(api, kind, private):
    with kind(tls=True, **private) as charts:
        charts.publish("shop", "1.0.0", {"templates/web.yaml": ""})
        login = {"username": charts.username, "password": charts.password}
        api("POST", "/repositories", repository(url=charts.url, certificateAuthority=charts.certificate_authority))
        assert api("GET", CHECK).json()["health"] == "Unauthorized"
        api("PATCH", "/repositories/team", {"spec": login})
        assert api("GET", CHECK).json()["health"] == "Reachable"
        assert Fetcher(access_for("sandbox", "shop")).chart(charts.url, "shop", "1.x").archive()[:2] == b"\x1f\x8b"
