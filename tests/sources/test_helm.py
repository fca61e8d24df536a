"""What a chart gives, and how it fails."""

import json

import pytest

from controlplane.documents.writing import to_yaml
from controlplane.sources.fetching import limits
from controlplane.sources.helm import template
from controlplane.sources.rendering import growth
from tests.support import helm
from tests.support.helm import chart, data_of, shows, under
from tests.support.objects import config_map, definition
from tests.support.repositories import Link, Submodule

git, render = helm.git, helm.render


def hook(name, event):
    return to_yaml(config_map(name, {"annotations": {"helm.sh/hook": event}}))


def test_hooks_and_definitions_are_included_and_tests_are_not(render):
    files = {
        "crds/gadgets.json": json.dumps(definition("included.example.com"), indent="\t"),
        "crds/README.md": "Not a manifest: at all: no",
        "templates/b.yaml": f"{hook('migrate', 'test, pre-upgrade')}---\n# Nothing\n---\n{to_yaml(config_map('b'))}",
        "templates/list.yaml": to_yaml({"apiVersion": "v1", "kind": "List", "items": [config_map("item")]}),
        "templates/tests/probe.yaml": hook("probe", "test"),
        "templates/NOTES.txt": "Thank you",
    }
    rendered = render(under("deploy", chart(files)) | {"README.md": "Other"}, "/deploy/")
    assert [(one.place, one.content["metadata"]["name"]) for one in rendered.documents] == [
        ("shop/crds/gadgets.json", "gadgets.included.example.com"),
        ("shop/templates/b.yaml, document 1", "b"),
        ("shop/templates/b.yaml, document 2", "migrate"),
        ("shop/templates/list.yaml, item 1", "item"),
        ("shop/templates/shown.yaml", "shop"),
    ]
    assert (rendered.reads, rendered.secrets) == ({"deploy"}, set())
    assert list(data_of(render(chart(files), helm={"skipCrds": True}))) == ["b", "migrate", "item", "shop"]


def test_the_release_is_named_placed_and_known_to_be_an_upgrade(render):
    files = chart(
        {"templates/shown.yaml": shows(release='list .Release.Name .Release.Namespace .Release.IsUpgrade | join " "')}
    )
    assert data_of(render(files))["shown"] == {"release": f"app {render.namespace} false"}
    upgraded = render(files, helm={"releaseName": "old"}, is_upgrade=True)
    assert data_of(upgraded)["shown"] == {"release": f"old {render.namespace} true"}
    assert render.failure(files, name="a" * 54).endswith("at most 53 characters; set helm.releaseName.")


@pytest.mark.parametrize(
    ("manifest", "refusal"),
    [
        (config_map("taken"), "exists and cannot be imported"),
        ({"apiVersion": "unserved.example.com/v1", "kind": "Gadget", "metadata": {"name": "a"}}, "no matches for kind"),
    ],
)
def test_an_output_folder_makes_helm_skip_its_checks_of_the_objects(render, manifest, refusal):
    """A side effect that we rely on, and that helm does not promise."""
    render.cluster.create(config_map("taken"))
    files = chart({"templates/shown.yaml": to_yaml(manifest)})
    assert refusal in render.helm(files, "template", "app", ".", "--dry-run=server").stderr
    assert [one.content for one in render(files).documents] == [manifest]


def test_a_chart_may_give_nothing(render):
    assert render(chart({"templates/shown.yaml": "{{/* Off */}}"})).documents == []


def test_files_as_people_save_them_give_what_helm_gives(render):
    repeats = shows(a=".Values.a", b="1") + "  b: last"
    files = chart({"templates/repeats.yaml": repeats, "values.yaml": "a: 1\na: 2\nb: |\n  text"})
    files = {path: "\ufeff" + text.replace("\n", "\r\n") for path, text in files.items()}
    found = data_of(render(files))
    assert found["shown"] == {"a": "2", "b": "last"}
    assert found["shop"] == {"version": "1.0.0", "values": '{"a":2,"b":"text\\n"}'}


def test_helmignore_hides_what_it_hides_from_helm(render):
    rules = "# A comment\n*.bak\n/top.txt\nci/\nfiles/*.md\n[^a-x].txt\n"
    paths = ["a.bak", "top.txt", "ci/a", "z.txt", "a.txt"]
    paths += [f"files/{name}" for name in ("b.bak", "top.txt", "ci", "a.md", "deep/a.md")]
    listed = shows(files='.Files.Glob "**.{bak,txt,md}" | toJson', ci='.Files.Glob "**ci**" | toJson')
    ours = {".helmignore": rules, "templates/shown.yaml": listed, "templates/.shown.yaml.swp": "{{"}
    files = chart(dict.fromkeys(paths, "x") | ours)
    found = data_of(render(files))
    assert found == render.as_helm_installs(files, ".")
    assert list(json.loads(found["shown"]["files"])) == ["a.txt", "files/deep/a.md", "files/top.txt"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"templates/a.yaml": "\n{{ nope }}"}, 'shop/templates/a.yaml:2: function "nope" not defined'),
        ({"templates/a.yaml": '\n\n{{ required "set host" .Values.host }}'}, "shop/templates/a.yaml:3:3: set host"),
        (
            {"templates/a.yaml": "{{ .Values.a.b }}"},
            'shop/templates/a.yaml:1:10 executing "shop/templates/a.yaml" at <.Values.a.b>: '
            "nil pointer evaluating interface {}.b",
        ),
        (
            {"templates/a.yaml": "a: 1\nb: c: d"},
            "the output of shop/templates/a.yaml is not a valid manifest: "
            "line 2: mapping values are not allowed in this context",
        ),
        (
            {"Chart.yaml": "name: shop\n\tversion: 1"},
            "Chart.yaml: document 1, line 2: YAML is indented with spaces, and this line starts with a tab",
        ),
        (
            {"templates/a.yaml": "text"},
            "the output of shop/templates/a.yaml is not a valid manifest: expected an object with keys",
        ),
        (
            {"values.yaml": "a: 1\nb: c: d"},
            "cannot load values.yaml: line 2: mapping values are not allowed in this context",
        ),
        ({"Chart.yaml": "name: shop"}, "validation: chart.metadata.version is required"),
        ({"crds/a.yaml": "- a"}, "shop/crds/a.yaml: line 1: expected an object with keys"),
    ],
)
def test_an_error_is_short_and_says_where(render, files, message):
    assert render.failure(chart(files)) == f"RenderFailed: {message}"


def test_endless_includes_give_a_short_message(render):
    message = render.failure(
        chart({"templates/a.yaml": '{{ define "a" }}{{ include "a" . }}{{ end }}{{ include "a" . }}'})
    )
    assert message.startswith("RenderFailed: shop/templates/a.yaml:1")
    assert len(message) < 1100


def test_time_and_output_are_limited(render, monkeypatch):
    monkeypatch.setattr(growth, "MAX_VALUES", 1000)
    many = chart({f"templates/{name}.yaml": f"{shows(name)}x: {list(range(600))}" for name in "ab"})
    assert render.failure(many).endswith("values and output are past the limit of 64 MiB or 1,000 values.")
    monkeypatch.setattr(template, "SECONDS", 1.5)
    endless = chart({"templates/a.yaml": "{{ range 100000 }}{{ range 100000 }}{{ end }}{{ end }}"})
    assert render.failure(endless) == "LimitExceeded: helm did not finish within 1.5 s."


def test_what_helmignore_names_is_not_read(render, monkeypatch):
    """A chart at the top of an application's repository lies among all its other files."""
    monkeypatch.setattr(limits, "MAX_USED_FILES", 10)
    others = {
        "vendor": Submodule(),
        "logo.png": "version https://git-lfs.github.com/spec/v1\n",
        "local": Link("/absent"),
        **{f"src/{number}.py": "" for number in range(20)},
    }
    assert list(data_of(render(chart(others | {".helmignore": "vendor/\n*.png\nlocal\nsrc/"})))) == ["shop"]
    assert "vendor is a Git submodule" in render.failure(chart(others | {".helmignore": "*.png\nlocal\nsrc/"}))
