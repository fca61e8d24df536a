"""What is refused when a bundle is saved."""

from collections.abc import Iterator
from typing import Any

from reconcilers import FieldError, Object, Parent, check_objects, hook_of, idle_hook
from reconcilers.bundle import contents

# The common ones, for an answer at once. For any other kind, the cluster says so in the first pass.
_CLUSTER_WIDE = {
    *contents.DEFINITIONS,
    ("", "PersistentVolume"),
    ("rbac.authorization.k8s.io", "ClusterRole"),
    ("rbac.authorization.k8s.io", "ClusterRoleBinding"),
    ("admissionregistration.k8s.io", "MutatingWebhookConfiguration"),
    ("admissionregistration.k8s.io", "ValidatingWebhookConfiguration"),
}


def validate(bundle: Parent[Any]) -> Iterator[FieldError]:
    if malformed := list(check_objects(bundle.spec.objects, "spec.objects", runs_hooks=True)):
        yield from malformed
        return
    namesakes: dict[tuple[str, ...], list[int]] = {}
    for index, manifest in enumerate(bundle.spec.objects):
        if (hook := hook_of(manifest)) and not hook.events:
            continue
        field, ref = f"spec.objects[{index}]", contents.ref_of(bundle, manifest)
        may_clash = manifest["metadata"].get("name") and not idle_hook(manifest)
        earlier = namesakes.setdefault(ref.key, []) if may_clash else []
        if (first := next((n for n in earlier if _clash(bundle.spec.objects[n], manifest)), None)) is not None:
            yield FieldError(field, f"{ref} is already spec.objects[{first}]", "FieldValueDuplicate")
        earlier.append(index)
        if bundle.namespace and (ref.type.group_kind in _CLUSTER_WIDE or ref.namespace != bundle.namespace):
            outside = f"{ref.type.kind} {ref.name} lies outside the namespace {bundle.namespace}"
            yield FieldError(field, f"{outside}, and a Bundle stays inside its own; use a ClusterBundle")


def _clash(one: Object, namesake: Object) -> bool:
    """Hooks of different events may share a name."""
    first, second = hook_of(one), hook_of(namesake)
    return not (first and second and first.events.isdisjoint(second.events))


def validate_update(old: Parent[Any], new: Parent[Any]) -> Iterator[FieldError]:
    if old.spec.objects and not new.spec.objects and not new.spec.allow_empty:
        problem = f"is empty, which would remove all {len(old.spec.objects)} objects"
        yield FieldError("spec.objects", f"{problem}; if that is meant, set spec.allowEmpty")
