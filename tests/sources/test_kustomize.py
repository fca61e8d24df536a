"""Kustomizations, against the real kustomize."""

import errno
import json
import re
import subprocess
import time
from pathlib import Path

import pytest

from controlplane.documents.reading import read_documents, read_object
from controlplane.documents.writing import to_yaml
from controlplane.sources.programs.locating import path_of
from controlplane.sources.rendering import checkouts, locations, remotes
from tests.support import rendering
from tests.support.fetching import own_cache  # noqa: F401
from tests.support.rendering import by_name, container_of, deployment, kustomization, manifest
from tests.support.repositories import Link, Reply

git_server, shop = rendering.git_server, rendering.shop


def plugin(kind, **fields):
    return to_yaml({"apiVersion": "builtin", "kind": kind, "metadata": {"name": kind.lower()}} | fields)


def label(key):
    return manifest("web", "Deployment", {"labels": {key: "set"}}, apiVersion="apps/v1")


def json_patch(key):
    return to_yaml([{"op": "add", "path": f"/metadata/labels/{key}", "value": "set"}])


def replacement(key):
    target = {"select": {"kind": "Deployment"}, "fieldPaths": [f"metadata.labels.{key}"], "options": {"create": True}}
    return to_yaml({"source": {"kind": "Deployment"}, "targets": [target]})


WEB = {"group": "apps", "version": "v1", "kind": "Deployment", "name": "web"}
EVERY_FIELD = {
    "base/kustomization.yaml": kustomization(Resources=["web.yaml"], commonAnnotations={"from": "base"}),
    "base/web.yaml": deployment(env=[{"name": "A", "value": "yes"}]).replace('"yes"', "yes"),
    "old/Kustomization": kustomization(resources=["old.json"]),
    "old/old.json": '{\n\t"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "old"}}',
    "part/kustomization.yaml": kustomization(kind="Component", patches=[{"path": "label.yaml"}]),
    "part/label.yaml": label("component"),
    "plugins/kustomization.yaml": kustomization(resources=["patch.yaml"]),
    "plugins/patch.yaml": plugin("PatchTransformer", path="by-folder.yaml"),
    "shared/motd": b"\xff\x00",
    "prod/kustomization.yaml": kustomization(
        namePrefix="prod-",
        resources=["../base", "getty@tty1.yaml"],
        bases=["../old/"],
        components=["../part"],
        patches=[{"path": "./patch.yaml"}, {"patch": label("inline")}],
        patchesStrategicMerge=["merge.yaml", label("inline-merge")],
        patchesJson6902=[{"path": "json.yaml", "target": WEB}],
        configMapGenerator=[{"name": "files", "files": ["../shared/motd", "renamed=conf/a.conf"], "env": "a.env"}],
        secretGenerator=[{"name": "variables", "envs": ["b.env"]}],
        generators=["generator.yaml"],
        transformers=[
            "../plugins",
            "transformers.yaml",
            plugin("PatchJson6902Transformer", path="by-text.yaml", target=WEB),
        ],
        validators=["validator.yaml"],
        replacements=[{"path": "replacement.yaml"}],
        configurations=["configuration.yaml"],
        crds=["crd.json"],
        openapi={"path": "schema.json"},
    ),
    "prod/getty@tty1.yaml": manifest("getty"),
    "prod/patch.yaml": label("patch"),
    "prod/merge.yaml": label("merge"),
    "prod/json.yaml": json_patch("json"),
    "prod/conf/a.conf": "a\r\n",
    "prod/a.env": "A=1\r\n",
    "prod/b.env": "B=2",
    "prod/c.env": "C=3",
    "prod/generator.yaml": plugin("ConfigMapGenerator", envs=["c.env"]),
    "prod/by-folder.yaml": label("by-folder"),
    "prod/by-text.yaml": json_patch("by-text"),
    "prod/by-file.yaml": label("by-file"),
    "prod/transformers.yaml": "---\n".join(
        [
            plugin("PatchStrategicMergeTransformer", paths=["by-file.yaml"]),
            plugin("ReplacementTransformer", replacements=[{"path": "replacement-2.yaml"}]),
            plugin("ValueAddTransformer", targetFilePath="targets.yaml"),
        ]
    ),
    "prod/targets.yaml": to_yaml({"targets": [{"selector": {"kind": "Secret"}, "fieldPath": "metadata/namespace"}]}),
    "prod/validator.yaml": plugin("LabelTransformer", labels={}),
    "prod/replacement.yaml": replacement("replaced"),
    "prod/replacement-2.yaml": replacement("replaced-2"),
    "prod/configuration.yaml": "nameReference: []",
    "prod/crd.json": "{}",
    "prod/schema.json": '{"definitions": {}}',
}


def as_kustomize_builds(files, folder, path):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    command = [path_of("kustomize"), "build", "--load-restrictor=LoadRestrictionsNone", path]
    return [one.content for one in read_documents(subprocess.run(command, cwd=folder, capture_output=True).stdout)]


def test_every_field_that_names_a_file_gives_what_kustomize_gives(shop, tmp_path):
    rendered = shop(EVERY_FIELD | {"prod/README.md": "", "base/unlisted.yaml": "["}, "prod")
    assert [one.content for one in rendered.documents] == as_kustomize_builds(EVERY_FIELD, tmp_path, "prod")
    assert len(by_name(rendered)["prod-web"]["metadata"]["labels"]) == 11
    places = {
        one.content["metadata"]["name"].split("-")[1]: one.place
        for one in rendered.documents
        if one.content["metadata"]["name"].startswith("prod-")
    }
    assert places["web"] == "base/web.yaml, document 1, line 1"
    assert places["files"] == "prod/kustomization.yaml"

    def read(paths):
        return {shop.latest.read(path) for path in paths if shop.latest.is_file(path)}

    assert read(rendered.reads) == read(EVERY_FIELD)
    assert not shop.renders_again(rendered, {"prod/README.md": "a", "base/unlisted.yaml": None, "prod/conf/b.conf": ""})
    assert shop.renders_again(rendered, {"shared/motd": "hello"})
    assert shop.renders_again(rendered, {"base/kustomization.yml": ""})
    assert shop.renders_again(rendered, {"prod/Chart.yaml": ""})


def test_origins_that_were_asked_for_name_the_repositorys_files(shop, tmp_path):
    files = {key: value for key, value in EVERY_FIELD.items() if key.startswith("base/")}
    files["prod/kustomization.yaml"] = kustomization(
        resources=["../base"],
        configMapGenerator=[{"name": "a"}],
        buildMetadata=["originAnnotations", "transformerAnnotations"],
    )
    assert [one.content for one in shop(files, "prod").documents] == as_kustomize_builds(files, tmp_path, "prod")


def test_a_linked_folder_finds_the_bases_of_its_real_place(shop):
    files = {
        "current": Link("v1/prod"),
        **{f"{version}/prod/kustomization.yaml": kustomization(resources=["../a.yaml"]) for version in ("v1", "v2")},
        **{f"{version}/a.yaml": manifest(version) for version in ("v1", "v2")},
    }
    assert [*by_name(rendered := shop(files, "current"))] == ["v1"]
    assert shop.renders_again(rendered, {"current": Link("v2/prod")})


def test_nothing_outside_the_repository_is_read(shop, tmp_path):
    (tmp_path / "private.yaml").write_text(manifest("private"))
    private, climbing = str(tmp_path / "private.yaml"), "../" * 12 + str(tmp_path / "private.yaml")
    smuggled = {"op": "add", "path": "/files", "value": [private]}
    cases = {
        "absolute": ({"resources": [private]}, "is an absolute path"),
        "climbing": (
            {"configMapGenerator": [{"name": "a", "FILES": [f"a={climbing}"]}]},
            "leads out of the repository",
        ),
        "linked": ({"reſources": ["../link"]}, "The symlink link leads out of the repository"),  # noqa: RUF001
        "file": ({"resources": [f"file://{tmp_path}//base"]}, "its url must be a URL that starts with https://"),
        "inline": ({"generators": [plugin("SecretGenerator", files=[private])]}, "is an absolute path"),
        # A path that only exists once kustomize has built the plugin's configuration.
        "made": ({"generators": ["../maker"]}, "is not in or below"),
    }
    files = {f"{name}/kustomization.yaml": to_yaml(content) for name, (content, _) in cases.items()}
    patches = [{"patch": to_yaml([smuggled]), "target": {"kind": "SecretGenerator"}}]
    files["maker/kustomization.yaml"] = kustomization(resources=["a.yaml"], patches=patches)
    shop.latest = shop.snapshot(files | {"link": Link(str(tmp_path)), "maker/a.yaml": plugin("SecretGenerator")})
    for name, (_, message) in cases.items():
        assert message in shop.failure(path=name)


def test_errors_are_short_and_name_the_repositorys_file(shop):
    missing = manifest("absent", "Service")
    cases = {
        "missing": (
            "resources:\n- a.yaml\n- b.yaml",
            "NotFound: missing/kustomization.yaml, line 3: missing/b.yaml does not exist",
        ),
        "folder": ("resources: [../files]", "folder/kustomization.yaml, line 1: files holds no kustomization.yaml"),
        "syntax": (
            "resources: [../files/bad.yaml]",
            "files/bad.yaml, document 1, line 2: mapping values are not allowed in this context",
        ),
        "patch": (
            "patches: [path: ../files/bad.yaml]",
            "files/bad.yaml, document 1, line 2: mapping values are not allowed in this context",
        ),
        "nameless": (
            "resources: [../files/job.yaml]",
            "files/job.yaml, document 1, line 1: kustomize needs metadata.name in each object",
        ),
        "typo": ("resources: [a.yaml]\nnamePerfix: a", 'typo/kustomization.yaml, line 2: unknown field "namePerfix"'),
        "deep": ("bases: [../typo]", 'typo/kustomization.yaml, line 2: unknown field "namePerfix"'),
        "number": (
            "resources: [a.yaml]\nimages:\n- name: a\n  newTag: 1.5",
            "number/kustomization.yaml, line 4: "
            "cannot unmarshal number into Go struct field Image.images.newTag of type string",
        ),
        "twice": (
            "resources: [a.yaml, ../files/a.yaml]",
            "twice/kustomization.yaml: files/a.yaml holds ConfigMap.v1/a a second time",
        ),
        "part": (kustomization(kind="Component", patches=[{"patch": missing}]), None),
        "unmatched": (
            "components: [../part]",
            'part/kustomization.yaml: no resource matches strategic merge patch "Service.v1/absent"',
        ),
        "literal": (
            "secretGenerator: [{name: a, literals: [a=swordfish, hunter22]}]",
            "literal/kustomization.yaml: a literal must be key=value",
        ),
        "merge": (
            "secretGenerator: [{name: a, behavior: merge}]",
            "merge/kustomization.yaml: the generated Secret a does not exist; cannot merge or replace",
        ),
        "circle": ("resources: [../circle]", "circle/kustomization.yaml, line 1: circle includes itself"),
        "empty": ("resources:\n# - a.yaml", "empty/kustomization.yaml is empty"),
        "charts": (
            "resources: []\nhelmCharts: [name: a]",
            "charts/kustomization.yaml, line 2: helmCharts: kustomize does not inflate charts here; "
            "give the chart a bundle of its own, with source.kustomize",
        ),
        "plugin": (
            "generators: [../files/ksops.yaml]",
            "files/ksops.yaml, document 1, line 1: the plugin ksops is not built in, and no other runs; "
            "list encrypted files under resources",
        ),
    }
    files = {f"{name}/kustomization.yaml": text for name, (text, _) in cases.items()}
    files |= {f"{name}/a.yaml": manifest("a") for name in [*cases, "files"]}
    files["files/bad.yaml"] = "a: 1\nb: c: d"
    files["files/job.yaml"] = "{apiVersion: batch/v1, kind: Job, metadata: {generateName: a-}}"
    files["files/ksops.yaml"] = manifest("a", "ksops", apiVersion="viaduct.ai/v1")
    shop.latest = shop.snapshot(files)
    expected = {name: message for name, (_, message) in cases.items() if message}
    assert {name: shop.failure(path=name).removeprefix("RenderFailed: ") for name in expected} == expected


def test_bases_nest_up_to_a_limit(shop):
    files = {f"{n}/kustomization.yaml": kustomization(resources=[f"../{n - 1}"]) for n in range(1, 32)}
    files["0/kustomization.yaml"] = kustomization(resources=["a.yaml"])
    assert [*by_name(shop(files | {"0/a.yaml": manifest("a", spec=json.loads("[" * 95 + "]" * 95))}, "30"))] == ["a"]
    assert shop.failure(path="31").endswith("kustomizations are nested deeper than the limit of 30")


@pytest.mark.parametrize(
    ("reference", "expected"),
    [
        ("github.com/org/shop/deploy/base?ref=v1", "https://github.com/org/shop v1 deploy/base"),
        ("git::https://git.example/a/b/shop.git/base?version=v2&timeout=9", "https://git.example/a/b/shop.git v2 base"),
        ("https://git.example/a/b/shop//deploy?ref=team%2Fmain", "https://git.example/a/b/shop team/main deploy"),
        ("https://git.example/org/project/_git/shop/base", "https://git.example/org/project/_git/shop HEAD base"),
        ("git@git.example:org/shop.git//base", "git@git.example:org/shop.git HEAD base"),
        ("git@github.com/org/shop", "git@github.com:org/shop HEAD "),
        ("ssh://git@git.example:2222/org/shop/base/", "ssh://git@git.example:2222/org/shop HEAD base"),
    ],
)
def test_kustomizes_forms_of_a_git_url(reference, expected):
    git = remotes.git_source(reference)
    assert f"{git.url} {git.ref} {git.path}" == expected


def test_remote_bases_and_files_are_fetched_for_kustomize(shop, monkeypatch):
    remote, origin = shop.server.repository("org/library"), shop.server.origin
    remote.commit({"base/kustomization.yaml": kustomization(resources=["../web.yaml"]), "web.yaml": deployment()})
    remote.tag("v1")
    part = kustomization(kind="Component", nameSuffix="-x")
    remote.commit({"web.yaml": deployment(image="shop:2"), "part/kustomization.yaml": part})
    served = {"/a.yaml": manifest("a"), "/install?token=t0k3n": manifest("b"), "/label": label("remote"), "/motd": "hi"}
    monkeypatch.setattr(
        shop.server,
        "intercept",
        lambda request: Reply(200, served[request.path].encode()) if request.path in served else None,
    )
    content = kustomization(
        resources=[f"{origin}/org/library/base?ref=v1", f"{origin}/a.yaml", f"{origin}/install?token=t0k3n"],
        components=[f"{remote.url}//part"],
        patches=[{"path": f"{origin}/label"}],
        configMapGenerator=[{"name": "c", "files": [f"{origin}/motd"], "options": {"disableNameSuffixHash": True}}],
    )
    rendered = shop({"kustomization.yaml": content})
    objects = by_name(rendered)
    assert objects.keys() == {"a-x", "b-x", "c-x", "web-x"}
    assert (container_of(objects["web-x"])["image"], objects["c-x"]["data"]) == ("shop:1", {"motd": "hi"})
    assert objects["web-x"]["metadata"]["labels"] == {"remote": "set"}
    places = {one.place.removeprefix(origin).partition(",")[0] for one in rendered.documents}
    assert places == {"/a.yaml", "/install", "kustomization.yaml", "/org/library//web.yaml"}
    assert rendered.reads == {"Chart.yaml", "kustomization.yaml", "kustomization.yml", "Kustomization"}
    monkeypatch.setattr(locations, "MAX_REMOTES", 2)
    assert "more than the limit of 2 remote bases and files" in shop.failure()


def test_a_remote_base_stays_in_its_repository_and_within_a_depth(shop, monkeypatch):
    remote = shop.server.repository()
    chain = {f"{n}/kustomization.yaml": kustomization(resources=[f"{remote.url}//{n + 1}"]) for n in range(6)}
    remote.commit(chain | {"out/kustomization.yaml": kustomization(resources=["../../a.yaml"])})
    with_token = remote.url.replace("://", "://t0k3n@")
    cases = {
        f"{remote.url}//0": "nested deeper than the limit of 5",
        f"{remote.url}//out": "leads out of the repository",
        f"{remote.url}//absent": f"line 2: {remote.url}//absent does not exist",
        f"{remote.url}?ref=absent": "/kustomization.yaml, line 2: ",
        f"{remote.url}?ref=--upload-pack=a": "its ref must be a branch, a tag or a commit",
        f"{with_token}//0": f"{remote.url}//0: its url must hold no credentials",
    }
    shop.latest = shop.snapshot(
        {f"{n}/kustomization.yaml": kustomization(resources=[url]) for n, url in enumerate(cases)}
    )
    for number, message in enumerate(cases.values()):
        assert message in (failure := shop.failure(path=str(number)))
        assert "t0k3n" not in failure


def test_source_kustomize_edits_a_kustomization_as_flux_does(shop):
    files = {
        "kustomization.yaml": kustomization(
            resources=["web.yaml"],
            namePrefix="old-",
            images=[{"name": "shop", "newName": "registry.example/shop", "digest": "sha256:" + "0" * 64}],
            configMapGenerator=[{"name": "settings", "literals": ["a=1"]}],
        ),
        "web.yaml": deployment(envFrom=[{"configMapRef": {"name": "settings"}}]),
    }
    before, _ = shop(files).documents
    settings = {
        "namespace": "eu",
        "namePrefix": "new-",
        "images": [{"name": "shop", "newTag": "2"}],
        "patches": [{"patch": manifest("settings", data={"a": "2"})}],
        "labels": {"team": "shop"},
        "annotations": {"note": "a"},
    }
    config, web = (one.content for one in shop(kustomize=settings).documents)
    assert web["metadata"] == {
        "name": "new-web",
        "namespace": "eu",
        "labels": {"team": "shop"},
        "annotations": {"note": "a"},
    }
    assert web["spec"]["template"]["metadata"] == {"labels": {"app": "web"}}
    assert container_of(web)["image"] == "registry.example/shop:2"
    assert container_of(web)["envFrom"] == [{"configMapRef": {"name": config["metadata"]["name"]}}]
    assert config["metadata"]["name"][-10:] != before.content["metadata"]["name"][-10:]


def test_source_kustomize_reaches_hooks_of_one_name_or_of_none(shop):
    def job(hook, **names):
        pod = {"containers": [{"name": "main", "image": "shop:1"}], "serviceAccountName": "runner"}
        metadata = names | {"annotations": {"helm.sh/hook": hook}}
        return to_yaml(
            {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": {"spec": pod}}}
        )

    jobs = [
        job("pre-install", name="migrate"),
        job("pre-upgrade", name="migrate"),
        job("post-install", generateName="seed-"),
    ]
    patches = [
        {"patch": manifest("runner", "ServiceAccount", automountServiceAccountToken=False)},
        {"patch": "- {op: add, path: /metadata/annotations, value: {a: b}}", "target": {"name": "seed-"}},
        {"patch": manifest("unwanted", **{"$patch": "delete"})},
    ]
    files = {"a.yaml": "---\n".join([*jobs, manifest("runner", "ServiceAccount"), manifest("unwanted")])}
    rendered = shop(
        files, kustomize={"namePrefix": "eu-", "images": [{"name": "shop", "newTag": "2"}], "patches": patches}
    )
    *jobs, account = (one.content for one in rendered.documents)
    assert [one["metadata"] for one in jobs] == [
        {"name": "eu-migrate", "annotations": {"helm.sh/hook": "pre-install"}},
        {"name": "eu-migrate", "annotations": {"helm.sh/hook": "pre-upgrade"}},
        {"generateName": "eu-seed-", "annotations": {"a": "b"}},
    ]
    assert {(container_of(one)["image"], one["spec"]["template"]["spec"]["serviceAccountName"]) for one in jobs} == {
        ("shop:2", "eu-runner")
    }
    assert (account["metadata"], account["automountServiceAccountToken"]) == ({"name": "eu-runner"}, False)
    assert rendered.documents[1].place.startswith("a.yaml, document 2, ")
    message = 'RenderFailed: source.kustomize: no resource matches strategic merge patch "ConfigMap.v1/absent"'
    assert shop.failure(kustomize={"patches": [{"patch": manifest("absent")}]}) == message


def test_references_are_limited_in_length_and_number(shop, monkeypatch):
    files = {
        "long/kustomization.yaml": kustomization(resources=[f"{shop.server.origin}/{'_git/a' * 1000}\n"]),
        "many/kustomization.yaml": kustomization(patchesStrategicMerge=[label("a")] * 21),
    }
    assert shop.failure(files, "long").endswith("a path or URL is longer than the limit of 4,000 characters")
    monkeypatch.setattr(checkouts, "MAX_FILES", 20)
    assert "more than the limit of 20 files" in shop.failure(path="many")


def test_a_key_that_is_a_number_is_explained(shop):
    ports = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: ports}\ndata:\n  9000: shop/web:80\n"
    assert shop.failure({"kustomization.yaml": kustomization(resources=["a.yaml"]), "a.yaml": ports}) == (
        "RenderFailed: kustomization.yaml: an object has a key that is not text; quote keys such as 9000 and true"
    )


def test_a_full_disk_is_named_without_a_path(shop, monkeypatch):
    def full(path, content):
        raise OSError(errno.ENOSPC, "No space left on device", str(path))

    shop.latest = shop.snapshot({"kustomization.yaml": kustomization(resources=["a.yaml"]), "a.yaml": manifest("a")})
    monkeypatch.setattr(Path, "write_bytes", full)
    assert shop.failure() == "FetchFailed: The server cannot lay out the source's files: No space left on device."


def test_an_error_that_quotes_much_is_shortened_quickly(shop):
    name = "(" + 'resid.ResId{Kind:""' * 700 + "literal sources []: invalid literal source " * 1000
    content = kustomization(resources=["a.yaml"], patches=[{"target": {"name": name}, "patch": json_patch("a")}])
    shop.latest, started = shop.snapshot({"kustomization.yaml": content, "a.yaml": manifest("a")}), time.thread_time()
    assert "error parsing regexp" in shop.failure()
    assert time.thread_time() - started < 3


def test_the_documented_overlay_renders(shop):
    page = (Path(__file__).parents[2] / "docs/sources.md").read_text()
    [settings] = read_documents(re.search(r"```yaml\n(kustomize:.*?)```", page, re.DOTALL)[1].encode())
    web = read_object(deployment())
    web["spec"]["replicas"] = 1
    [rendered] = shop({"web.yaml": to_yaml(web)}, **settings.content).documents
    assert (rendered.content["spec"]["replicas"], container_of(rendered.content)["image"]) == (3, "shop:1.4.2")
