"""A source's `kustomize`, which Argo CD writes into the kustomization with `kustomize edit`."""

import re

from controlplane.documents.values import Object
from controlplane.documents.writing import to_yaml
from controlplane.importing.argo.environment import Environment
from controlplane.importing.fields import Fields, filled
from controlplane.importing.overlays import patches_in

# A colon before the last slash is a registry's port.
_IMAGE = re.compile(r"(?:(?P<old>[^=]+)=)?(?P<name>[^=@]+?)(?::(?P<tag>[^:/@=]+))?(?:@(?P<digest>[^=@]+))?")
_SCALED_KINDS = "Deployment|ReplicaSet|ReplicationController|StatefulSet"


def kustomize_options(kustomize: Fields, environment: Environment) -> Object:
    kustomize.note_if_set("ignoreMissingComponents", "a missing component is an error here; take those out")
    # They only let `kustomize edit` overwrite a key.
    kustomize.skip("forceCommonLabels", "forceCommonAnnotations")
    annotations = kustomize.texts_by_name("commonAnnotations")
    if kustomize.flag("commonAnnotationsEnvsubst"):
        annotations = {
            key: environment.expand(kustomize, "commonAnnotations", text) for key, text in annotations.items()
        }
    if annotations:
        kustomize.note("commonAnnotations", "are set on each object, and no longer on its pod template")
    kustomize.note_if_set("replicas", "become patches, over which the kustomization's own replicas would win")
    return filled(
        namespace=kustomize.text("namespace"),
        namePrefix=kustomize.text("namePrefix"),
        nameSuffix=kustomize.text("nameSuffix"),
        labels=_labels(kustomize, environment),
        annotations=annotations,
        components=kustomize.texts("components"),
        images=[_image(kustomize, environment.expand(kustomize, "images", one)) for one in kustomize.texts("images")],
        patches=[*patches_in(kustomize), *map(_replicas_patch, kustomize.children("replicas"))],
    )


def _labels(kustomize: Fields, environment: Environment) -> dict[str, str]:
    labels = kustomize.texts_by_name("commonLabels")
    spares_selectors, is_in_templates = kustomize.flag("labelWithoutSelector"), kustomize.flag("labelIncludeTemplates")
    if labels and (is_in_templates or not spares_selectors):
        kustomize.refuse(
            "commonLabels", "a bundle adds no label to selectors or pods; move them into the kustomization"
        )
    return {key: environment.expand(kustomize, "commonLabels", text) for key, text in labels.items()}


def _image(kustomize: Fields, text: str) -> Object:
    match = _IMAGE.fullmatch(text)
    if not match or not (match["old"] or match["tag"] or match["digest"]):
        kustomize.refuse("images", "each must read like name:tag, name@digest or name=newName:tag")
        return {}
    image = filled(
        name=match["old"] or match["name"],
        # Also the same one, since `kustomize edit` drops the newName that the kustomization has.
        newName=match["name"],
        newTag=match["tag"],
        digest=match["digest"],
    )
    # A star keeps what the kustomization says.
    return {key: value for key, value in image.items() if value != "*"}


def _replicas_patch(replicas: Fields) -> Object:
    count = str(replicas.any("count"))
    if not re.fullmatch("[0-9]{1,9}", count):
        replicas.refuse("count", "must be a whole number")
        count = "0"
    return {
        "patch": to_yaml([{"op": "add", "path": "/spec/replicas", "value": int(count)}]),
        "target": {"kind": _SCALED_KINDS, "name": replicas.required("name").replace(".", r"\.")},
    }
