"""A Flux HelmRelease as a bundle."""

import hashlib

from controlplane.documents.values import Object
from controlplane.importing.bundles import Draft
from controlplane.importing.fields import Fields, filled
from controlplane.importing.flux import common
from controlplane.importing.flux.charts import chart_of
from controlplane.importing.originals import Original, Originals
from controlplane.importing.overlays import images_in
from controlplane.kinds.source import LONGEST_RELEASE_NAME


def drafts_of(release: Original, originals: Originals) -> list[Draft]:
    spec, own = release.spec, release.key.namespace
    namespace = spec.text("targetNamespace", own)
    if not namespace:
        release.metadata.refuse("namespace", common.NO_NAMESPACE)
    chart = chart_of(release, originals)
    references = [_values_reference(one, own, namespace) for one in spec.children("valuesFrom")]
    helm = filled(
        releaseName=_release_name(release),
        valuesFiles=chart.values_files,
        valuesFrom=references,
        values=spec.mapping("values"),
        skipCrds=_skips_crds(spec),
    )
    interval = spec.text("interval")
    source = chart.location | filled(helm=helm, kustomize=_post_rendering(spec), interval=chart.interval or interval)
    _note_behaviour(spec)
    return [common.draft_of(release, namespace, source, spec.child("driftDetection").children("ignore"))]


def _release_name(release: Original) -> str:
    default = "-".join(filter(None, [release.spec.text("targetNamespace"), release.key.name]))
    name = release.spec.text("releaseName", default)
    return (
        name if len(name) <= LONGEST_RELEASE_NAME else f"{name[:40]}-{hashlib.sha256(name.encode()).hexdigest()[:12]}"
    )


def _values_reference(reference: Fields, own: str, namespace: str) -> Object:
    target = reference.text("targetPath")
    if not reference.flag("literal") and target:
        reference.note("targetPath", "the value is taken as text, where Flux read true, 3 or {a,b} as --set does")
    return common.data_reference(reference, own, namespace) | filled(key=reference.text("valuesKey"), targetPath=target)


def _skips_crds(spec: Fields) -> bool:
    install, upgrade = spec.child("install"), spec.child("upgrade")
    on_install = install.text("crds", "Skip" if install.flag("skipCRDs") else "Create")
    on_upgrade = upgrade.text("crds", "Skip")
    is_skipped = on_install == on_upgrade == "Skip"
    if not is_skipped and on_upgrade != "CreateReplace":
        upgrade.note("crds", "Flux does not update the chart's crds folder, and a bundle does")
    return is_skipped


def _post_rendering(spec: Fields) -> Object:
    patches: list[Object] = []
    images: list[Object] = []
    for renderer in spec.children("postRenderers"):
        kustomize = renderer.child("kustomize")
        own = common.patches_in(kustomize)
        if own and images:
            kustomize.note("patches", "now come before the images of earlier post-renderers")
        patches, images = patches + own, images + images_in(kustomize)
    spec.skip_if("postRenderStrategy", "combined")
    return filled(**common.common_metadata(spec), images=images, patches=patches)


def _note_behaviour(spec: Fields) -> None:
    install, upgrade, drift = spec.child("install"), spec.child("upgrade"), spec.child("driftDetection")
    for action in (install, upgrade):
        action.refuse_if_set(
            "disableHooks", "a bundle runs the chart's hooks; take this out of the input to accept that"
        )
    upgrade.refuse_if_set(
        "preserveValues", "earlier releases' values count; put those of `helm get values` in its place"
    )
    install.note_if_set("createNamespace", "is not carried over; the namespace must exist")
    if drift.text("mode") != "enabled":
        drift.note("mode", "is not enabled; a bundle heals drift")
