"""Argo CD's Applications, with its defaults and its order of precedence."""

import pytest

from tests.importing.originals import CHART, CHARTS, FOLDER, GIT, Imported, application, made

VALUES = {"repoURL": GIT, "targetRevision": "main", "ref": "values"}


def with_helm(source=CHART, **helm):
    return Imported(application(source | {"helm": helm}))


def test_a_folder_is_paused_adopting_and_not_recursive():
    assert Imported(application(FOLDER)).bundle == {
        "apiVersion": "controlplane.internal/v1",
        "kind": "ClusterBundle",
        "metadata": {
            "name": "shop",
            "annotations": {
                "controlplane.internal/paused": "Imported from Application argocd/shop",
                "controlplane.internal/adopt": "true",
            },
        },
        "spec": {
            "namespace": "shop",
            "source": {"git": {"url": GIT, "ref": "HEAD", "path": "deploy"}, "directory": {"recurse": False}},
        },
    }


def test_directory_options():
    directory = {"recurse": True, "include": "{*.yml,*.yaml}", "exclude": "dev/*", "jsonnet": {}}
    imported = Imported(application(FOLDER | {"directory": directory}))
    assert imported.source["directory"] == {"recurse": True, "include": ["{*.yml,*.yaml}"], "exclude": ["dev/*"]}
    assert imported.noted == {"spec.source.path"}
    assert ".argocd-source" in imported.report


@pytest.mark.parametrize(
    ("source", "repository"),
    [
        (CHART, CHARTS),
        (CHART | {"repoURL": "registry.example.com/charts"}, "oci://registry.example.com/charts"),
        (CHART | {"repoURL": "oci://registry.example.com/charts/shop"}, "oci://registry.example.com/charts"),
        (
            CHART | {"repoURL": "oci://registry.example.com/shop", "chart": None, "path": "."},
            "oci://registry.example.com",
        ),
    ],
)
def test_charts(source, repository):
    assert Imported(application(source)).source == {
        "chart": {"repository": repository, "name": "shop", "version": "1.2.x"},
        "helm": {"releaseName": "shop"},
    }


def test_a_folder_that_may_be_a_chart_keeps_its_release_name_under_another_bundle_name():
    imported = Imported(application(FOLDER, namespace="team"))
    assert (imported.names, imported.source["helm"]) == (["shop.team.application"], {"releaseName": "shop"})
    known = application(FOLDER, namespace="team") | {"status": {"sourceType": "Kustomize"}}
    assert list(Imported(known).source) == ["git"]


def test_values_object_replaces_values_and_parameters_win():
    imported = with_helm(
        releaseName="store",
        values="lost: 1",
        valuesObject={"image": {"tag": "a", "name": "b"}, "hosts": [{"name": "a"}, {"name": "b"}]},
        parameters=[{"name": "image.tag", "value": "c"}, {"name": "hosts[1].port", "value": "80"}],
        skipCrds=True,
    )
    assert imported.source["helm"] == {
        "releaseName": "store",
        "values": {"image": {"tag": "c", "name": "b"}, "hosts": [{"name": "a"}, {"name": "b", "port": 80}]},
        "skipCrds": True,
    }
    assert imported.noted == {"spec.source.helm.values"}


def test_values_text_is_read_as_helm_reads_it():
    assert with_helm(values="---\na: 1\na: yes\nb: null\n").source["helm"]["values"] == {"a": True, "b": None}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("TRUE", True),
        ("null", None),
        ("0", 0),
        ("-12", -12),
        ("007", "007"),
        ("1.10", "1.10"),
        ("yes", "yes"),
        ("", ""),
        ("12345678", "12345678"),
        ("a,b=c", "a,b=c"),
        (r"a\,b\\c\d", r"a,b\cd"),
        (r"{a,2,b\,c}", ["a", 2, "b,c"]),
        ("$ARGOCD_APP_NAME.${ARGOCD_APP_NAMESPACE}-$ARGOCD_APP_SOURCE_TARGET_REVISION", "shop.shop-1.2.x"),
        ("$$a $unknown.$", "$a .$"),
    ],
)
def test_a_parameter_is_typed_as_by_set(text, value):
    values = with_helm(parameters=[{"name": r"a.example\.com/b", "value": text}]).source["helm"]["values"]
    assert values == {"a": {"example.com/b": value}}
    assert type(values["a"]["example.com/b"]) is type(value)


def test_forced_strings_stay_text_and_come_last():
    parameters = [{"name": "a", "value": "true", "forceString": True}, {"name": "a", "value": "1"}]
    assert with_helm(parameters=parameters).source["helm"]["values"] == {"a": "true"}


def test_value_files_from_a_ref():
    chart = CHART | {"helm": {"valueFiles": ["values.yaml", "$values/env/$ARGOCD_APP_NAME.yaml", "$values/b.yaml"]}}
    imported = Imported(application(sources=[chart, VALUES]))
    assert (imported.names, imported.notes) == (["shop"], [])
    assert imported.source["git"] == {"url": GIT, "ref": "main"}
    assert imported.source["helm"]["valuesFiles"] == ["/env/shop.yaml", "/b.yaml"]


def test_a_chart_in_git_may_take_files_from_a_ref_to_its_own_repository():
    chart = FOLDER | {"targetRevision": "main", "helm": {"valueFiles": ["../a.yaml", "$values/b.yaml"]}}
    source = Imported(application(sources=[chart, VALUES | {"repoURL": GIT.removesuffix(".git")}])).source
    assert (source["git"]["path"], source["helm"]["valuesFiles"]) == ("deploy", ["../a.yaml", "/b.yaml"])


@pytest.mark.parametrize(
    "source",
    [
        CHART | {"helm": {"valueFiles": ["in-chart.yaml", "$values/b.yaml"]}},
        CHART | {"helm": {"valueFiles": ["$other/b.yaml"]}},
        FOLDER | {"targetRevision": "v2", "helm": {"valueFiles": ["$values/b.yaml"]}},
    ],
)
def test_value_files_must_have_one_home(source):
    assert Imported(application(sources=[source, VALUES])).is_refused_for("spec.sources[0].helm.valueFiles")


def test_each_source_that_makes_objects_is_a_bundle_or_none_is():
    assert Imported(application(sources=[CHART, VALUES, FOLDER])).names == [
        "shop.argocd.source-1",
        "shop.argocd.source-3",
    ]
    assert Imported(application(sources=[CHART, FOLDER | {"plugin": {}}])).is_refused_for("spec.sources[1].plugin")


@pytest.mark.parametrize(
    ("text", "image"),
    [
        ("app:2", {"name": "app", "newName": "app", "newTag": "2"}),
        (
            "host:5000/app:2@sha256:ab",
            {"name": "host:5000/app", "newName": "host:5000/app", "newTag": "2", "digest": "sha256:ab"},
        ),
        ("app@sha256:ab", {"name": "app", "newName": "app", "digest": "sha256:ab"}),
        ("app=example.com:5000/new", {"name": "app", "newName": "example.com:5000/new"}),
        ("app:1=new:$ARGOCD_APP_NAME", {"name": "app:1", "newName": "new", "newTag": "shop"}),
        ("app=*:2", {"name": "app", "newTag": "2"}),
    ],
)
def test_images(text, image):
    assert Imported(application(FOLDER | {"kustomize": {"images": [text]}})).source["kustomize"] == {"images": [image]}


def test_kustomize_options():
    patch = {"patch": "- {op: remove, path: /a}", "target": {"kind": "Service"}}
    same = {"namePrefix": "a-", "nameSuffix": "-b", "namespace": "c", "components": ["../d"]}
    options = {"commonLabels": {"app": "$ARGOCD_APP_NAME"}, "labelWithoutSelector": True, "patches": [patch]}
    source = FOLDER | {"kustomize": same | options | {"replicas": [{"name": "web", "count": 3}]}}
    kustomize = Imported(application(source)).source["kustomize"]
    first, replicas = kustomize.pop("patches")
    assert (kustomize, first) == (same | {"labels": {"app": "shop"}}, patch)
    assert (replicas["target"]["name"], replicas["patch"]) == ("web", "- op: add\n  path: /spec/replicas\n  value: 3\n")


@pytest.mark.parametrize(
    ("source", "field"),
    [
        (FOLDER | {"plugin": {"name": "tanka"}}, "plugin"),
        (FOLDER | {"directory": {"jsonnet": {"libs": ["vendor"]}}}, "directory.jsonnet"),
        (FOLDER | {"targetRevision": "v1.x"}, "targetRevision"),
        (FOLDER | {"targetRevision": ">=1.0.0"}, "targetRevision"),
        (FOLDER | {"targetRevision": 1.1}, "targetRevision"),
        (FOLDER | {"kustomize": {"commonLabels": {"a": "b"}}}, "kustomize.commonLabels"),
        (FOLDER | {"kustomize": {"images": ["app:$ARGOCD_APP_REVISION_SHORT"]}}, "kustomize.images"),
        (FOLDER | {"kustomize": {"patches": [{"path": "a.yaml"}]}}, "kustomize.patches[0].path"),
        ({"repoURL": "oci://example.com/shop", "path": "deploy"}, "path"),
        (CHART | {"helm": {"fileParameters": [{"name": "a", "path": "b"}]}}, "helm.fileParameters"),
        (CHART | {"helm": {"valueFiles": ["https://example.com/a.yaml"]}}, "helm.valueFiles"),
        (CHART | {"helm": {"valueFiles": ["env/*.yaml"]}}, "helm.valueFiles"),
        (CHART | {"helm": {"values": "a: ["}}, "helm.values"),
        (CHART | {"helm": {"namespace": "other"}}, "helm.namespace"),
        (CHART | {"helm": {"parameters": [{"name": "a[x]", "value": "1"}]}}, "helm.parameters[0]"),
        (CHART | {"helm": {"valueFiles": ["a.yaml"], "parameters": [{"name": "a[1]"}]}}, "helm.parameters[0]"),
    ],
)
def test_what_would_deploy_something_else_gets_no_bundle(source, field):
    assert Imported(application(source)).is_refused_for(f"spec.source.{field}")


def test_a_plugin_that_argo_cd_discovered_gets_no_bundle():
    assert Imported(application(FOLDER) | {"status": {"sourceType": "Plugin"}}).is_refused_for("spec.source.plugin")


@pytest.mark.parametrize(
    ("policy", "noted"),
    [
        (None, {"automated"}),
        ({"automated": {}}, {"automated.prune", "automated.selfHeal"}),
        ({"automated": {"enabled": False, "prune": True}}, {"automated"}),
        ({"automated": {"prune": True, "selfHeal": True}, "syncOptions": ["ServerSideApply=true"]}, set()),
        ({"syncOptions": ["Replace=true"], "retry": {"limit": 1}}, {"automated", "syncOptions", "retry"}),
    ],
)
def test_a_sync_policy_that_will_differ_is_named(policy, noted):
    assert Imported(application(CHART, syncPolicy=policy)).noted == {f"spec.syncPolicy.{one}" for one in noted}


def test_ignored_differences():
    rule = {
        "group": "apps",
        "kind": "Deployment",
        "name": "web",
        "jsonPointers": ["/spec/replicas", "/metadata/annotations/example.com~1a", "/webhooks/0/rules", "/args/0"],
        "jqPathExpressions": [
            ".webhooks[]?.clientConfig.caBundle",
            '.spec.containers[] | select(.name == "app") | .image',
            '.data["tls.crt"]',
            '.rules[] | select(.a | startswith("b"))',
        ],
    }
    imported = Imported(application(CHART, ignoreDifferences=[rule]))
    paths = [
        *("spec.replicas", "metadata.annotations[example.com/a]", "webhooks[*].rules"),
        *("webhooks[*].clientConfig.caBundle", "spec.containers[name=app].image", "data[tls.crt]"),
    ]
    assert imported.bundle["spec"]["ignoreFields"] == [{"kind": "Deployment", "name": "web", "paths": paths}]
    assert [note.split(" ")[2] for note in imported.notes] == ["3", "4", "4"]


def test_another_cluster_is_named_also_in_the_pause():
    imported = Imported(application(CHART, destination={"name": "prod"}))
    assert "is prod" in imported.report
    assert "another cluster" in imported.bundle["metadata"]["annotations"]["controlplane.internal/paused"]


def test_a_project_without_cluster_wide_rights_gives_a_bundle():
    app, project = application(CHART, project="team"), made("argoproj.io/v1alpha1", "AppProject", "team", "argocd", {})
    bundle = Imported(app, project).bundle
    assert (bundle["kind"], bundle["metadata"]["namespace"]) == ("Bundle", "shop")
    assert "give its AppProject" in Imported(app).report


def test_an_application_set_counts_through_its_applications():
    generator, app = application(name="all", kind="ApplicationSet"), application(CHART)
    assert Imported(generator, app).refused == 1
    app["metadata"] |= {
        "ownerReferences": [{"kind": "ApplicationSet", "name": "all"}],
        "finalizers": ["resources-finalizer.argocd.argoproj.io"],
    }
    imported = Imported(generator, app)
    assert (imported.refused, imported.names) == (0, ["shop"])
    assert "ApplicationSet all manages this object" in imported.report
    assert "metadata.finalizers" in imported.noted
