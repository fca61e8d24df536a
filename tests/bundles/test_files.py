"""Raw manifests, as people's tools print them."""

import json

import pytest

from controlplane.documents.writing import to_yaml
from tests.support.objects import CONFIG_MAP, DEFINITION, config_map, definition
from tests.support.pages import form_values

pytestmark = pytest.mark.least_rbac("Bundle", "ClusterBundle")

MANIFESTS = """\
# Source: chart/templates/empty.yaml
---
apiVersion: v1
kind: ConfigMap
metadata: &metadata
  name: one
data:
  script: |
    echo é
---
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: two}}
---
"""


@pytest.fixture
def put(harness, api):
    root = "/clusters/sandbox/apis/controlplane.internal/v1"

    def send(body, place=f"namespaces/{harness.namespace}/bundles"):
        return api("PUT", f"{root}/{place}/app/objects", body, "application/yaml")

    return send


def test_files_as_people_save_them_are_one_and_the_same_bundle(harness, put):
    created = put(MANIFESTS)
    assert created.status_code == 201
    harness.act("patch", created.json(), {"spec": {"ignoreFields": [{"paths": ["data.x"]}]}})
    harness.until_ready(created.json())
    assert harness.cluster.get(CONFIG_MAP, "one")["data"] == {"script": "echo é\n"}
    as_json = json.dumps({"kind": "List", "items": created.json()["spec"]["objects"]})
    for body in (MANIFESTS.encode("utf-8-sig"), MANIFESTS.replace("\n", "\r\n").encode("utf-16"), as_json):
        again = put(body).json()
        assert (again["metadata"]["generation"], len(again["spec"]["ignoreFields"])) == (2, 1)


def test_comments_alone_neither_make_nor_empty_a_bundle(put):
    assert "holds no objects" in put("# helm failed\n").json()["message"]
    put(MANIFESTS)
    answer = put("# helm failed\n---\n")
    assert answer.status_code == 422
    assert "spec.allowEmpty" in answer.json()["message"]


def test_a_fault_is_placed_by_document_and_line(put):
    answer = put(MANIFESTS + "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: three}\ndata: {port: 80}\n")
    [cause] = answer.json()["details"]["causes"]
    assert cause["field"] == "spec.objects[2].data.port"
    assert cause["message"].endswith("(in ConfigMap three) (document 3, line 16)")


def test_a_large_config_map_works_and_one_over_the_limit_is_refused_briefly(harness, put):
    harness.until_ready(put(to_yaml(config_map("a", text="x" * 600 * 1024))).json())
    assert len(harness.cluster.get(CONFIG_MAP, "a")["data"]["text"]) == 600 * 1024
    answer = put(to_yaml(config_map("a", text="x" * 1100 * 1024)))
    assert (answer.status_code, len(answer.content) < 1000) == (422, True)
    assert "at most 1 MiB" in answer.text


def test_awkward_scalars_reach_the_cluster_and_survive_the_admin(harness, put, browser):
    group = f"{harness.namespace}.example"
    values = "[=, on, no, 0755, 1e3, 12:30, 2024-01-01, 🙂]"
    schema = {"type": "object", "properties": {"op": {"x-kubernetes-preserve-unknown-fields": True, "enum": "VALUES"}}}
    app = put(to_yaml(definition(group, schema=schema)).replace("VALUES", values), "clusterbundles").json()
    harness.until_ready(app)
    live = harness.cluster.get(DEFINITION, f"gadgets.{group}")["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    assert live["properties"]["op"]["enum"] == ["=", True, False, 493, 1000, "12:30", "2024-01-01", "🙂"]

    for mode in ("fields", "yaml"):
        url = f"/admin/resources/{app['metadata']['uid']}/edit/?mode={mode}"
        shown = form_values(browser.get(url).text)
        assert browser.post(url, shown | {"save": "1"}).status_code == 302
    assert harness.get(app)["metadata"]["generation"] == 1


def test_editing_one_object_of_ten_megabytes_writes_one(harness, put, proxy):
    fields = {f"field{n}": {"type": "string", "description": "words " * 160} for n in range(500)}
    schema = {"type": "object", "properties": fields}
    definitions = [definition(f"{harness.namespace}.example", f"Large{n}", schema) for n in range(4)]
    for manifest in definitions:
        manifest["metadata"]["annotations"] = {"controlplane.internal/prune": "true"}
    maps = [config_map(f"map-{n}", {"namespace": harness.namespace}, text=f"{n} " + "x" * 17_000) for n in range(496)]

    def save():
        body = "\n---\n".join(map(json.dumps, definitions + maps))
        assert len(body) > 10 * 10**6
        return harness.until_ready(put(f"---\n{body}", "clusterbundles").json())

    assert save()["status"]["healthy"] == 500
    proxy.requests.clear()
    maps[7]["data"]["text"] = "changed"
    app = save()
    assert [request.path.partition("?")[0].rpartition("/")[2] for request in proxy.writes] == ["map-7"]
    harness.act("delete", app)
    harness.until(lambda: harness.get(app) is None)
