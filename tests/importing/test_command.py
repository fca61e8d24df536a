"""The command: its inputs, its report and its exit code, and that what it prints can be saved."""

import io
import json
import subprocess
import sys
from pathlib import Path

import pytest
from django.core.management import CommandError, call_command

from controlplane.documents.reading import read_documents
from controlplane.documents.values import clone, field_path
from controlplane.documents.writing import to_yaml
from tests.importing.originals import CHART, FOLDER, GIT, Imported, application, flux_source, kustomization, release

PATCHES = {"patches": [{"patch": "a: b", "target": {"kind": "Service"}}]}
HELM = {"values": "a: 1", "parameters": [{"name": "b[0].c", "value": "1"}], "valueFiles": []}
ESTATE = [
    application(CHART | {"helm": HELM}, ignoreDifferences=[{"kind": "Service", "jsonPointers": ["/spec/type"]}]),
    application(name="two", sources=[CHART, FOLDER | {"kustomize": PATCHES | {"images": ["a:1"]}}]),
    application(FOLDER, namespace="apps"),
    kustomization(postBuild={"substitute": {"a": "b"}, "substituteFrom": [{"kind": "Secret", "name": "a"}]}),
    kustomization("tenant", serviceAccountName="tenant", dependsOn=[{"name": "shop"}]),
    release(postRenderers=[{"kustomize": PATCHES}], values={"a": None}),
    flux_source(ref={"branch": "main"}),
    flux_source("HelmRepository"),
]


def run(*arguments):
    stdout, stderr, failure = io.StringIO(), io.StringIO(), ""
    try:
        call_command("import", *map(str, arguments), stdout=stdout, stderr=stderr)
    except CommandError as error:
        failure = str(error)
    return [one.content["metadata"]["name"] for one in read_documents(stdout.getvalue())], stderr.getvalue(), failure


def saved(path, *objects):
    path.parent.mkdir(exist_ok=True)
    path.write_text("---\n".join(map(to_yaml, objects)))
    return path


def paths_in(value, path=()):
    yield path, value
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from paths_in(item, (*path, key))


def with_value(path, value):
    objects = holder = clone(ESTATE)
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = value
    return objects


def test_it_needs_no_settings_and_prints_no_secret():
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}, "stringData": {"password": "hunter2"}}
    items = [
        application(FOLDER | {"repoURL": "https://robot:hunter2@/x@git.example.com/shop.git"}),
        application(CHART | {"helm": {"values": "password: [hunter2"}}, name="broken"),
        application(FOLDER | {"repoURL": f"{GIT}?token=hunter2"}, name="token"),
        secret,
    ]
    finished = subprocess.run(
        [sys.executable, "-m", "controlplane", "import", "-f", "-"],
        input=json.dumps({"apiVersion": "v1", "kind": "List", "items": items}),
        cwd=Path(__file__).parents[2],
        env={},
        capture_output=True,
        text=True,
    )
    [bundle] = read_documents(finished.stdout)
    assert (finished.returncode, bundle.content["spec"]["source"]["git"]["url"]) == (1, GIT)
    assert "its credentials are left out" in finished.stderr
    assert "No bundle was made for 2" in finished.stderr
    assert "hunter2" not in finished.stdout + finished.stderr


def test_files_and_folders(tmp_path):
    first, second = saved(tmp_path / "a", application(CHART)), saved(tmp_path / "b", flux_source())
    saved(
        tmp_path / "git/ks.yml", kustomization(), {"apiVersion": "kustomize.config.k8s.io/v1", "kind": "Kustomization"}
    )
    saved(tmp_path / "git/.old/app.yaml", application(CHART, name="hidden"))
    (tmp_path / "git/template.yaml").write_text("{{ if .Values.a }}: [")
    for arguments in (["-f", first, second, tmp_path / "git"], ["-f", first, "-f", tmp_path / "git", "-f", second]):
        names, _, failure = run(*arguments)
        assert (names, failure) == (["shop", "shop.apps.kustomization"], "")


def test_a_bad_file_is_named_and_costs_no_other(tmp_path):
    (tmp_path / "bad.yaml").write_text("a: 1\nb: [")
    names, _, failure = run("-f", tmp_path / "bad.yaml", tmp_path / "absent", saved(tmp_path / "a", application(CHART)))
    assert names == ["shop"]
    assert "bad.yaml: document 1, line" in failure
    assert "absent: No such file" in failure


def test_nothing_to_import_is_an_error(tmp_path):
    _, report, failure = run("-f", saved(tmp_path / "a", flux_source()))
    assert "nothing in the input uses it" in report
    assert "holds no Application" in failure


def test_a_misspelt_kind_is_an_error_and_a_foreign_one_is_counted():
    assert Imported(application(CHART, kind="aplication")).is_refused_for("kind")
    imported = Imported(application(CHART, kind="Rollout"), application(CHART) | {"apiVersion": "app.k8s.io/v1beta1"})
    assert (imported.refused, imported.report.split(": ")[1]) == (0, "Application (1), Rollout (1)")


def test_the_namespace_of_objects_that_name_none(tmp_path):
    file = saved(tmp_path / "a", release(namespace=None), flux_source("HelmRepository", namespace=None))
    assert "give --namespace" in run("-f", file)[1]
    assert run("-f", file, "-n", "prod")[0] == ["shop.prod.helmrelease"]


def test_two_versions_of_one_object_give_no_bundle():
    assert Imported(application(CHART), application(CHART)).names == ["shop"]
    assert "is also at document 2" in Imported(application(CHART), application(FOLDER)).errors[0]
    assert Imported(application(CHART), application(FOLDER, namespace=None)).is_refused_for("metadata.namespace")


def test_names_depend_on_the_object_alone_and_never_collide():
    objects = [*ESTATE, application(CHART, name="shop.apps.helmrelease"), application(CHART, name="shop.apps")]
    names = Imported(*objects).names
    assert len(set(names)) == len(names) == 9
    assert Imported(release(), flux_source("HelmRepository")).names[0] in names


def test_an_unknown_field_is_named_at_every_depth():
    for path, value in paths_in(ESTATE):
        if isinstance(value, dict) and not {"values", "substitute"} & set(path):
            assert field_path([*path[1:], "future"]) in Imported(*with_value((*path, "future"), "x")).noted


@pytest.mark.parametrize("value", [None, 7, "$[", ["a"], [{}], {"a": []}])
def test_any_value_anywhere_gives_valid_bundles_or_an_error(value):
    for path, _ in paths_in(ESTATE):
        if len(path) > 1:
            imported = Imported(*with_value(path, value))
            assert imported.bundles
            assert bool(imported.refused) <= bool(imported.errors)


def test_the_output_is_saved_as_it_is(harness, api, tmp_path):
    stdout = io.StringIO()
    call_command("import", "-f", saved(tmp_path / "a", *ESTATE), stdout=stdout, stderr=io.StringIO())
    response = api("POST", "/clusters/sandbox/apply", stdout.getvalue(), "application/yaml")
    assert response.status_code == 200, response.content
    assert [item["result"] for item in response.json()["items"]] == ["created"] * 7
