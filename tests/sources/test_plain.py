"""Which files of a folder count, and that none with objects is passed over in silence."""

import json

from controlplane.sources.programs import running
from controlplane.sources.rendering import checkouts, growth
from tests.support import rendering
from tests.support.fetching import own_cache  # noqa: F401
from tests.support.rendering import by_name, container_of, deployment, kustomization, manifest
from tests.support.repositories import Link, Submodule

git_server, shop = rendering.git_server, rendering.shop


def test_manifests_count_at_any_depth_and_other_files_do_not(shop, monkeypatch):
    started, run = set(), running.run
    monkeypatch.setattr(running, "run", lambda program, *a, **k: started.add(program) or run(program, *a, **k))
    files = {
        "a.yaml": f"# Two.\n---\n{manifest('a')}---\n---\n{manifest('b')}",
        "deep/er/c.YML": manifest("c"),
        "d.json": json.dumps({"apiVersion": "v1", "kind": "ConfigMapList", "items": [{"metadata": {"name": "d"}}]}),
        "linked.yaml": Link("../shared/e.yaml"),
        "README.md": manifest("readme"),
        "NOTICE.md": Link("/usr/share/notice"),
        ".github/ci.yaml": manifest("hidden"),
        ".sops.yaml": "creation_rules: [",
        "empty.yaml": "",
        "off.yaml": "# apiVersion: v1\n# kind: ConfigMap\n",
        "values.yaml": "replicas: 2\n",
        "renovate.json": '{"extends": []}',
        "patch.json": '[{"op": "remove", "path": "/spec"}]',
        "skipped.yaml": "# +argocd:skip-file-rendering\n{{ template }}",
        "setters.yaml": manifest("setters", metadata={"annotations": {"config.kubernetes.io/local-config": "true"}}),
    }
    rendered = shop(
        {f"deploy/{k}": v for k, v in files.items()} | {"shared/e.yaml": manifest("e")},
        "/deploy/",
        kustomize={"labels": {"a": "b"}},
    )
    assert [(one.content["metadata"]["name"], one.place) for one in rendered.documents] == [
        ("a", "deploy/a.yaml, document 1, line 3"),
        ("b", "deploy/a.yaml, document 3, line 9"),
        ("d", "deploy/d.json, document 1, line 1, item 1"),
        ("c", "deploy/deep/er/c.YML, document 1, line 1"),
        ("e", "deploy/linked.yaml, document 1, line 1"),
    ]
    assert started == {"git"}
    assert not shop.renders_again(rendered, {"other/a.yaml": "a: 1", "shared/f.yaml": "a: 1"})
    assert shop.renders_again(rendered, {"shared/e.yaml": manifest("f")})
    assert shop.renders_again(rendered, {"deploy/new/g.yaml": manifest("g")})


def test_directory_picks_files(shop):
    shop(
        {
            f"{path}.yaml": manifest(path.replace("/", "-"))
            for path in ("a", "b", "prod/a", "prod/eu/a", "test/a", ".k/a")
        }
    )
    for directory, expected in [
        ({"recurse": False}, "a b"),
        ({"include": ["prod/*.yaml"]}, "prod-a prod-eu-a"),
        ({"include": ["{a,b}.yaml", "./test"]}, "a b test-a"),
        ({"include": [".k/*.yaml", "*b.yaml"]}, ".k-a b"),
        ({"exclude": ["prod/", "b.yaml"]}, "a test-a"),
        ({"include": ["**/a.yaml"], "exclude": ["*/eu/*"]}, "a prod-a test-a"),
    ]:
        assert " ".join(by_name(shop(directory=directory))) == expected
    assert "limit of 1,000 alternatives" in shop.failure(directory={"include": ["{a,b}" * 40]})


def test_a_file_as_people_save_it_gives_the_same_objects(shop):
    clean = f"{manifest('a', data={'text': 'é' + chr(10) + 'b'})}---\n{manifest('b')}"
    saved = {
        "clean": clean,
        "windows": "\ufeff" + clean.replace("\n", "\r\n").rstrip(),
        "old-mac": clean.replace("\n", "\r"),
        "powershell": clean.encode("utf-16"),
        "padded": f"---\n\n---\n{clean}---\n# The end.",
    }
    files = {f"{name}/all.yaml": text for name, text in saved.items()}
    files |= {f"built/{path}": text for path, text in files.items()}
    files |= {f"built/{name}/kustomization.yaml": "\ufeffresources:\r\n- all.yaml".encode("utf-16") for name in saved}
    expected = by_name(shop(files, "clean"))
    assert expected["a"]["data"] == {"text": "é\nb"}
    for name in saved:
        assert by_name(shop(path=name)) == by_name(shop(path=f"built/{name}")) == expected


def test_what_may_hold_objects_is_never_passed_over(shop):
    cases = {
        "typo": (
            {"a.yaml": manifest("a").replace("apiVersion", "apiversion")},
            "typo/a.yaml, document 1, line 1: an object needs apiVersion;",
        ),
        "headless": ({"a.yaml": "metadata: {name: a}"}, "an object needs apiVersion and kind;"),
        "split": ({"a.yaml": manifest("a") + "---\ndata: {}"}, "split/a.yaml, document 2, line 6: an object needs"),
        "nested": ({"a.yaml": "objects:\n- {apiVersion: v1, kind: Secret}"}, "name it in directory.exclude"),
        "array": (
            {"a.json": '[{"apiVersion": "v1", "kind": "Secret"}]'},
            "array/a.json, document 1, line 1: expected an object",
        ),
        "page": ({"a.yaml": "<html>Not found</html>"}, "page/a.yaml, document 1, line 1: expected an object"),
        "broken": (
            {"a.yaml": manifest("a") + "data:\n\ta: b"},
            "broken/a.yaml, document 1, line 6: YAML is indented with spaces",
        ),
        "chart": ({"shop/Chart.yaml": "name: shop"}, "chart/shop is a chart among plain files"),
        "jsonnet": ({"a.jsonnet": "{}"}, "jsonnet/a.jsonnet: Jsonnet is not rendered"),
        "misnamed": (
            {"kustomize.yaml": "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization"},
            "only from a file named kustomization.yaml",
        ),
        "outside": ({"a.yaml": Link("../../a.yaml")}, "leads out of the repository"),
        "dangling": ({"shared": Link("../moved")}, "which is absent"),
        "circular": ({"again": Link(".")}, "limit of 50 folders"),
        "submodule": ({"vendor": Submodule()}, "is a Git submodule"),
    }
    files = {f"{name}/{path}": text for name, (some, _) in cases.items() for path, text in some.items()}
    shop.latest = shop.snapshot(files | {f"{name}/good.yaml": manifest("good") for name in cases})
    for name, (some, message) in cases.items():
        assert message in shop.failure(path=name)
        assert [*by_name(shop(path=name, directory={"exclude": [path.split("/")[0] for path in some]}))] == ["good"]


def test_a_wrong_path_or_a_setting_that_cannot_apply_is_refused(shop):
    files = {"plain/a.yaml": manifest("a"), "built/Kustomization": kustomization(resources=["../plain/a.yaml"])}
    assert shop.failure(files, "plian").startswith("NotFound: There is no folder plian in commit ")
    assert "names the file plain/a.yaml, and must name a folder" in shop.failure(path="plain/a.yaml")
    for path in ("plain", "built"):
        message = f"RenderFailed: helm.values is set, but the folder {path} holds no Chart.yaml"
        assert shop.failure(path=path, helm={"values": {"a": 1}}) == message
    assert "but the source is a kustomization" in shop.failure(path="built", directory={"exclude": ["a.yaml"]})
    assert [*by_name(shop(path="built", directory={"recurse": False}, helm={}))] == ["a"]


def test_a_subfolder_with_a_kustomization_is_a_base(shop):
    files = {
        "web.yaml": deployment(envFrom=[{"configMapRef": {"name": "settings"}}]),
        "settings/kustomization.yml": kustomization(configMapGenerator=[{"name": "settings", "literals": ["a=b"]}]),
        "settings/unlisted.yaml": manifest("unlisted"),
        "extra/kustomization.yaml": kustomization(kind="Component", resources=["more.yaml"]),
        "extra/more.yaml": manifest("more"),
    }
    web, settings = shop(files).documents
    assert (web.place, settings.place) == ("web.yaml, document 1, line 1", "settings/kustomization.yml")
    assert container_of(web.content)["envFrom"] == [{"configMapRef": {"name": settings.content["metadata"]["name"]}}]
    assert settings.content["metadata"]["name"].startswith("settings-")
    assert "more" in by_name(shop(kustomize={"components": ["extra"]}))
    assert [*by_name(shop(directory={"include": ["settings/unlisted.yaml"]}))] == ["unlisted"]


def test_a_folder_past_a_limit_is_refused(shop, monkeypatch):
    files = {f"{name}.yaml": "---\n".join([manifest(name)] * 2600) for name in "ab"}
    assert shop.failure(files) == "LimitExceeded: .: the input holds more than the limit of 5,000 documents"
    monkeypatch.setattr(checkouts, "MAX_BYTES", 1000)
    assert shop.failure().startswith("LimitExceeded: the source's files hold more than the limit")


def test_what_aliases_grow_to_counts_for_the_whole_source(shop, monkeypatch):
    monkeypatch.setattr(growth, "MAX_VALUES", 5000)
    aliases = f"[&a [{'1,' * 50}], [{'*a,' * 50}]]"
    files = {f"plain/{name}.yaml": f"{manifest(name)}spec: {aliases}" for name in "abc"}
    files["listed/kustomization.yaml"] = kustomization(resources=[f"../{name}" for name in files])
    files["bases/kustomization.yaml"] = kustomization(resources=list("abc"))
    files |= {f"bases/{name}/kustomization.yaml": f"resources: []\nx: {aliases}" for name in "abc"}
    files["typed/a.yaml"] = manifest("a", spec=[f"${{a:={aliases}}}"] * 3)
    shop.latest = shop.snapshot(files)
    for path in ("plain", "listed", "bases", "typed"):
        assert shop.failure(path=path, variables={}).endswith("past the limit of 64 MiB or 5,000 values.")
