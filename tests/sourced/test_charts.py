"""Bundles that follow a chart, with its values, its lookups and its secrets."""

import base64
import json

import pytest

from controlplane.db import query
from tests.sourced.conftest import register
from tests.sourced.support import chart, data_of, from_git, next_poll, objects_of, path_of, revisions_of, shown, sourced
from tests.support.answers import status
from tests.support.objects import ADOPT, SECRET, bundle, config_map, secret
from tests.support.repositories import ChartServer, Registry

SETTINGS = """
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data:
  version: {{ .Chart.Version | quote }}
  upgrade: {{ .Release.IsUpgrade | quote }}
  url: postgres://shop:{{ .Values.password | default "none" }}@db
"""
DRAWN = """
apiVersion: v1
kind: Secret
metadata: {name: drawn}
stringData: {password: {{ randAlphaNum 24 }} }
"""
LOOKED_UP = """
{{- $old := lookup "v1" "Secret" .Release.Namespace "kept" }}
{{- $password := $old | dig "data" "password" (randAlphaNum 24 | b64enc) }}
apiVersion: v1
kind: Secret
metadata: {name: kept}
data: {password: {{ $password }} }
---
apiVersion: v1
kind: ConfigMap
metadata: {name: quoting}
data: {dsn: "shop:{{ $password | b64dec }}@db"}
"""


@pytest.fixture
def charts(harness):
    with ChartServer() as server:
        register(server.origin, "charts")
        yield server


def publish(server, templates, version="1.0.0", values=""):
    server.publish("shop", version, chart(templates, version, values))


def from_chart(server, version="1.x", metadata=None, **source):
    return sourced({"chart": {"repository": server.url, "name": "shop", "version": version}, **source}, "app", metadata)


def password_in(harness, name):
    return base64.b64decode(harness.cluster.get(SECRET, name)["data"]["password"]).decode()


def everything_shown(api, app):
    """Every answer about the resource, and every table."""
    parts = ("", "/objects", "/revisions", "/runs", "/events", "/plan")
    tables = query("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    rows = [row for (table,) in tables for row in query(f"SELECT whole::text FROM {table} AS whole")]
    return json.dumps([rows, [api("GET", path_of(app) + part).json() for part in parts]])


def test_a_range_follows_new_versions_and_tells_install_from_upgrade(harness, charts):
    publish(charts, {"settings.yaml": SETTINGS})
    app = harness.until_ready(harness.apply(from_chart(charts)))
    assert data_of(harness, "settings")["upgrade"] == "false"
    for version in ("1.1.0", "2.0.0"):
        publish(charts, {"settings.yaml": SETTINGS}, version)
    next_poll(harness)
    assert (data_of(harness, "settings")["version"], data_of(harness, "settings")["upgrade"]) == ("1.1.0", "true")
    assert shown(harness, app)["revision"] == "1.1.0"


def test_a_random_value_is_drawn_again_only_for_a_real_change(harness, git):
    git.commit(chart({"drawn.yaml": DRAWN}, folder="deploy"))
    app = harness.until_ready(harness.apply(from_git(git)))
    first = password_in(harness, "drawn")
    git.commit({"README.md": "elsewhere"})
    git.tag("v1")
    harness.act("reconcile", app)
    harness.apply(from_git(git, ref="v1", interval="5m"))
    harness.cluster.delete(SECRET, "drawn")
    next_poll(harness)
    assert password_in(harness, "drawn") == first

    harness.until_ready(harness.apply(from_git(git, helm={"values": {"other": 1}})))
    assert password_in(harness, "drawn") != first
    harness.act("rollback", app, 1)
    harness.until_ready(app)
    next_poll(harness)
    assert password_in(harness, "drawn") == first


def test_a_looked_up_password_outlives_adoption_an_upgrade_and_a_failing_cluster(harness, charts, api, proxy):
    password = "from-the-old-release"
    harness.cluster.create(secret("kept", password=password))
    harness.cluster.create(secret("sh.helm.release.v1.app.v1", {"labels": {"owner": "helm", "name": "app"}}))
    publish(charts, {"kept.yaml": LOOKED_UP, "settings.yaml": SETTINGS})
    app = harness.until_ready(harness.apply(from_chart(charts, metadata=ADOPT)))
    assert data_of(harness, "settings")["upgrade"] == "true"

    publish(charts, {"kept.yaml": LOOKED_UP, "settings.yaml": SETTINGS}, "1.1.0")
    proxy.intercept = lambda request: status(500, "etcd is away") if "/secrets/kept" in request.path else None
    next_poll(harness)
    assert harness.condition(app, "SourceReady")["reason"] == "ClusterFailed"
    proxy.intercept = lambda request: None
    next_poll(harness)
    assert shown(harness, app)["revision"] == "1.1.0"
    assert (password_in(harness, "kept"), data_of(harness, "quoting")) == (password, {"dsn": f"shop:{password}@db"})
    assert password not in everything_shown(api, app)


def test_a_lookup_has_only_the_bundles_rights(harness, git):
    git.commit(chart({"spy.yaml": '{{ lookup "v1" "Secret" "kube-system" "any" }}'}, folder="deploy"))
    app = harness.apply(from_git(git))
    harness.until(lambda: harness.condition(app, "Stalled")["status"] == "True")
    assert f"controlplane:namespace:{harness.namespace}" in harness.condition(app)["message"]


@pytest.mark.parametrize("way", ["sealed", "one key", "a file"])
def test_a_secret_value_reaches_the_cluster_and_nothing_else(harness, git, api, way):
    password = "hunter2"
    git.commit(chart({"settings.yaml": SETTINGS}, folder="deploy"))
    harness.cluster.create(secret("values", key=password, **{"values.yaml": f"password: {password}"}))
    reference = {"kind": "Secret", "name": "values"}
    helm = {
        "sealed": {"secretValues": {"password": password}},
        "one key": {"valuesFrom": [reference | {"key": "key", "targetPath": "password"}]},
        "a file": {"valuesFrom": [reference]},
    }[way]
    assert password not in json.dumps(harness.plan(from_git(git, helm=helm)))
    app = harness.until_ready(harness.apply(from_git(git, helm=helm)))
    harness.act("patch", app, {"spec": {"maxPrune": 3}})
    harness.until_ready(app)
    assert data_of(harness, "settings")["url"] == f"postgres://shop:{password}@db"
    assert objects_of(app)[0]["data"]["version"] == "1.0.0"
    assert password not in everything_shown(api, app)


def test_a_secrets_reference_in_a_config_map_stays_text(harness):
    app = harness.apply(bundle(secret("s", password="not-for-config-maps")))
    reference = app["spec"]["objects"][0]["stringData"]["password"]
    harness.until_ready(harness.apply(bundle(*app["spec"]["objects"], config_map("c", password=reference))))
    assert data_of(harness, "c") == {"password": reference}


def test_values_in_a_config_map_are_followed_and_a_missing_one_is_named(harness, git):
    git.commit(chart({"settings.yaml": SETTINGS}, folder="deploy"))
    app = harness.apply(from_git(git, helm={"valuesFrom": [{"kind": "ConfigMap", "name": "values"}]}))
    harness.until(lambda: "/values does not exist" in harness.condition(app)["message"])
    harness.cluster.create(config_map("values", **{"values.yaml": "password: one"}))
    next_poll(harness)
    assert data_of(harness, "settings")["url"] == "postgres://shop:one@db"
    revisions = revisions_of(app)
    next_poll(harness)
    assert revisions_of(app) == revisions


def test_the_first_render_of_a_chart_waits_for_what_the_bundle_depends_on(harness, git):
    git.commit(chart({"settings.yaml": SETTINGS}, folder="deploy"))
    document = from_git(git)
    document["spec"]["dependsOn"] = [{"name": "base"}]
    app = harness.apply(document)
    harness.settle()
    assert (harness.condition(app, "SourceReady")["reason"], objects_of(app)) == ("DependencyNotReady", [])
    harness.apply(bundle(config_map("base"), name="base"))
    harness.settle()
    assert data_of(harness, "settings")


def test_new_content_under_an_oci_tag_is_rendered(harness):
    with Registry() as registry:
        register(registry.url, "registry")
        publish(registry, {"settings.yaml": SETTINGS}, values="password: one")
        app = harness.until_ready(harness.apply(from_chart(registry, "1.0.0")))
        publish(registry, {"settings.yaml": SETTINGS}, values="password: two")
        next_poll(harness)
    assert data_of(harness, "settings")["url"] == "postgres://shop:two@db"
    assert shown(harness, app)["digest"] != app["status"]["source"]["digest"]
