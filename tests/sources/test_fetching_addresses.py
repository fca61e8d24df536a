"""The address rule, proxies and SSH. Nothing here resolves or reaches anything but loopback."""

import os
import socket
import threading
from contextlib import suppress
from dataclasses import replace

import pytest

from controlplane.sources import urls
from controlplane.sources.access import Access
from controlplane.sources.fetching import addresses
from controlplane.sources.fetching.fetcher import Fetcher
from tests.support.fetching import failure, own_cache  # noqa: F401
from tests.support.repositories import ChartServer, GitServer, Reply, Server, SshServer
from tests.support.ssh import key_pair

NOT_PUBLIC = """0.0.0.0 127.0.0.1 10.1.2.3 172.16.0.1 192.168.0.1 169.254.0.1 100.64.0.1 192.0.0.8 198.18.0.1 224.0.0.1
    255.255.255.255 :: ::1 fe80::1 fd00::1 fec0::1 ff0e::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1
    2002:a00:1:: 2001::1 2001:db8::1"""


@pytest.fixture(autouse=True)
def names(monkeypatch):
    """The only names there are, and no proxy."""
    known = {"127.0.0.1": ["127.0.0.1"], "localhost": ["127.0.0.1"]}

    def resolve(host, port, *_, **__):
        if host not in known:
            raise socket.gaierror
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (address, port)) for address in known[host]]

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    return known


def test_which_addresses_are_public():
    assert [address for address in NOT_PUBLIC.split() if addresses.is_public(address)] == []
    assert all(map(addresses.is_public, ["1.2.3.4", "100.128.0.1", "2a00::1", "::ffff:1.2.3.4", "64:ff9b::1.2.3.4"]))


def test_every_address_of_a_name_must_be_public(names):
    names |= {"public.example": ["1.2.3.4"], "mixed.example": ["1.2.3.4", "10.0.0.1"]}
    assert addresses.route_to("https://public.example/x", Access()).addresses == ("1.2.3.4",)
    assert "not at a public address" in failure(addresses.route_to, "https://mixed.example/x", Access())
    assert "absent.example was not found" in failure(addresses.route_to, "https://absent.example", Access())
    for url in ("http://public.example", "ssh://git@public.example/x", "git@public.example:x"):
        assert failure(addresses.route_to, url, Access()).endswith(f"is not HTTPS. {addresses.REGISTER}")


@pytest.mark.parametrize(
    "url",
    [
        "file:///x",
        "ext::x",
        "https://localhost\\.example/",
        "https://%6cocalhost/",
        "https://0x7f.1/",
        "https://2130706433/",
        "https://localhost/a/%2e%2e/b",
        "https://localhost/a/%252e%252e/b",
        "https://localhost:99999/",
        "https://localhost:0/",
        "https://lócalhost/",
        "oci://localhost/",
        "ssh://-oOption=x/y",
        "https://me:hush@localhost/",
    ],
)
def test_a_url_that_programs_may_read_differently_is_refused(url):
    refusal = failure(addresses.route_to, url, Access("registered"))
    assert refusal.startswith("NotAllowed")
    assert "hush" not in refusal


def test_an_unregistered_private_server_gets_no_request():
    with Server(tls=True) as server:
        fetcher, url = Fetcher(lambda url: Access()), f"{server.origin}/x"
        for call, *more in [(fetcher.commit, "main"), (fetcher.snapshot, "a" * 40), (fetcher.chart, "shop", "*")]:
            assert failure(call, url, *more).endswith(f"is not at a public address. {addresses.REGISTER}")
        passed_over = Fetcher(lambda url: Access(passed_over="It does not admit you."))
        assert failure(passed_over.download, url).endswith("is not at a public address. It does not admit you.")
        assert not server.requests


def test_connections_go_to_the_address_that_was_judged(names, monkeypatch):
    """Only our first look-up finds the name, and the certificate must still be for it."""
    names["git.example"] = ["127.0.0.1"]
    with GitServer() as git, ChartServer(tls=True) as charts:
        commit = git.commit({"a": "1"})
        assert Fetcher(lambda url: git.access).commit(git.url.replace("127.0.0.1", "git.example"), "main") == commit
        fetcher, index = Fetcher(lambda url: charts.access), f"{charts.url}/index.yaml"
        assert "is for another host" in failure(fetcher.download, index.replace("127.0.0.1", "git.example"))
        resolve = addresses._resolve
        monkeypatch.setattr(addresses, "_resolve", lambda host, advice: (resolve(host), names.pop(host))[0])
        assert b"entries" in fetcher.download(index.replace("127.0.0.1", "localhost"))
        assert charts.requests[-1].headers["host"] == f"localhost:{charts.port}"


def test_git_follows_only_the_redirect_that_adds_dot_git():
    with GitServer() as server:
        commit = server.commit({"a": "1"})
        targets = {"/shop/": "/shop.git/info/refs", "/old.git/": "/shop.git/info/refs", "/page/": "/sign-in"}
        server.intercept = lambda request: next(
            (Reply(301, headers={"Location": to}) for start, to in targets.items() if request.path.startswith(start)),
            None,
        )
        fetcher, bare = Fetcher(server.access_for), f"{server.origin}/shop"
        assert fetcher.snapshot(bare, fetcher.commit(bare, "main")).commit == commit
        assert f"has moved to {server.url}. Use" in failure(fetcher.commit, f"{server.origin}/old.git", "main")
        assert "a page for signing in" in failure(fetcher.commit, f"{server.origin}/page", "main")


def test_the_installations_proxy_is_used_unless_a_host_is_exempt(names, monkeypatch):
    names |= {"proxy.example": ["127.0.0.1"], "git.inside.example": ["127.0.0.1"], "10.0.0.1": ["10.0.0.1"]}
    with Server() as proxy:
        monkeypatch.setenv("HTTPS_PROXY", f"http://me:p%40ss@proxy.example:{proxy.port}")
        monkeypatch.setenv("NO_PROXY", ".inside.example, 10.0.0.0/8")
        fetcher = Fetcher(lambda url: Access("registered"))
        assert "The proxy refused" in failure(fetcher.commit, "https://git.example/shop.git", "main")
        assert "The proxy refused" in failure(fetcher.download, "https://git.example/file")
        seen = {(request.method, request.path, request.headers["proxy-authorization"]) for request in proxy.requests}
        assert seen == {("CONNECT", "git.example:443", "Basic bWU6cEBzcw==")}
    for host in ("git.inside.example", "10.0.0.1", "localhost", "127.0.0.1"):
        assert not addresses.route_to(f"https://{host}/x", Access("registered")).proxy
    assert "not at a public address" in failure(addresses.route_to, "https://proxy.example", Access())


def test_a_proxys_tunnel_carries_git_and_downloads(monkeypatch):
    def pump(source, target):
        with suppress(OSError):
            while chunk := source.recv(65536):
                target.sendall(chunk)
            target.shutdown(socket.SHUT_WR)

    def tunnel():
        for _ in range(2):
            with proxy.accept()[0] as client, socket.create_connection(("127.0.0.1", server.port)) as upstream:
                tunnels.append(client.recv(65536).split()[1])
                client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                threading.Thread(target=pump, args=(upstream, client), daemon=True).start()
                pump(client, upstream)

    with GitServer(tls=True) as server, socket.create_server(("127.0.0.1", 0)) as proxy:
        # In one request, since this proxy takes two connections in all.
        commit, tunnels, server.speaks_version_2 = server.commit({"a": "1"}), [], False
        threading.Thread(target=tunnel, daemon=True).start()
        monkeypatch.setattr(addresses, "_proxy_for", lambda *_: f"http://127.0.0.1:{proxy.getsockname()[1]}")
        assert Fetcher(server.access_for).commit(server.url, "main") == commit
        assert Fetcher(server.access_for).download(f"{server.url}/HEAD") == b"ref: refs/heads/main\n"
        assert tunnels == [b"127.0.0.1:%d" % server.port] * 2


def test_ssh_needs_the_key_and_the_host_key(monkeypatch):
    with SshServer() as server:
        commit, (other_key, other_public) = server.commit({"a": "1"}), key_pair()

        def look(**changes):
            return Fetcher(lambda url: replace(server.access, **changes))

        as_saved = "\ufeff" + server.access.ssh_key.replace("\n", "\r\n").rstrip()
        assert look(ssh_key=as_saved).snapshot(server.url, commit).read("a") == b"1"
        for changes, expected in [
            ({"ssh_key": other_key}, "refused the SSH key of the repository loopback"),
            ({"ssh_key": other_key[:100]}, "is not a private key"),
            ({"known_hosts": ""}, "needs known hosts"),
            ({"known_hosts": f"other.example {server.host_key}"}, "hold no key for"),
            ({"known_hosts": f"[localhost]:{server.port} {other_public}"}, "differs from the one in the known hosts"),
        ]:
            assert expected in failure(look(**changes).commit, server.url, "main")
        assert "There is no Git repository" in failure(look().commit, f"{server.url}x", "main")
        # An scp-style URL cannot name a port.
        monkeypatch.setitem(urls._PORTS, "ssh", server.port)
        assert look().commit(server.url.removeprefix("ssh://").replace(f":{server.port}", ":"), "main") == commit
    assert failure(look().commit, server.url, "main") == f"FetchFailed: Could not connect to {server.url}."


def test_no_message_shows_a_token_that_a_server_put_into_a_url():
    with Server() as server:
        targets = {"/a": "ftp://t0k3n@example.com/a", "/b": "https://t0k3n@example.com/b/info/refs"}
        server.intercept = lambda request: Reply(301, headers={"Location": targets[request.path[:2]]})
        fetcher = Fetcher(server.access_for)
        assert "ftp://example.com/a is not" in failure(fetcher.download, f"{server.origin}/a")
        assert "moved to https://example.com/b." in failure(fetcher.commit, f"{server.origin}/b", "main")
