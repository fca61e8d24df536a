"""Charts in a real registry. A server in front of it adds what public ones do: tokens, pages and redirects."""

import json
from dataclasses import replace
from urllib.parse import parse_qs, urlsplit

import pytest
import urllib3

from controlplane.sources.access import Access
from controlplane.sources.fetching import registry_client
from controlplane.sources.fetching.fetcher import Fetcher
from tests.support.fetching import failure, own_cache  # noqa: F401
from tests.support.repositories import ChartServer, Registry, Reply, Server, packed

VERSIONS = ("1.0.0", "1.1.0+build.7", "2.0.0-rc.1")


@pytest.fixture(scope="module")
def registry():
    with Registry() as running:
        running.digests = {version: running.publish("shop", version, {"values.yaml": version}) for version in VERSIONS}
        running.publish("shop", "1.0.0", {}, tag="20240101")
        yield running


def chart(registry, version, name="shop"):
    return Fetcher(registry.access_for).chart(registry.url, name, version)


class Front(Server):
    def __init__(self, registry, tokens, blobs):
        super().__init__(tls=True)
        self.registry, self.tokens, self.blobs, self.token = registry, tokens, blobs, "first"
        self.url = f"oci://127.0.0.1:{self.port}/charts"
        self.own = replace(self.access, username=tokens.username, password=tokens.password)
        tokens.answer = lambda request: Reply(200, json.dumps({"access_token": self.token}).encode())

    def access_for(self, url):
        if url.startswith(self.url):
            return self.own
        if url.startswith(f"{self.tokens.origin}/"):
            return replace(self.tokens.access, password="of another repository")
        return self.blobs.access_for(url)

    def answer(self, request):
        if request.headers.get("authorization") != f"Bearer {self.token}":
            return Reply(
                401, headers={"WWW-Authenticate": f'Bearer realm="{self.tokens.origin}/token",service="front"'}
            )
        path, _, page = request.path.partition("?page=")
        accept = {"Accept": request.headers.get("accept", "*/*")}
        real = urllib3.request(request.method, self.registry.origin + path, headers=accept)
        if "/blobs/" in path:
            self.blobs.files[path] = real.data
            return Reply(307, headers={"Location": f"{self.blobs.origin}{path}?signature=hush"})
        if path.endswith("/tags/list"):
            tags, page = sorted(real.json()["tags"]), int(page or 0)
            link = {"Link": f'<{path}?page={page + 1}>; rel="next"'} if page + 1 < len(tags) else {}
            return Reply(200, json.dumps({"tags": [tags[page]]}).encode(), link)
        return Reply(real.status, real.data, dict(real.headers))


@pytest.fixture
def front(registry):
    with (
        Server(tls=True, password="open-sesame") as tokens,
        ChartServer(tls=True) as blobs,
        Front(registry, tokens, blobs) as running,
    ):
        yield running


def test_versions_ranges_and_digests(registry, tmp_path):
    digest = registry.digests["1.1.0+build.7"]
    for version in ("*", "1.1", "1.1.0", "1.1.0+build.7", digest, f"1.1.0@{digest}"):
        found = chart(registry, version)
        assert (found.name, found.version, found.digest) == ("shop", "1.1.0+build.7", digest)
    assert (found.unpack(tmp_path) / "values.yaml").read_text() == "1.1.0+build.7"
    assert chart(registry, "^2.0.0-0").version == "2.0.0-rc.1"


def test_new_content_under_a_tag_has_a_new_digest_and_a_pin_keeps_the_old(registry):
    old = registry.publish("moving", "1.0.0", {"a": "old"})
    assert chart(registry, "1.0.0", "moving").archive() == packed("moving", "1.0.0", {"a": "old"})
    new = registry.publish("moving", "1.0.0", {"a": "new"})
    found = chart(registry, "1.0.0", "moving")
    assert (found.digest, found.archive()) == (new, packed("moving", "1.0.0", {"a": "new"}))
    assert chart(registry, f"1.0.0@{old}", "moving").archive() == packed("moving", "1.0.0", {"a": "old"})


def test_each_mistake_gets_its_own_message(registry):
    assert failure(chart, registry, "3.0.0").endswith("has no version 3.0.0. Its newest is 1.1.0+build.7.")
    assert failure(chart, registry, "*", "shp") == f"NotFound: There is no chart {registry.url}/shp."
    assert "has no tag latest" in failure(chart, registry, "latest")
    assert "is not a digest" in failure(chart, registry, "sha256:abc")
    assert "has no sha256:aaa" in failure(chart, registry, f"sha256:{'a' * 64}")
    assert "is of version 1.0.0, not 1.1.0" in failure(chart, registry, f"1.1.0@{registry.digests['1.0.0']}")
    registry.publish("image", "1.0.0", {}, layer_type="application/vnd.oci.image.layer.v1.tar+gzip")
    assert "not a Helm chart" in failure(chart(registry, "1.0.0", "image").archive)
    assert "not at a public address" in failure(Fetcher(lambda url: Access()).chart, registry.url, "shop", "*")


def test_a_private_registry_over_tls():
    with Registry(tls=True, private=True) as registry:
        registry.publish("shop", "1.0.0", {})
        assert chart(registry, "*").archive() == packed("shop", "1.0.0", {})
        assert "lets us in" in Fetcher(registry.access_for).check(registry.url)
        wrong = Fetcher(lambda url: replace(registry.access, password="wrong"))
        assert "refused the credentials of the repository loopback" in failure(wrong.chart, registry.url, "shop", "*")
        assert "AuthenticationFailed" in failure(wrong.check, registry.url)


def test_plain_http_beyond_loopback_needs_a_superusers_word(registry, monkeypatch):
    with_authority = replace(registry.access, certificate_authority=(tls := Server(tls=True)).certificate_authority)
    tls.close()
    assert "does not speak HTTPS" in failure(Fetcher(lambda url: with_authority).chart, registry.url, "shop", "*")
    route_to = registry_client.route_to
    # Only the judgement sees this address. Connections still go to loopback.
    monkeypatch.setattr(registry_client, "route_to", lambda *given: replace(route_to(*given), addresses=("10.0.0.1",)))
    assert f"registers {registry.origin} under /repositories" in failure(chart, registry, "*")
    fetcher = Fetcher(lambda url: Access("plain") if url.startswith(registry.origin) else registry.access_for(url))
    assert fetcher.chart(registry.url, "shop", "1.0.0").digest == registry.digests["1.0.0"]


def test_tokens_pages_and_redirected_blobs(front):
    assert chart(front, "1.x").archive() == packed("shop", VERSIONS[1], {"values.yaml": VERSIONS[1]})
    [asked] = front.tokens.requests
    assert parse_qs(urlsplit(asked.path).query) == {"service": ["front"], "scope": ["repository:charts/shop:pull"]}
    assert ["authorization" in request.headers for request in front.blobs.requests] == [False]
    front.requests.clear()
    chart(front, "1.0.0")
    assert [request.method for request in front.requests] == ["HEAD"]
    front.token = "second"
    assert chart(front, "1.0.0").digest == front.registry.digests["1.0.0"]
    front.token = "third"
    front.intercept = lambda request: Reply(403) if request.headers.get("authorization") == "Bearer second" else None
    assert chart(front, "1.0.0").digest == front.registry.digests["1.0.0"]


def test_a_blob_is_checked_against_its_digest(front):
    front.blobs.intercept = lambda request: Reply(200, b"something else")
    assert "does not match the digest" in failure(chart(front, "1.0.0").archive)


def test_a_token_service_is_under_the_rule_too(front):
    fetcher = Fetcher(lambda url: front.own if url.startswith("oci://") else Access())
    assert f"{front.tokens.origin}/token is not at a public" in failure(fetcher.chart, front.url, "shop", "*")
    front.tokens.origin = front.tokens.origin.replace("https", "http")
    assert "token service that is not HTTPS" in failure(chart, front, "*")
    assert not front.tokens.requests


def test_an_index_may_point_into_a_registry(registry):
    with ChartServer() as server:
        server.publish("shop", "1.0.0", {}, urls=[f"{registry.url}/shop:1.0.0"])
        found = Fetcher(lambda url: registry.access).chart(server.url, "shop", "*")
    assert found.archive() == packed("shop", "1.0.0", {"values.yaml": "1.0.0"})
