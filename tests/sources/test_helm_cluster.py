"""What a chart sees of the cluster."""

import json
import time

import pytest
import urllib3

from controlplane.clusters.client import ClusterClient
from controlplane.clusters.references import ObjectType
from controlplane.documents.writing import to_yaml
from controlplane.sources.errors import Reason, SourceError
from controlplane.sources.helm import lookups
from controlplane.sources.helm.lookups import ClusterView
from controlplane.sources.helm.relay import relaying
from controlplane.sources.helm.template import template
from reconcilers.testing import eventually
from tests.support import helm
from tests.support.helm import chart, data_of, shows, under
from tests.support.objects import config_map, definition, encoded, secret

git, render = helm.git, helm.render

OLD = '(lookup "v1" "Secret" .Release.Namespace "db")'
PASSWORD = chart({"templates/shown.yaml": shows(password=f'{OLD} | dig "data" "password" (randAlpha 16 | b64enc)')})


def has(api):
    return f'.Capabilities.APIVersions.Has "{api}"'


def test_version_and_apis_are_real_and_take_three_requests(render, proxy):
    shown = shows(version=".Capabilities.KubeVersion.Version", job=has("batch/v1/Job"), old=has("batch/v1beta1"))
    version = render.cluster.client.transport.request("GET", "/version")["gitVersion"]
    found = data_of(render(chart({"templates/shown.yaml": shown})))
    assert found["shown"] == {"version": version, "job": "true", "old": "false"}
    assert sorted(request.path for request in proxy.requests) == ["/api", "/apis", "/version"]


def test_a_password_is_drawn_only_while_its_secret_is_absent(render):
    drawn = render(PASSWORD)
    assert (len(data_of(drawn)["shown"]["password"]), drawn.secrets) == (24, set())
    render.cluster.create(secret("db", password="first-password"))
    kept = render(PASSWORD)
    assert (data_of(kept)["shown"], kept.secrets) == ({"password": encoded("first-password")}, {"first-password"})


def test_a_short_default_that_comes_back_from_a_secret_is_no_secret(render):
    render.cluster.create(secret("db", user="admin", pin="4711", password="default-password"))
    defaults = {"values.yaml": "auth: {user: admin, password: default-password}\n# pin: 4711\n"}
    shown = {"templates/shown.yaml": shows(keys=f"{OLD}.data | len")}
    assert render(chart(shown | defaults)).secrets == {"4711", "default-password"}


def test_lists_and_cluster_wide_objects_can_be_looked_up_and_each_is_asked_for_once(render, proxy):
    render.cluster.create(secret("db", password="listed-password"))
    render.cluster.create(config_map("plain", color="not a secret"))
    shown = shows(
        secrets='(lookup "v1" "Secret" .Release.Namespace "").items | len',
        again='(lookup "v1" "Secret" .Release.Namespace "").items | len',
        color='(lookup "v1" "ConfigMap" .Release.Namespace "plain").data.color',
        phase='(lookup "v1" "Namespace" "" .Release.Namespace).status.phase',
        role='(lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" "system:discovery").kind',
        odd='lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" "a b,(é)?" | len',
    )
    rendered = render(chart({"templates/shown.yaml": shown}))
    assert list(data_of(rendered)["shown"].values()) == ["1", "1", "not a secret", "Active", "ClusterRole", "0"]
    assert rendered.secrets == {"listed-password"}
    paths = [request.path for request in proxy.requests]
    assert len(paths) == len(set(paths))
    assert sum("/clusterroles/" in path for path in paths) == 2


def status(code, reason, message):
    return code, {}, json.dumps({"kind": "Status", "reason": reason, "message": message}).encode()


@pytest.mark.parametrize(
    "answer",
    [
        status(500, "InternalError", "etcd is away"),
        status(404, "NotFound", "the server could not find the requested resource"),
        (404, {}, b"<html>No such backend</html>"),
        (200, {}, b"<html>Sign in</html>"),
        (429, {"Retry-After": "30"}, b"Too many requests"),
    ],
)
def test_a_failed_lookup_never_looks_like_an_absent_object(render, proxy, answer):
    proxy.intercept = lambda request: answer if request.path.endswith("/secrets/db") else None
    assert render.failure(PASSWORD).startswith("ClusterFailed: shop/templates/shown.yaml:6: lookup of secrets failed: ")


def test_nor_does_a_kind_that_a_gateway_left_out(render, proxy):
    proxy.intercept = lambda request: (200, {}, b'{"ok": true}') if request.path == "/api/v1" else None
    assert render.failure(PASSWORD).endswith("the answer to /api/v1 is not that of a Kubernetes API server.")


def test_a_namespace_or_kind_that_does_not_exist_holds_nothing(render):
    shown = shows(a='lookup "v1" "Secret" "absent" "db" | len', b='lookup "v1" "Nothing" "default" "db" | len')
    files = chart({"templates/shown.yaml": shown})
    assert data_of(render(files)) == render.as_helm_installs(files, ".") == {"shown": {"a": "0", "b": "0"}}


def test_a_slow_cluster_is_not_taken_for_an_endless_chart(render, proxy, monkeypatch):
    monkeypatch.setattr("controlplane.sources.helm.template.SECONDS", 4)
    proxy.intercept = lambda request: time.sleep(0.5)
    files = chart({"templates/a.yaml": '{{ range 99 }}{{ $_ := lookup "v1" "Secret" "a" (print .) }}{{ end }}'})
    assert render.failure(files).startswith("ClusterFailed: the cluster answers too slowly")


def test_a_cluster_that_is_away_fails_the_render(render, proxy):
    request = render.request(chart())
    proxy.closed.set()
    with pytest.raises(SourceError, match=r"^cannot read the cluster's version and APIs: cannot reach") as raised:
        template(request)
    assert raised.value.reason == Reason.CLUSTER_FAILED


def test_a_lookup_has_the_rights_of_the_bundle(render):
    render.cluster.create(secret("db", password="first-password"))
    message = render.failure(PASSWORD, user="tenant")
    assert message.startswith("ClusterFailed: shop/templates/shown.yaml:6: lookup needs the right to get secrets: ")
    assert (
        f'User "tenant" cannot get resource "secrets" in API group "" in the namespace "{render.namespace}"' in message
    )


def test_a_secret_that_was_looked_up_is_masked_in_an_error(render):
    render.cluster.create(secret("db", password="first-password"))
    fails = f'{{{{ fail (print "got " {OLD}.data.password " or " ({OLD}.data.password | b64dec)) }}}}'
    assert render.failure(chart({"templates/a.yaml": fails})).endswith("a.yaml:1:3: got [redacted] or [redacted]")


def test_what_a_chart_looks_up_is_limited(render, monkeypatch):
    monkeypatch.setattr(lookups, "MAX_BYTES", 2**20)
    for name in "ab":
        render.cluster.create(config_map(name, text="x" * 600_000))
    files = chart({"templates/shown.yaml": shows(all='lookup "v1" "ConfigMap" .Release.Namespace "" | len')})
    assert render.failure(files).endswith("the chart looks up more than the limit of 1 MiB.")


def test_an_unavailable_api_matters_only_to_a_chart_that_looks_it_up(render):
    kind, group = ObjectType("apiregistration.k8s.io/v1", "APIService"), "away.example.com"
    spec = {"group": group, "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1}
    spec |= {"service": {"namespace": render.namespace, "name": "absent"}, "insecureSkipTLSVerify": True}
    metadata = {"name": f"v1.{group}"}
    render.cluster.create({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata, "spec": spec})
    try:
        eventually(lambda: render.cluster.get(kind, f"v1.{group}").get("status", {}).get("conditions"))
        assert list(data_of(render(PASSWORD))) == ["shown"]
        message = render.failure(chart({"templates/a.yaml": f'{{{{ lookup "{group}/v1" "Gadget" "" "a" }}}}'}))
    finally:
        render.cluster.delete(kind, f"v1.{group}")
    assert message.startswith(
        f"ClusterFailed: shop/templates/a.yaml:1: lookup failed: the cluster does not serve {group}"
    )


@pytest.mark.parametrize("aggregates", [True, False])
def test_definitions_that_come_with_the_chart_count_as_served(render, proxy, aggregates):
    if not aggregates:
        older = {path: render.cluster.client.transport.request("GET", path) for path in ("/api", "/apis")}
        proxy.intercept = lambda seen: (200, {}, json.dumps(older[seen.path]).encode()) if seen.path in older else None
    shown = shows(
        own=has("own.example.com/v1/Gadget"),
        disabled=has("off.example.com/v1"),
        job=has("batch/v1/Job"),
        one='lookup "own.example.com/v1" "Gadget" "default" "a" | len',
        all='(lookup "own.example.com/v1" "Gadget" "" "").items | len',
    )
    files = {"crds/a.yaml": to_yaml(definition("own.example.com")), "templates/shown.yaml": shown}
    files |= under("charts/extra", chart({"crds/a.yaml": to_yaml(definition("off.example.com"))}, "extra"))
    files = chart(files, dependencies=[{"name": "extra", "version": "1.0.0", "condition": "extra.enabled"}])
    found = data_of(render(files, helm={"values": {"extra": {"enabled": False}}}))
    assert found["shown"] == {"own": "true", "disabled": "false", "job": "true", "one": "0", "all": "0"}
    message = render.failure(files, helm={"skipCrds": True})
    assert message.endswith("the cluster does not serve own.example.com/v1; is its CRD installed?")


def test_the_relay_serves_only_reads_of_objects_under_its_prefix_and_only_for_the_render(proxy):
    with urllib3.PoolManager(retries=False) as pool:
        with relaying(ClusterView(ClusterClient(proxy.endpoint), set()).get) as relay:
            assert "token" not in json.dumps(relay.kubeconfig)
            assert (
                pool.request("GET", f"{relay.url}/api/v1/namespaces/default?watch=true").json()["kind"] == "Namespace"
            )
            assert pool.request("GET", f"http://127.0.0.1:{relay.server_port}/version").status == 404
            assert pool.request("DELETE", f"{relay.url}/api/v1/namespaces/absent").status == 501
            for path in ("/metrics", "/api/v1/namespaces/a/pods/b/log", "/api/v1/nodes/a%2Fproxy", "/api/v1/%2e%2e"):
                assert pool.request("GET", relay.url + path).status == 404
        with pytest.raises(urllib3.exceptions.NewConnectionError):
            urllib3.request("GET", f"{relay.url}/version", retries=False)
    assert [request.path for request in proxy.requests] == ["/api/v1/namespaces/default"]
