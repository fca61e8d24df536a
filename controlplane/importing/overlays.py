"""Kustomize's patches and images, which both tools spell as kustomize does."""

from controlplane.documents.values import Object
from controlplane.importing.fields import Fields, filled

_TARGET = ("group", "version", "kind", "name", "namespace", "labelSelector", "annotationSelector")


def target_in(patch: Fields) -> Object:
    """An empty target selects every object, and an absent one the object that the patch names."""
    target = patch.child("target")
    return {"target": filled(**{key: target.text(key) for key in _TARGET})} if patch.has("target") else {}


def patches_in(fields: Fields) -> list[Object]:
    patches = []
    for patch in fields.children("patches"):
        patch.refuse_if_set("path", "a patch must be given as text; or list the file in the kustomization")
        patch.refuse_if_set("options", "a patch has no options here; move it into the kustomization")
        patches.append(
            {"patch": patch.text("patch") if patch.has("path") else patch.required("patch")} | target_in(patch)
        )
    return patches


def images_in(fields: Fields) -> list[Object]:
    return [
        filled(name=image.required("name"), **{key: image.text(key) for key in ("newName", "newTag", "digest")})
        for image in fields.children("images")
    ]
