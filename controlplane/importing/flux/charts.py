"""Where a HelmRelease's chart comes from: its own template, a HelmChart or an OCIRepository."""

import posixpath
from dataclasses import dataclass, field

from controlplane.documents.values import Object
from controlplane.importing.fields import Fields
from controlplane.importing.flux import sources
from controlplane.importing.locations import folder
from controlplane.importing.originals import Original, Originals

_RELABELS = "to the chart's version, and a bundle does not; pods that carry the helm.sh/chart label would restart"


@dataclass(frozen=True)
class Chart:
    # `git` or `chart`, as in a source.
    location: Object = field(default_factory=dict)
    values_files: list[str] = field(default_factory=list)
    interval: str = ""


def chart_of(release: Original, originals: Originals) -> Chart:
    spec, namespace = release.spec, release.key.namespace
    if spec.has("chart") == spec.has("chartRef"):
        spec.skip("chart", "chartRef")
        spec.refuse("", "needs either chart or chartRef")
        return Chart()
    if spec.has("chart"):
        template = spec.child("chart").child("spec")
        sources.read_access(template)
        return _from_template(template, namespace, originals)
    reference = sources.follow(spec.child("chartRef"), namespace, originals, "OCIRepository", "HelmChart")
    if not (source := reference.source):
        return Chart()
    if reference.kind == "HelmChart":
        chart = _from_template(source.spec, source.key.namespace, originals)
    else:
        spec.note("chartRef", f"Flux adds the digest {_RELABELS}")
        chart = Chart({"chart": sources.registry_chart(source.spec)}, interval=source.spec.text("interval"))
    reference.check()
    return chart


def _from_template(spec: Fields, namespace: str, originals: Originals) -> Chart:
    reference = sources.follow(spec.child("sourceRef"), namespace, originals, "HelmRepository", "GitRepository")
    name, version, interval = spec.required("chart"), spec.text("version", "*"), spec.text("interval")
    follows_commits = spec.text("reconcileStrategy") == "Revision"
    spec.note_if_set("ignoreMissingValuesFiles", "a missing file is an error here; take those out of valuesFiles")
    files = [folder(one) for one in [*filter(None, [spec.text("valuesFile")]), *spec.texts("valuesFiles")]]
    defaults = posixpath.normpath(f"{folder(name)}/values.yaml") if reference.kind == "GitRepository" else "values.yaml"
    if files and defaults not in files:
        spec.refuse(
            "valuesFiles", f"in Flux they replace {defaults}, and here they add to it; list it first to accept that"
        )
    if not reference.source:
        return Chart()
    repository = reference.source.spec
    if reference.kind == "GitRepository":
        if name.endswith(".tgz"):
            spec.refuse("chart", "in Git, a bundle takes a chart's folder and no archive")
        unversioned = "every commit to the chart is now deployed, also without a new version"
        spec.note("reconcileStrategy", f"Flux adds the commit {_RELABELS}" if follows_commits else unversioned)
        location, files = {"git": sources.git_of(reference, name)}, [f"/{one}" for one in files]
    else:
        location = {"chart": {"repository": sources.chart_repository(repository), "name": name, "version": version}}
    reference.check()
    # A registry has no index to poll, so there the chart's interval is the one that counts.
    polled = repository.text("interval")
    return Chart(location, files, interval if repository.text("type") == "oci" else polled or interval)
