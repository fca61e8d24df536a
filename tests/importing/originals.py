"""Objects of Argo CD and Flux, and what the import makes of them."""

from controlplane.documents.reading import Document
from controlplane.importing.conversion import convert
from reconcilers.bundle.schema import BundleSpec, ClusterBundleSpec

GIT = "https://git.example.com/shop.git"
CHARTS = "https://charts.example.com"
CHART = {"repoURL": CHARTS, "chart": "shop", "targetRevision": "1.2.x"}
FOLDER = {"repoURL": GIT, "path": "deploy"}


def made(api_version, kind, name, namespace, spec):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": namespace}, "spec": spec}


def application(source=None, name="shop", namespace="argocd", kind="Application", **spec):
    usual = {
        "project": "default",
        "source": source,
        "destination": {"server": "https://kubernetes.default.svc", "namespace": "shop"},
        "syncPolicy": {"automated": {"prune": True, "selfHeal": True}},
    }
    return made("argoproj.io/v1alpha1", kind, name, namespace, usual | spec)


def flux_source(kind="GitRepository", name="main", namespace="apps", **spec):
    url = {"GitRepository": GIT, "HelmRepository": CHARTS, "OCIRepository": "oci://registry.example.com/charts/shop"}
    return made("source.toolkit.fluxcd.io/v1", kind, name, namespace, {"url": url.get(kind), "interval": "5m"} | spec)


def kustomization(name="shop", namespace="apps", **spec):
    usual = {
        "sourceRef": {"kind": "GitRepository", "name": "main"},
        "path": "./deploy",
        "prune": True,
        "interval": "1h",
    }
    return made("kustomize.toolkit.fluxcd.io/v1", "Kustomization", name, namespace, usual | spec)


def template(kind="HelmRepository", chart="shop", **spec):
    return {"spec": {"chart": chart, "sourceRef": {"kind": kind, "name": "main"}} | spec}


def release(name="shop", namespace="apps", **spec):
    usual = {
        "chart": None if "chartRef" in spec else template(),
        "interval": "1h",
        "driftDetection": {"mode": "enabled"},
        "upgrade": {"crds": "CreateReplace"},
    }
    return made("helm.toolkit.fluxcd.io/v2", "HelmRelease", name, namespace, usual | spec)


class Imported:
    def __init__(self, *objects, namespace=""):
        conversion = convert([Document(one, f"document {n}") for n, one in enumerate(objects, 1)], namespace)
        self.bundles, self.refused = conversion.bundles, conversion.refused
        self.report = "\n".join(conversion.report)
        self.notes = [line.removeprefix("  note: ") for line in conversion.report if line.startswith("  note: ")]
        self.errors = [line.removeprefix("  error: ") for line in conversion.report if line.startswith("  error: ")]
        for bundle in self.bundles:
            (BundleSpec if bundle["kind"] == "Bundle" else ClusterBundleSpec).from_document(bundle["spec"])

    @property
    def bundle(self):
        assert len(self.bundles) == 1, self.report
        return self.bundles[0]

    @property
    def source(self):
        return self.bundle["spec"]["source"]

    @property
    def noted(self):
        return {note.partition(": ")[0] for note in self.notes}

    @property
    def names(self):
        return [bundle["metadata"]["name"] for bundle in self.bundles]

    def is_refused_for(self, field):
        return not self.bundles and self.refused > 0 and any(error.startswith(f"{field}: ") for error in self.errors)
