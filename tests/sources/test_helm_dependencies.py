"""Published charts, and the charts that a chart depends on."""

import json
import time

import pytest

from controlplane.documents.writing import to_yaml
from controlplane.sources.helm import assembly
from controlplane.sources.helm.values import default_values
from tests.support import helm
from tests.support.helm import archive, chart, data_of, shows, under
from tests.support.repositories import ChartServer, Link, Registry

git, render = helm.git, helm.render


@pytest.fixture(scope="module")
def charts():
    with ChartServer() as server:
        for version in ("1.0.0", "1.1.0", "2.0.0"):
            server.publish("db", version, chart({"values.yaml": "size: 1"}, "db", version))
        files = {"values.yaml": "# Pods\nreplicas: 1\n", "envs/prod.yaml": "replicas: 3", ".helmignore": "templates"}
        server.publish("shop", "1.0.0", chart(files))
        yield server


def needs(name="db", version="1.x", repository="", **fields):
    return {"name": name, "version": version, "repository": repository, **fields}


def lock(*entries):
    return to_yaml({"dependencies": list(entries), "digest": "sha256:0", "generated": "2026-01-01T00:00:00Z"})


def versions_in(rendered):
    return {name: data["version"] for name, data in data_of(rendered).items() if name != "shop"}


def test_a_published_chart_takes_values_files_from_itself_or_from_git(render, charts):
    published = {"repository": charts.url, "name": "shop"}
    rendered = render(published=published, helm={"valuesFiles": ["envs/prod.yaml"]})
    assert (data_of(rendered)["shop"]["values"], rendered.reads) == ('{"replicas":3}', set())
    rendered = render({"envs/prod.yaml": "replicas: 5"}, "envs", published, {"valuesFiles": ["prod.yaml"]})
    assert (data_of(rendered)["shop"]["values"], rendered.reads) == ('{"replicas":5}', {"envs/prod.yaml"})
    assert render.failure(published=published, helm={"valuesFiles": ["a.yaml"]}).endswith("chart has no file a.yaml.")
    assert "inside the chart" in render.failure(published=published, helm={"valuesFiles": ["/../kubeconfig"]})
    assert default_values(None, "", render.request(published=published).chart) == "# Pods\nreplicas: 1\n"


def test_dependencies_are_fetched_by_range_alias_and_condition(render, charts):
    dependencies = [
        needs(repository=charts.url),
        needs("db", "^1.1.0", charts.url, alias="same"),
        needs("db", "2.0.0", charts.url, alias="newer"),
        needs("db", "2.0.0", charts.url, alias="unused", condition="extra"),
    ]
    files = chart({".helmignore": "*.tgz\ncharts/"}, dependencies=dependencies)
    rendered = render(files, helm={"values": {"extra": False, "newer": {"size": 2}}})
    assert versions_in(rendered) == {"db": "1.1.0", "same": "1.1.0", "newer": "2.0.0"}
    assert [json.loads(data_of(rendered)[name]["values"])["size"] for name in ("db", "newer")] == [1, 2]
    assert rendered.documents[0].place == "shop/charts/db/templates/shown.yaml"


def test_a_dependency_may_lie_in_a_registry(render):
    with Registry() as registry:
        registry.publish("db", "1.2.0", chart(name="db", version="1.2.0"))
        assert versions_in(render(chart(dependencies=[needs(repository=registry.url)]))) == {"db": "1.2.0"}


def test_the_lock_file_is_obeyed_and_a_stale_one_refused(render, charts):
    def locked(*entries):
        return chart({"Chart.lock": lock(*entries)}, dependencies=[needs(repository=charts.url)])

    entry = needs("db", "1.0.0", f"{charts.url}/")
    assert versions_in(render(locked(entry))) == {"db": "1.0.0"}
    for stale in ([entry | {"version": "2.0.0"}], [entry | {"repository": "file://a"}], [entry, needs("old")], []):
        assert render.failure(locked(*stale)).startswith("RenderFailed: Chart.lock is out of sync with Chart.yaml: it ")


def test_a_chart_of_the_first_version_has_requirements_files(render, charts):
    requirements = to_yaml({"dependencies": [needs(repository=charts.url)]})
    files = {"requirements.yaml": requirements, "requirements.lock": lock(needs("db", "1.0.0", charts.url))}
    assert versions_in(render(chart(files, apiVersion="v1"))) == {"db": "1.0.0"}


def test_vendored_charts_are_used_unless_they_are_outdated(render, charts):
    files = under("charts/folder", chart(name="cache")) | {
        "charts/queue.tgz": archive({"charts/inner.tgz": archive(name="inner")}, "queue"),
        "charts/db-0.1.0.tgz": archive(name="db", version="0.1.0"),
        "charts/_old/Chart.yaml": "{{",
    }
    dependencies = [needs("cache"), needs("queue", repository="@stable"), needs(repository=charts.url)]
    found = versions_in(render(chart(files, dependencies=dependencies)))
    assert found == {"cache": "1.0.0", "queue": "1.0.0", "inner": "1.0.0", "db": "1.1.0"}


def test_folders_of_the_repository_are_dependencies_with_their_own(render, charts):
    shown = {"templates/files.yaml": shows("files", version='.Files.Glob "*.txt" | toJson')}
    common = shown | {".helmignore": "a.txt", "a.txt": "", "b.txt": ""}
    below = [needs(repository=charts.url), needs("base", repository="file://../base")]
    files = under(
        "apps/shop",
        chart({".helmignore": "b.txt"}, dependencies=[needs("common", repository="file://../../lib/common")]),
    )
    files |= under("lib/common", chart(common, "common", dependencies=below)) | under("lib/base", chart(name="base"))
    rendered = render(files | under("lib/other", chart(name="other")), "apps/shop")
    assert versions_in(rendered) == {"common": "1.0.0", "base": "1.0.0", "db": "1.1.0", "files": '{"b.txt":""}'}
    assert rendered.reads == {"apps/shop", "lib/common", "lib/base"}


def test_two_aliases_bring_a_definition_once(render):
    crd = "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: a.example.com}"
    files = under("charts/db", chart({"crds/a.yaml": crd}, "db"))
    rendered = render(chart(files, dependencies=[needs(alias="a"), needs(alias="b")]))
    assert [one.content["metadata"]["name"] for one in rendered.documents] == ["a.example.com", "a", "b", "shop"]


@pytest.mark.parametrize(
    ("dependency", "message"),
    [
        (needs(), "shop/Chart.yaml: dependency db: it names no repository, and is not in charts/."),
        (needs(repository="@stable"), "@stable is a name from `helm repo add`; write the repository's URL instead."),
        (needs(repository="file://../../db"), "file://../../db is outside the repository."),
        (needs(repository="file:///db"), "file:///db is outside the repository."),
        (needs(repository="file://../absent"), "the repository has no absent/Chart.yaml."),
        (needs("db", "2.x", "file://../db"), "asks for db 2.x, but file://../db holds db 1.0.0."),
        (needs("shop", repository="file://."), "does a chart depend on itself?"),
        (
            needs(repository="s3://bucket"),
            "its repository must be a URL that starts with https:// or oci:// or http://.",
        ),
        (
            needs(repository="https://a:b@example.com"),
            "must hold no credentials; a superuser registers those as a repository.",
        ),
        ("db", "shop/Chart.yaml: dependencies must be a list of items with a name."),
    ],
)
def test_a_bad_dependency_is_named(render, dependency, message):
    files = under("shop", chart(dependencies=[dependency])) | under("db", chart(name="db"))
    assert render.failure(files, "shop").endswith(message)


def test_what_cannot_be_fetched_or_unpacked_is_named(render, charts):
    absent = chart(dependencies=[needs("db", "9.x", charts.url)])
    assert render.failure(absent).startswith("NotFound: Chart.yaml: dependency db: ")
    assert ": charts/db.tgz: " in render.failure(chart({"charts/db.tgz": "Not an archive"}))
    assert "files/host" in render.failure(chart({"files/host": Link("../../outside")}))


def test_subcharts_are_limited_in_number_and_size(render, monkeypatch):
    files = chart({f"charts/{name}.tgz": archive({"large": "x" * 600_000}, name) for name in "abc"})
    monkeypatch.setattr(assembly, "MAX_CHARTS", 2)
    assert render.failure(files).endswith("more than the limit of 2 subcharts.")
    monkeypatch.setattr(assembly, "MAX_CHARTS", 10)
    monkeypatch.setattr(assembly, "MAX_BYTES", 2**20)
    assert render.failure(files).endswith("past the limit of 50,000 files or 1 MiB.")


def test_a_stale_lock_is_refused_without_the_token_in_a_dependencys_url(render):
    files = chart({"Chart.lock": lock()}, dependencies=[needs(repository="https://t0k3n@example.com/charts")])
    assert "it does not hold db 1.x from https://example.com/charts." in render.failure(files)


def test_slow_repositories_share_one_time_limit(render, charts, monkeypatch):
    monkeypatch.setattr(assembly, "MAX_SECONDS", 0.5)
    monkeypatch.setattr(charts, "intercept", lambda request: time.sleep(0.6))
    files = chart(dependencies=[needs("db", version, charts.url, alias=f"v{version[0]}") for version in ("1.x", "2.x")])
    assert render.failure(files).endswith("Fetching the chart's dependencies took more than 0.5 s.")


def test_a_subchart_that_is_its_own_repository_may_have_any_version(render):
    files = chart(under("charts/db", chart(name="db")), dependencies=[needs("db", "0.1.0", "file://./charts/db/")])
    assert data_of(render(under("shop", files), "shop")) == render.as_helm_installs(files, ".")
