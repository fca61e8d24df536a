"""Secret values in whatever shape a template gives them."""

import json

import pytest

from controlplane.documents.redaction import MASK
from tests.sourced.support import chart, data_of, from_git, manifests, next_poll, objects_of, revisions_of
from tests.sourced.test_charts import DRAWN, everything_shown
from tests.support.objects import ADOPT, CONFIG_MAP, DEPLOYMENT, config_map, secret

SHAPES = """
apiVersion: v1
kind: ConfigMap
metadata:
  name: shapes
  annotations: {dsn: "shop:{{ .Values.short }}@db"}
data:
  name: {{ .Values.named }}
  json: {{ toJson .Values.asJson | quote }}
  indented: {{ toYaml .Values.indented | quote }}
  doubled: {{ toYaml .Values.doubled | quote }}
  open: nothing secret
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 0
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      securityContext: {runAsUser: {{ .Values.number | int }}, supplementalGroups: [{{ .Values.listed | int }}]}
      containers: [{name: web, image: "web:1"}]
"""


def shapes(mark, digit):
    return {
        "short": f"{mark}ort",
        "named": f"{mark}-named",
        "asJson": {"password": f"{mark}-json&more"},
        "indented": {"key": f"BEGIN\n{mark}-indented\nEND\n"},
        "doubled": {"password": f"*{mark}-doubled's"},
        "number": int(f"{digit}71717171"),
        "listed": f"{digit}82828282",
    }


def test_a_secret_value_is_sealed_in_any_field_and_however_it_is_quoted(harness, git, api):
    git.commit(chart({"shapes.yaml": SHAPES}, folder="deploy"))
    app = harness.until_ready(harness.apply(from_git(git, helm={"secretValues": shapes("zqx", 1)})))
    plan = harness.plan(from_git(git, helm={"secretValues": shapes("zqy", 2)}))
    shown = everything_shown(api, app) + json.dumps(plan)
    parts = ("ort", "-named", "-json", "-indented", "-doubled")
    words = [mark + part for mark in ("zqx", "zqy") for part in parts]
    assert [word for word in (*words, "71717171", "82828282") if word in shown] == []
    assert {one["to"] for change in plan[0]["changes"] for one in change["diff"]} == {MASK}
    assert objects_of(app)[0]["data"]["open"] == "nothing secret"

    harness.act("patch", app, {"spec": {"maxPrune": 3}})
    harness.cluster.delete(DEPLOYMENT, "web")
    live = harness.until(lambda: harness.cluster.get(DEPLOYMENT, "web"))
    assert live["spec"]["template"]["spec"]["securityContext"] == {
        "runAsUser": 171717171,
        "supplementalGroups": [182828282],
    }
    assert json.loads(data_of(harness, "shapes")["json"]) == {"password": "zqx-json&more"}


def test_a_secret_list_reaches_the_chart_as_it_was_given(harness, git):
    template = "{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {all: {{ toJson .Values.all | quote }} }}"
    git.commit(chart({"c.yaml": template}, folder="deploy"))
    given = [{"annotations": {"token": "a-long-enough-token"}}]
    harness.until_ready(harness.apply(from_git(git, helm={"secretValues": {"all": given}})))
    assert json.loads(data_of(harness, "c")["all"]) == given


def test_a_render_leaves_the_source_alone_when_its_values_turn_up_in_a_secret(harness, git):
    host = "{apiVersion: v1, kind: Secret, metadata: {name: host}, stringData: {host: shop.example.com}}"
    git.commit(chart({"host.yaml": host, "drawn.yaml": DRAWN}, folder="deploy"))
    document = from_git(git, helm={"values": {"ingress": {"annotations": {"host": "shop.example.com"}}}})
    app = harness.apply(document)
    harness.settle()
    assert harness.condition(app)["status"] == "True"
    harness.apply(document)
    next_poll(harness)
    assert [one["operation"] for one in revisions_of(app)] == ["create", "render"]


@pytest.mark.parametrize("is_rendered", [True, False])
def test_a_commits_subject_that_quotes_a_secret_is_masked(harness, git, api, is_rendered):
    text = "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {password: correct-horse}}"
    git.commit({"deploy/s.yaml": text}, "Use correct-horse" if is_rendered else "Start")
    app = harness.until_ready(harness.apply(from_git(git)))
    if not is_rendered:
        git.commit({"README.md": "elsewhere"}, "Use correct-horse")
        next_poll(harness)
    assert harness.get(app)["status"]["source"]["subject"] == f"Use {MASK}"
    assert "correct-horse" not in everything_shown(api, app)


def test_a_secret_value_is_masked_in_what_the_cluster_holds_too(harness, git, api):
    harness.cluster.create(secret("variables", password="hunter2"))
    harness.cluster.create(config_map("settings", url="postgres://shop:hunter2@old"))
    git.commit({"deploy/settings.yaml": manifests(config_map("settings", url="postgres://shop:${password}@new"))})
    document = from_git(git, metadata=ADOPT, substituteFrom=[{"kind": "Secret", "name": "variables"}])
    [plan] = harness.plan(document)
    [difference] = plan["changes"][0]["diff"]
    assert (difference["from"].endswith("old"), "hunter2" in difference["from"]) == (True, False)
    app = harness.until_ready(harness.apply(document))
    harness.cluster.patch(CONFIG_MAP, "settings", {"data": {"url": "postgres://shop:hunter2@edited"}})
    harness.until(lambda: data_of(harness, "settings") == {"url": "postgres://shop:hunter2@new"})
    assert "hunter2" not in everything_shown(api, app)
