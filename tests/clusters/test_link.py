"""The event loop's connections, to the real API server over HTTP/2 and through a proxy over HTTP/1.1."""

import asyncio
from contextlib import closing
from dataclasses import replace

import orjson
import pytest
import uvloop

from controlplane.clusters import link
from controlplane.clusters.client import ClusterClient
from controlplane.clusters.endpoint import Credentials
from controlplane.clusters.errors import ApiError, ClusterError, Unreachable
from controlplane.clusters.wire import http2
from controlplane.clusters.wire.connections import MOST_UNREAD_BYTES
from tests.support.objects import CONFIG_MAP, config_map
from tests.support.relays import Relay

ALL = "/api/v1/configmaps"


def using(endpoint, use, quiet_seconds=15):
    async def run():
        with closing(link.Link(endpoint, "", quiet_seconds)) as one:
            return await asyncio.wait_for(use(one), 20)

    return uvloop.run(run())


async def from_now(one, path, selector=""):
    query = {"labelSelector": selector}
    return query | {"resourceVersion": orjson.loads(await one.fetch(path, query))["metadata"]["resourceVersion"]}


def version(one):
    return one.fetch("/version", {})


@pytest.fixture
def relay(servers):
    with Relay(servers.sandbox.endpoint) as running:
        yield running


@pytest.fixture(params=["HTTP/2", "HTTP/1.1"])
def endpoint(request):
    return request.getfixturevalue("relay" if request.param == "HTTP/2" else "proxy").endpoint


def test_watches_share_a_connection_until_it_is_full(relay, monkeypatch):
    monkeypatch.setattr(http2, "MOST_STREAMS", 8)

    async def use(one):
        path, nothing = (await one.route(CONFIG_MAP)).path(), await from_now(one, ALL, "no=such")
        for count, connections in ((8, 1), (1, 2)):
            await asyncio.gather(*(one.watch(path, nothing) for _ in range(count)))
            assert len(relay.connections) == connections

    using(relay.endpoint, use)


def test_pings_keep_a_quiet_watch_and_end_a_dead_one(relay, monkeypatch):
    monkeypatch.setattr(link, "GRACE_SECONDS", 0.7)

    async def read_all(watch):
        while await watch.read() is not None:
            pass

    async def use(one):
        reading = asyncio.create_task(read_all(await one.watch(ALL, await from_now(one, ALL, "no=such"))))
        await asyncio.sleep(2)
        assert not reading.done()
        relay.silence()
        with pytest.raises(Unreachable, match="pings"):
            await reading
        assert await version(one)

    using(relay.endpoint, use, quiet_seconds=1)


def test_an_answer_that_nobody_reads_holds_up_no_other_and_arrives_whole(harness, endpoint):
    path = f"/api/v1/namespaces/{harness.namespace}/configmaps"

    async def use(one):
        unread, names = await one.watch(path, await from_now(one, path)), []
        for name in "abc":
            harness.cluster.create(config_map(name, text="x" * MOST_UNREAD_BYTES))
        assert len(orjson.loads(await one.fetch(path, {}))["items"]) == 3
        while len(names) < 3:
            names += [event["object"]["metadata"]["name"] for event in await unread.read()]
        assert sorted(names) == ["a", "b", "c"]

    using(endpoint, use)


@pytest.mark.parametrize(
    "change",
    [
        {"credentials": Credentials("wrong")},
        {"credentials": Credentials()},
        {"credentials": Credentials(plugin={"apiVersion": "v1", "command": ["false"], "env": {}})},
        {"tls_server_name": "another.example"},
    ],
)
def test_it_fails_in_the_words_of_the_other_transport(relay, change):
    endpoint, path = replace(relay.endpoint, **change), "/api/v1/namespaces/default"
    with pytest.raises(ClusterError) as expected:
        ClusterClient(endpoint).transport.request("GET", path)
    with pytest.raises(Unreachable) as found:
        using(endpoint, lambda one: one.fetch(path, {}))
    assert (found.value.reason, str(found.value)) == (expected.value.reason, str(expected.value))


def test_a_plugin_that_is_slow_stalls_nothing_else(relay):
    printed = orjson.dumps({"status": {"token": relay.endpoint.credentials.token}}).decode()
    plugin = {"apiVersion": "v1", "command": ["sh", "-c", 'sleep 1; echo "$0"', printed], "env": {}}

    async def use(one):
        slow = asyncio.create_task(one.fetch("/api/v1/namespaces/default", {}))
        with closing(link.Link(relay.endpoint, "", 15)) as other:
            assert await version(other)
        assert not slow.done()
        assert await slow

    using(replace(relay.endpoint, credentials=Credentials(plugin=plugin)), use)


def test_a_connection_that_lasts_forgets_its_old_requests(relay):
    async def use(one):
        for _ in range(12):
            await asyncio.gather(*(version(one) for _ in range(50)))
        [connection] = one._connections
        return len(connection._parser.streams) + len(connection._parser._closed_streams)

    assert using(relay.endpoint, use) <= 3 * http2.MOST_STREAMS


def test_the_environments_proxy_and_the_server_name_are_used(servers, monkeypatch):
    with Relay(servers.sandbox.endpoint, is_proxy=True) as proxy:
        monkeypatch.setenv("https_proxy", f"http://{proxy.address}")
        monkeypatch.setenv("no_proxy", "other.invalid")
        far = replace(proxy.endpoint, server="https://cluster.invalid", tls_server_name="localhost")
        assert orjson.loads(using(far, version)) == ClusterClient(far).transport.request("GET", "/version")
        assert [line.split()[:2] for line in proxy.connections] == [["CONNECT", "cluster.invalid:443"]] * 2


def test_a_429_holds_later_requests_back(proxy):
    proxy.intercept = lambda request: (429, {"Retry-After": "30"}, b"slow down")

    async def use(one):
        for _ in range(2):
            with pytest.raises(ApiError, match="slow down") as held:
                await one.watch(ALL, {})
            assert held.value.retry_after > 20

    using(proxy.endpoint, use)
    assert len(proxy.requests) == 1


def test_all_who_wait_share_one_attempt_to_connect(relay):
    async def use(one):
        return await asyncio.gather(*(version(one) for _ in range(10)), return_exceptions=True)

    outcomes = using(replace(relay.endpoint, tls_server_name="another.example"), use)
    assert ({type(outcome) for outcome in outcomes}, len(relay.connections)) == ({Unreachable}, 1)
