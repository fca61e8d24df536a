"""Chart repositories over HTTP, and the requests beneath them."""

import gzip
import json
import socket
import threading
import time
from contextlib import suppress
from dataclasses import replace

import pytest
import yaml

from controlplane.sources.access import Access
from controlplane.sources.fetching import index_entries, limits
from controlplane.sources.fetching.fetcher import Fetcher
from tests.support.fetching import failure, own_cache  # noqa: F401
from tests.support.repositories import ChartServer, GitServer, Reply, Server, packed

INDEX = "/charts/index.yaml"


@pytest.fixture
def server():
    with ChartServer(tls=True, password="open-sesame") as running:
        yield running


@pytest.fixture
def other():
    with ChartServer(tls=True) as running:
        yield running


def chart(server, version="*", name="shop"):
    return Fetcher(server.access_for).chart(server.url, name, version)


def both(server, other):
    return lambda url: other.access if url.startswith(f"{other.origin}/") else server.access_for(url)


def test_a_range_resolves_without_a_download_and_the_archive_is_kept(server, tmp_path):
    digests = {one: server.publish("shop", one, {"values.yaml": one}) for one in ("1.10.0", "1.9.0", "2.0.0-rc.1")}
    found = chart(server)
    assert (found.name, found.version, found.digest, server.downloads) == ("shop", "1.10.0", digests["1.10.0"], 0)
    assert (found.unpack(tmp_path) / "values.yaml").read_text() == "1.10.0"
    assert chart(server, "1.x").archive() == found.archive()
    assert server.downloads == 1
    assert [chart(server, one).version for one in ("~1.9", ">=1.0.0-0")] == ["1.9.0", "2.0.0-rc.1"]


def test_an_idle_poll_is_one_conditional_request_and_parses_nothing(server, monkeypatch):
    server.publish("shop", "1.0.0", {})
    server.publish("cart", "1.0.0", {})
    assert chart(server).digest != chart(server, name="cart").digest
    server.requests.clear()
    with monkeypatch.context() as patch:
        patch.delattr(index_entries, "read_object")
        fetcher = Fetcher(server.access_for)
        assert [fetcher.chart(server.url, name, "*").version for name in ("shop", "cart")] == ["1.0.0", "1.0.0"]
    assert ["if-none-match" in request.headers for request in server.requests] == [True]
    digest = server.publish("shop", "1.0.0", {"new": "content"})
    assert chart(server).digest == digest


def test_each_mistake_gets_its_own_message(server):
    server.publish("shop", "1.0.0", {}, digest="a" * 64)
    assert failure(chart, server, "2.x") == "NotFound: The chart shop has no version 2.x. Its newest is 1.0.0."
    assert failure(chart, server, "*", "shp") == f"NotFound: {server.url} has no chart shp."
    assert "neither a version nor a range" in failure(chart, server, "latest")
    assert "does not match the digest" in failure(chart(server).archive)
    assert "it has no index.yaml" in failure(Fetcher(server.access_for).chart, server.origin, "shop", "*")
    for changes, expected in (({"password": "no"}, "refused the cred"), ({"certificate_authority": ""}, "authority")):
        access = replace(server.access, **changes)
        assert expected in failure(Fetcher(lambda url, access=access: access).chart, server.url, "shop", "*")
    server.files[INDEX] = "<!DOCTYPE html><title>Sign in</title>"
    assert "is not a chart repository's index" in failure(chart, server)
    server.stop()
    assert failure(chart, server) == f"FetchFailed: Could not connect to {server.url}/index.yaml."


ENTRY = {"version": "1.0.0", "urls": ["shop.tgz"], "description": "Two lines\nshop:\n- no key"}
WHOLE = {"apiVersion": "v1", "entries": {"a": [], "shop": [ENTRY, None], "shop-x": [ENTRY | {"version": "9.0.0"}]}}


@pytest.mark.parametrize(
    "index",
    [
        yaml.safe_dump(WHOLE | {"generated": "today"}),
        "\ufeff" + yaml.safe_dump(WHOLE, indent=4).replace("\n", "\r\n").rstrip(),
        yaml.safe_dump(WHOLE, default_style='"'),
        json.dumps(WHOLE, indent=2),
        "entries:\n  # One\n  a: [&one {version: 1.0.0, urls: [shop.tgz]}]\n\n  shop:\n    - *one\n",
        "entries:\n  broken: [}\n  'shop':\n# Newest first\n  - version: 1.0.0\n    urls: [shop.tgz]\nserverInfo: {}",
    ],
    ids=["helm", "windows", "quoted", "json", "aliases", "broken-neighbour"],
)
def test_every_layout_of_an_index_reads_alike(index):
    assert index_entries.entries_of(index.encode(), "shop") == [("1.0.0", "shop.tgz", "", "")]
    assert index_entries.entries_of(index.encode(), "absent") == []


def test_credentials_stay_with_their_repository(server, other):
    other.files["/shop.tgz"] = packed("shop", "1.0.0", {})
    server.publish("shop", "1.0.0", {}, urls=[f"{other.origin}/shop.tgz"])
    server.publish("cart", "1.0.0", {}, digest=None)
    moved = Reply(302, headers={"Location": f"{other.origin}/shop.tgz?signature=hush"})
    server.intercept = lambda request: moved if request.path.endswith(".tgz") else None
    fetcher = Fetcher(both(server, other))
    for name in ("shop", "cart"):
        assert fetcher.chart(server.url, name, "*").archive() == other.files["/shop.tgz"]
        # Neither this look's answers nor the disk serve a bundle that may not use the second server.
        refusal = failure(fetcher.with_access(server.access_for).chart(server.url, name, "*").archive)
        assert refusal.startswith(f"NotAllowed: {other.origin}/shop.tgz is not at a public address.")
    assert ["authorization" in request.headers for request in other.requests] == [False, False]


def test_redirects_end_and_stay_on_the_web(server):
    for location, expected in (("/again", "more than 5 times"), ("file:///x", "not an https://"), ("//[", "not valid")):
        server.intercept = lambda request, location=location: Reply(302, headers={"Location": location})
        assert expected in failure(Fetcher(server.access_for).download, f"{server.origin}/file")


def test_a_download_is_bounded_in_size_also_when_compressed(server, monkeypatch):
    monkeypatch.setattr(limits, "MAX_INDEX_BYTES", limits.MIB)
    text = yaml.safe_dump(WHOLE).encode()
    server.intercept = lambda request: Reply(200, gzip.compress(text), {"Content-Encoding": "gzip"})
    assert chart(server).version == "1.0.0"
    text += b"#" * 2 * limits.MIB
    assert failure(chart, server) == f"LimitExceeded: {server.url}/index.yaml is larger than the limit of 1 MiB."
    server.intercept = lambda request: Reply(200, b"half", {"Content-Length": "8"})
    assert "broke off" in failure(Fetcher(server.access_for).download, f"{server.origin}/file")


def test_a_server_that_trickles_is_cut_off(monkeypatch):
    monkeypatch.setattr(limits, "DOWNLOAD_SECONDS", 0.2)

    def trickle():
        with listener.accept()[0] as connection, suppress(OSError):
            connection.sendall(b"HTTP/1.1 200 OK\r\nSlow: ")
            while connection.send(b"x"):
                time.sleep(0.05)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=trickle, daemon=True).start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/file"
        assert failure(Fetcher(lambda url: Access("slow")).download, url) == f"FetchFailed: {url} took more than 0.2 s."


def test_the_check_tells_what_answers(server):
    assert Fetcher(server.access_for).check(server.url) == "The chart repository answers with its index."
    assert "If it is a prefix" in failure(Fetcher(server.access_for).check, server.origin)
    assert "AuthenticationFailed" in failure(Fetcher(lambda url: replace(server.access, password="")).check, server.url)
    with GitServer() as git:
        git.commit({"a": "1"})
        for url in (git.url, git.url.removesuffix(".git")):
            assert Fetcher(git.access_for).check(url) == "The Git repository answers, with 1 branch or tag."


def test_an_index_behind_a_redirect_is_each_bundles_own():
    """One address that both reach alike leads to a server that tells them apart."""
    with Server() as front, Server() as tenants:
        front.intercept = lambda request: Reply(302, headers={"Location": f"{tenants.origin}/index.yaml"})
        index = b"entries: {shop: [{version: %d.0.0, urls: [a.tgz]}], db: [{version: %d.0.0, urls: [a.tgz]}]}"
        tenants.intercept = lambda request: Reply(200, index % ((1, 1) if request.is_from("one", "x") else (2, 2)))

        def as_user(name):
            return lambda url: Access(name, name, "x") if url.startswith(f"{tenants.origin}/") else front.access

        one = Fetcher(as_user("one"))
        two = one.with_access(as_user("two"))
        asked = [(one, "shop"), (two, "shop"), (one, "db"), (two, "db")]
        assert [fetcher.chart(front.origin, name, "*").version for fetcher, name in asked] == ["1.0.0", "2.0.0"] * 2
