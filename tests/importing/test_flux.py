"""Flux's Kustomizations and HelmReleases, with its defaults and its order of precedence."""

import hashlib

import pytest

from tests.importing.originals import CHARTS, GIT, Imported, flux_source, kustomization, release, template

REPOSITORY = flux_source("HelmRepository")
FROM_REGISTRY = release(chartRef={"kind": "OCIRepository", "name": "main"})
PATCH = {"patch": "- {op: remove, path: /a}", "target": {"kind": "Service", "labelSelector": "a=b"}}
IMAGE = {"name": "app", "newTag": "2"}


def test_a_kustomization():
    same = {"namePrefix": "a-", "components": ["../b"], "images": [IMAGE], "patches": [PATCH]}
    checks = [{"apiVersion": "example.com/v1", "kind": "Database", "current": "status.ready"}]
    variables = {"substitute": {"region": "eu"}, "substituteFrom": [{"kind": "Secret", "name": "a", "optional": True}]}
    given = kustomization(
        targetNamespace="shop",
        commonMetadata={"labels": {"a": "b"}},
        postBuild=variables,
        healthCheckExprs=checks,
        **same,
    )
    imported = Imported(given, flux_source())
    assert imported.bundle["spec"] == {
        # Where Flux read the Secret.
        "namespace": "apps",
        "source": {
            "git": {"url": GIT, "ref": "master", "path": "deploy"},
            "kustomize": {"namespace": "shop", "labels": {"a": "b"}} | same,
            "interval": "5m",
            **variables,
        },
        "healthCheckExprs": checks,
    }
    assert imported.notes == []


@pytest.mark.parametrize(
    ("post_build", "substitute"), [({"substitute": {}}, None), ({"substituteStrategy": "Always"}, {})]
)
def test_substitution_is_off_without_variables(post_build, substitute):
    assert Imported(kustomization(postBuild=post_build), flux_source()).source.get("substitute") == substitute


@pytest.mark.parametrize(
    ("ref", "chosen"),
    [
        ({"branch": "main"}, "main"),
        ({"branch": "main", "tag": "v1"}, "v1"),
        ({"semver": "1.x", "name": "refs/pull/1/head"}, "refs/pull/1/head"),
        ({"name": "refs/heads/a", "commit": "a" * 40}, "a" * 40),
    ],
)
def test_which_ref_counts(ref, chosen):
    assert Imported(kustomization(), flux_source(ref=ref)).source["git"]["ref"] == chosen


@pytest.mark.parametrize(
    "spec",
    [
        {"ref": {"semver": "1.x", "tag": "v1"}},
        {"include": [{"repository": {"name": "other"}}]},
        {"recurseSubmodules": True},
        {"ignore": "/deploy/dev/"},
        {"ignore": "secret-*.yaml"},
        {"ignore": "/*\n!/deploy/prod"},
        {"sparseCheckout": ["deploy/prod"]},
    ],
)
def test_a_repository_that_would_give_other_files_gives_no_bundle(spec):
    assert Imported(kustomization(), flux_source(**spec)).is_refused_for("spec.sourceRef")


@pytest.mark.parametrize(
    "spec", [{"ignore": "# all\n/*\n!/deploy\n/deploy/**/*.md\n"}, {"ignore": "/docs/"}, {"sparseCheckout": ["deploy"]}]
)
def test_filters_that_spare_the_path_are_no_obstacle(spec):
    assert Imported(kustomization(), flux_source(**spec)).source["git"]["path"] == "deploy"


def test_a_source_is_looked_for_in_the_right_namespace():
    elsewhere = flux_source(namespace="flux-system")
    imported = Imported(kustomization(), elsewhere)
    assert imported.errors == ["spec.sourceRef: GitRepository apps/main is not in the input; give it too"]
    reference = {"kind": "GitRepository", "name": "main", "namespace": "flux-system"}
    assert Imported(kustomization(sourceRef=reference), elsewhere).source["git"]["url"] == GIT


def test_manifests_from_a_registry_get_no_bundle():
    given = kustomization(sourceRef={"kind": "OCIRepository", "name": "main"})
    assert Imported(given, flux_source("OCIRepository")).is_refused_for("spec.sourceRef.kind")


def test_behaviour_that_will_differ_is_named():
    secret = {"secretRef": {"name": "a"}}
    given = kustomization(prune=False, force=True, decryption={"provider": "sops"} | secret, kubeConfig=secret)
    imported = Imported(given, flux_source(verify=secret, **secret))
    assert imported.noted == {
        f"spec.{one}" for one in ("prune", "force", "decryption", "kubeConfig", "secretRef", "verify")
    }
    assert imported.refused == 0


def test_a_release():
    given = release(
        chart=template(version="1.2.x", valuesFiles=["values.yaml", "./prod.yaml"]),
        values={"a": {"b": None}},
        valuesFrom=[{"kind": "Secret", "name": "a", "valuesKey": "b", "targetPath": "c.d", "literal": True}],
        postRenderers=[{"kustomize": {"patches": [PATCH]}}, {"kustomize": {"images": [IMAGE]}}],
    )
    imported = Imported(given, REPOSITORY)
    assert imported.bundle["spec"] == {
        "namespace": "apps",
        "source": {
            "chart": {"repository": CHARTS, "name": "shop", "version": "1.2.x"},
            "helm": {
                "releaseName": "shop",
                "valuesFiles": ["values.yaml", "prod.yaml"],
                "valuesFrom": [{"kind": "Secret", "name": "a", "key": "b", "targetPath": "c.d"}],
                "values": {"a": {"b": None}},
            },
            "kustomize": {"images": [IMAGE], "patches": [PATCH]},
            "interval": "5m",
        },
    }
    assert imported.notes == []


@pytest.mark.parametrize(
    ("spec", "name"),
    [
        ({"targetNamespace": "prod"}, "prod-shop"),
        ({"targetNamespace": "apps"}, "apps-shop"),
        ({"targetNamespace": "prod", "releaseName": "store"}, "store"),
        ({"targetNamespace": "a" * 50}, f"{'a' * 40}-{hashlib.sha256(b'a' * 50 + b'-shop').hexdigest()[:12]}"),
    ],
)
def test_the_release_keeps_its_name(spec, name):
    imported = Imported(release(**spec), REPOSITORY)
    assert imported.source["helm"]["releaseName"] == name
    assert imported.bundle["spec"]["namespace"] == spec["targetNamespace"]


def test_values_in_another_namespace_cannot_go_missing_unnoticed():
    given = release(targetNamespace="prod", valuesFrom=[{"kind": "Secret", "name": "a", "optional": True}])
    imported = Imported(given, REPOSITORY)
    assert imported.source["helm"]["valuesFrom"] == [{"kind": "Secret", "name": "a"}]
    assert "Secret a is now read in the namespace prod" in imported.report


def test_a_chart_in_git_has_its_files_from_the_top():
    chart = template(
        "GitRepository", "./charts/shop", valuesFiles=["charts/shop/values.yaml", "prod.yaml"], version="*"
    )
    source = Imported(release(chart=chart), flux_source()).source
    assert source["git"] == {"url": GIT, "ref": "master", "path": "charts/shop"}
    assert source["helm"]["valuesFiles"] == ["/charts/shop/values.yaml", "/prod.yaml"]


def test_a_registry_is_polled_at_the_charts_interval():
    registry = flux_source("HelmRepository", type="oci", url="oci://registry.example.com/charts")
    source = Imported(release(chart=template(interval="9m")), registry).source
    assert source["chart"] == {"repository": "oci://registry.example.com/charts", "name": "shop", "version": "*"}
    assert source["interval"] == "9m"


@pytest.mark.parametrize(
    ("ref", "version"),
    [(None, "latest"), ({"semver": "1.x", "digest": "sha256:a"}, "sha256:a"), ({"tag": "a", "semver": "1.x"}, "1.x")],
)
def test_an_oci_repository(ref, version):
    imported = Imported(FROM_REGISTRY, flux_source("OCIRepository", ref=ref))
    assert imported.source["chart"] == {
        "repository": "oci://registry.example.com/charts",
        "name": "shop",
        "version": version,
    }
    assert "helm.sh/chart" in imported.report


def test_a_filter_on_tags_gets_no_bundle():
    ref = {"semver": "*", "semverFilter": "rc"}
    assert Imported(FROM_REGISTRY, flux_source("OCIRepository", ref=ref)).is_refused_for("spec.chartRef")


def test_a_helm_chart_names_its_source_in_its_own_namespace():
    chart = flux_source("HelmChart", "shop", "charts", **template(version="2.x")["spec"])
    given = release(chartRef={"kind": "HelmChart", "name": "shop", "namespace": "charts"})
    imported = Imported(given, chart, flux_source("HelmRepository", namespace="charts"))
    assert (imported.source["chart"]["version"], imported.notes) == ("2.x", [])


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({"upgrade": {"disableHooks": True}}, "spec.upgrade.disableHooks"),
        ({"upgrade": {"preserveValues": True}}, "spec.upgrade.preserveValues"),
        ({"chart": template(valuesFiles=["prod.yaml"])}, "spec.chart.spec.valuesFiles"),
        ({"chart": None}, "spec"),
        ({"releaseName": "Shop"}, "the bundle's spec.source.helm.releaseName"),
        ({"namespace": None}, "metadata.namespace"),
    ],
)
def test_a_release_that_would_deploy_something_else_gets_no_bundle(spec, field):
    assert Imported(release(**spec), REPOSITORY).is_refused_for(field)


@pytest.mark.parametrize(("upgrade", "skips"), [(None, True), ({"crds": "CreateReplace"}, None)])
def test_crds_are_skipped_only_if_flux_never_applied_them(upgrade, skips):
    assert (
        Imported(release(install={"crds": "Skip"}, upgrade=upgrade), REPOSITORY).source["helm"].get("skipCrds") is skips
    )


def test_drift_rules():
    rules = [
        {"paths": ["/spec/replicas"], "target": {"group": "apps", "kind": "(Deployment|StatefulSet)"}},
        {"paths": ["/data"], "target": {"name": "web-.*"}},
        {"paths": [""]},
    ]
    imported = Imported(release(driftDetection={"mode": "enabled", "ignore": rules}), REPOSITORY)
    kept = [{"kind": kind, "paths": ["spec.replicas"]} for kind in ("Deployment", "StatefulSet")]
    assert imported.bundle["spec"]["ignoreFields"] == kept
    assert imported.noted == {"spec.driftDetection.ignore[1]", "spec.driftDetection.ignore[2].paths"}


def test_a_tenant_gets_a_bundle_and_dependencies_follow():
    tenant = kustomization("tenant", serviceAccountName="tenant")
    later = kustomization(dependsOn=[{"name": "tenant"}, {"name": "base", "namespace": "infra"}])
    imported = Imported(tenant, later, flux_source())
    assert [(one["kind"], one["metadata"].get("namespace")) for one in imported.bundles] == [
        ("Bundle", "apps"),
        ("ClusterBundle", None),
    ]
    assert imported.bundles[1]["spec"]["dependsOn"] == [
        {"kind": "Bundle", "namespace": "apps", "name": "tenant.apps.kustomization"},
        {"kind": "ClusterBundle", "name": "base.infra.kustomization"},
    ]
    assert "waits until ClusterBundle base.infra.kustomization exists" in imported.report


def test_a_cycle_costs_only_its_members():
    members = [kustomization(one, dependsOn=[{"name": other}]) for one, other in ("ab", "ba", "cc")]
    imported = Imported(*members, kustomization("d"), flux_source())
    assert (imported.names, imported.refused) == (["d.apps.kustomization"], 3)


def test_parents_and_children_are_named():
    parent = kustomization() | {
        "status": {"inventory": {"entries": [{"id": "apps_shop_helm.toolkit.fluxcd.io_HelmRelease"}]}}
    }
    child = release()
    marks = {"kustomize.toolkit.fluxcd.io/name": "shop", "kustomize.toolkit.fluxcd.io/namespace": "apps"}
    child["metadata"]["labels"] = marks | {"team": "a"}
    imported = Imported(parent, child, flux_source(), REPOSITORY)
    assert "deploys HelmRelease apps/shop; take those out" in imported.report
    assert "Kustomization apps/shop manages this object" in imported.report
    assert imported.bundles[1]["metadata"]["labels"] == {"team": "a"}
