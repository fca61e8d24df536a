"""Workers and watchers reach a server by the same proxies and with the same credentials."""

import ssl
from contextlib import ExitStack
from dataclasses import replace

import orjson
import pytest

from controlplane.client.errors import ClientError
from controlplane.client.server import Server
from controlplane.clusters import tls
from controlplane.clusters.client import ClusterClient
from controlplane.clusters.endpoint import Credentials, Endpoint
from controlplane.clusters.errors import Unreachable
from controlplane.clusters.kubeconfig import kubeconfig_for
from controlplane.clusters.transport import Transport
from controlplane.clusters.wire.connections import MOST_UNREAD_BYTES
from controlplane.monitoring.cluster_probes import read_health
from controlplane.stack import certificates
from controlplane.stack.home import Home
from tests.clusters.test_link import from_now, using
from tests.support.objects import config_map
from tests.support.relays import Relay


def worker(endpoint, path):
    return Transport(endpoint).request("GET", path)


def watcher(endpoint, path):
    return orjson.loads(using(endpoint, lambda link: link.fetch(path, {})))


@pytest.fixture(params=[worker, watcher])
def ask(request):
    return lambda endpoint, path="/api/v1/namespaces/default": request.param(endpoint, path)


@pytest.fixture
def far(servers):
    """Only a proxy knows the way there."""
    return replace(servers.sandbox.endpoint, server="https://cluster.invalid:6443", tls_server_name="localhost")


@pytest.fixture
def through(servers, monkeypatch, tmp_path):
    def start(url, is_trusted=True, login=None):
        context = None
        if url.startswith("https:"):
            issued = certificates.issue(Home(tmp_path), "proxy")
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(issued.certificate, issued.key)
            if is_trusted:
                monkeypatch.setenv("SSL_CERT_FILE", str(issued.authority))
        proxy = running.enter_context(Relay(servers.sandbox.endpoint, True, context, login))
        monkeypatch.setenv("https_proxy", url.format(proxy.address))
        monkeypatch.setenv("no_proxy", "other.invalid")
        return proxy

    with ExitStack() as running:
        tls.proxy_context.cache_clear()
        running.callback(tls.proxy_context.cache_clear)
        yield start


@pytest.mark.parametrize(
    ("url", "login"),
    [
        ("http://{}/", None),
        ("{}", None),
        ("https://{}", None),
        ("http://me:p%40ss%3A%C3%A9@{}", "me:p@ss:é"),
        ("https://me:p@ss@{}", "me:p@ss"),
    ],
)
def test_a_proxy_is_used_as_kubectl_would(ask, far, through, url, login):
    proxy = through(url, login=login)
    assert ask(far)["kind"] == "Namespace"
    assert [line.split()[:2] for line in proxy.connections] == [["CONNECT", "cluster.invalid:6443"]]


@pytest.mark.parametrize(
    ("url", "options", "words"),
    [
        ("http://me:hunter2@{}", {"login": "me:other"}, "407"),
        ("https://me:hunter2@{}", {"is_trusted": False}, "certificate verify failed"),
        ("socks5://me:hunter2@{}", {}, "HTTPS_PROXY must be"),
        ("http://me:hunter2/x@{}", {}, "HTTPS_PROXY must be"),
    ],
)
def test_a_proxy_that_does_not_work_is_told_without_its_password(ask, far, through, url, options, words):
    through(url, **options)
    with pytest.raises(Unreachable, match=words) as failure:
        ask(far)
    assert "hunter2" not in str(failure.value)


def test_an_unusable_proxy_becomes_the_clusters_health(far, through):
    through("socks5://{}")
    reading = read_health(ClusterClient(far))
    assert (reading.health, "HTTPS_PROXY must be" in reading.message) == ("Unreachable", True)


def test_behind_a_trusted_proxy_the_server_is_still_verified(ask, far, through):
    through("https://{}")
    with pytest.raises(Unreachable, match="certificate verify failed"):
        ask(replace(far, certificate_authority=""))


def test_a_watch_through_a_tls_proxy_carries_more_than_its_window(harness, far, through):
    through("https://{}")
    path, names = f"/api/v1/namespaces/{harness.namespace}/configmaps", set()

    async def use(link):
        watch = await link.watch(path, await from_now(link, path))
        for name in "abc":
            harness.cluster.create(config_map(name, text="x" * MOST_UNREAD_BYTES))
        while not names >= set("abc"):
            names.update(event["object"]["metadata"]["name"] for event in await watch.read())

    using(far, use)
    assert names >= set("abc")


def test_a_client_certificate_is_presented(ask, servers):
    """Of the sandbox's servers, only etcd asks for one."""
    authority, *ours = (servers.home.read(f"secrets/etcd{ending}") for ending in ("-ca.crt", ".crt", ".key"))
    etcd = Endpoint(f"https://127.0.0.1:{servers.home.port('etcd')}", authority, "localhost")
    assert "etcdserver" in ask(replace(etcd, credentials=Credentials("", *ours)), "/version")
    with pytest.raises(Unreachable):
        ask(etcd, "/version")


def test_a_plugin_that_prints_only_a_certificate_is_told_as_such(ask, servers):
    printed = '{"status": {"clientCertificateData": "PEM", "clientKeyData": "PEM"}}'
    credentials = Credentials(plugin={"apiVersion": "v1", "command": ["echo", printed], "env": {}})
    with pytest.raises(Unreachable, match="gave a client certificate"):
        ask(replace(servers.sandbox.endpoint, credentials=credentials))


def test_the_command_line_client_logs_in_to_a_proxy_too(far, through, tmp_path):
    proxy = through("http://me:p%40ss@{}", login="me:p@ss")
    config = kubeconfig_for({"far": replace(far, server=f"{far.server}/fleet")})
    config["clusters"][0]["cluster"]["tls-server-name"] = far.tls_server_name
    (tmp_path / "config").write_bytes(orjson.dumps(config))
    with pytest.raises(ClientError, match="answered HTTP 404"):
        Server(str(tmp_path / "config"), None).post("/plan", {}, {}, 5)
    assert len(proxy.connections) == 1
