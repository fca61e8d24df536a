"""A Flux Kustomization as a bundle."""

from controlplane.documents.values import Object
from controlplane.importing.bundles import Draft
from controlplane.importing.fields import Fields, filled
from controlplane.importing.flux import common, sources
from controlplane.importing.locations import NEEDS_A_REPOSITORY
from controlplane.importing.originals import Original, Originals
from controlplane.importing.overlays import images_in


def drafts_of(kustomization: Original, originals: Originals) -> list[Draft]:
    spec, own = kustomization.spec, kustomization.key.namespace
    post_build, target = spec.child("postBuild"), spec.text("targetNamespace")
    reads_variables = bool(post_build.children("substituteFrom"))
    if not own and (reads_variables or (common.is_confined(spec) and not target)):
        kustomization.metadata.refuse("namespace", common.NO_NAMESPACE)
    # kustomize.namespace places the objects, so a ClusterBundle's own is free to be where the variables are.
    namespace = own if reads_variables and not common.is_confined(spec) else target or own or "default"
    reference = sources.follow(spec.child("sourceRef"), own, originals, "GitRepository")
    source = filled(
        git=sources.git_of(reference, spec.text("path")),
        kustomize=_kustomize(spec),
        # Its own interval is how often Flux looks for drift, which a bundle sees at once.
        interval=(reference.source and reference.source.spec.text("interval")) or spec.text("interval"),
    )
    spec.skip("interval")
    reference.check()
    _note_behaviour(spec)
    source |= _substitution(post_build, own, namespace)
    return [common.draft_of(kustomization, namespace, source, spec.children("ignore"))]


def _kustomize(spec: Fields) -> Object:
    spec.note_if_set("ignoreMissingComponents", "a missing component is an error here; take those out")
    return filled(
        namespace=spec.text("targetNamespace"),
        namePrefix=spec.text("namePrefix"),
        nameSuffix=spec.text("nameSuffix"),
        **common.common_metadata(spec),
        components=spec.texts("components"),
        images=images_in(spec),
        patches=common.patches_in(spec),
    )


def _substitution(post_build: Fields, own: str, namespace: str) -> Object:
    variables = post_build.texts_by_name("substitute")
    references = [common.data_reference(one, own, namespace) for one in post_build.children("substituteFrom")]
    always: Object = {"substitute": {}} if post_build.text("substituteStrategy") == "Always" else {}
    return always | filled(substitute=variables, substituteFrom=references)


def _note_behaviour(spec: Fields) -> None:
    if not spec.flag("prune"):
        spec.note("prune", "is off; a bundle deletes what leaves its source")
    if spec.text("deletionPolicy") == "Orphan":
        spec.note("deletionPolicy", "deleting a bundle deletes its objects; abandon it to keep them")
    spec.note_if_set("force", "is not carried over; annotate such objects controlplane.internal/replace")
    spec.note_if_set("decryption", f"keys are not copied, and only age is used; {NEEDS_A_REPOSITORY} with the age key")
    spec.note_if_set("healthChecks", "is not carried over; a bundle waits for all of its own objects, and no others")
    if spec.has("wait") and not spec.flag("wait"):
        spec.note("wait", "is off; a bundle is Ready only when its objects are healthy")
