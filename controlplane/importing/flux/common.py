"""What Kustomizations and HelmReleases spell alike."""

import re
from collections.abc import Iterator

from controlplane.documents.values import Object, canonical, dig
from controlplane.documents.writing import to_yaml
from controlplane.importing import overlays
from controlplane.importing.bundles import Draft, name_for
from controlplane.importing.fields import Fields, filled
from controlplane.importing.ignoring import paths_of_pointers
from controlplane.importing.originals import Key, Original

NO_NAMESPACE = "is not set; import the object as the cluster has it, or give --namespace"

_HEALTH_CHECK = ("apiVersion", "kind", "inProgress", "failed", "current")


def is_confined(spec: Fields) -> bool:
    spec.note_if_set(
        "serviceAccountName", "so this is a Bundle, which has its namespace's rights and not that account's"
    )
    return bool(spec.text("serviceAccountName"))


def draft_of(original: Original, namespace: str, source: Object, ignore: list[Fields]) -> Draft:
    spec, key = original.spec, original.key
    # The bundle is paused in any case, and suspending is the first step of a move.
    spec.skip("suspend")
    spec.note_if_set("kubeConfig", "it deploys to another cluster; apply the bundle to that one")
    if not dig(original.content, "metadata", "uid") and re.search(rb"\$\{\w", canonical(original.content.get("spec"))):
        spec.note("", "holds a ${variable}; if a parent fills that in, import the object as the cluster has it")
    checks = [filled(**{name: one.text(name) for name in _HEALTH_CHECK}) for one in spec.children("healthCheckExprs")]
    content = filled(source=source, ignoreFields=list(_ignored_fields(ignore)), healthCheckExprs=checks)
    needs = [
        Key(key.kind, one.text("namespace", key.namespace), one.required("name")) for one in spec.children("dependsOn")
    ]
    return Draft(key, name_for(key), namespace, content, is_confined(spec), spec.has("kubeConfig"), needs)


def data_reference(reference: Fields, own: str, namespace: str) -> Object:
    """Flux reads it in the object's own namespace, and a bundle in the one that it deploys to."""
    kind, name, is_optional = reference.required("kind"), reference.required("name"), reference.flag("optional")
    if own != namespace:
        # Were it still optional, a copy that was forgotten would go unnoticed.
        required = ", and is no longer optional" * is_optional
        reference.note("", f"{kind} {name} is now read in the namespace {namespace}{required}; copy it there")
    return filled(kind=kind, name=name, optional=is_optional and own == namespace)


def common_metadata(spec: Fields) -> Object:
    metadata = spec.child("commonMetadata")
    return filled(labels=metadata.texts_by_name("labels"), annotations=metadata.texts_by_name("annotations"))


def patches_in(fields: Fields) -> list[Object]:
    """With the two kinds of the beta versions, in the order that kustomize applies them."""
    merges = [{"patch": to_yaml(patch.whole())} for patch in fields.children("patchesStrategicMerge")]
    operations = [
        {"patch": to_yaml([step.whole() for step in patch.children("patch")])} | overlays.target_in(patch)
        for patch in fields.children("patchesJson6902")
    ]
    return [*merges, *overlays.patches_in(fields), *operations]


def _ignored_fields(rules: list[Fields]) -> Iterator[Object]:
    for rule in rules:
        target, paths = rule.child("target"), list(paths_of_pointers(rule, "paths"))
        kinds, names = _alternatives(target.text("kind")), _alternatives(target.text("name"))
        if not (kinds and names) or any([target.text("labelSelector"), target.text("annotationSelector")]):
            target.skip(*target)
            rule.note("", "is not carried over, since it selects by a pattern or a selector; changes will be healed")
            continue
        target.note_if_set("namespace", "is not carried over; the rule holds in every namespace")
        if any(kinds):
            target.skip("group", "version")
        yield from (filled(kind=kind, name=name, paths=paths) for kind in kinds for name in names if paths)


def _alternatives(pattern: str) -> list[str]:
    """The names that a pattern such as `(a|b)` spells out: a blank one for any, and none if it is more than that."""
    if pattern in ("", ".*"):
        return [""]
    names = pattern.removeprefix("(").removesuffix(")").replace("\\.", ".").split("|")
    return names if len(names) <= 100 and all(re.fullmatch(r"[\w.:-]+", name) for name in names) else []
