"""Keeps one copy of each original, until someone takes the copy over by its label."""

from collections.abc import Iterator

from reconcilers import (
    Apply,
    Child,
    Delete,
    Edit,
    FieldError,
    Intent,
    LabelSelector,
    Object,
    ObjectType,
    Parent,
    Stall,
    as_label_value,
    as_object_name,
    dig,
)
from reconcilers.propagation.schema import CopyStatus, Propagation, PropagationSpec, obstacle_to_reading

CONFIG_MAP = ObjectType("v1", "ConfigMap")
ROLE = "knative.dev/config-propagation"
SUCCEEDED = "ConfigMapPropagationPropagateSingleConfigMapSucceed"
FAILED = "ConfigMapPropagationPropagateSingleConfigMapFailed"
_CONTENT = ("data", "binaryData")


def validate(propagation: Parent[PropagationSpec]) -> Iterator[FieldError]:
    if obstacle := obstacle_to_reading(propagation.spec.original_namespace):
        yield FieldError("spec.originalNamespace", obstacle)


def is_copy(propagation: Propagation, live: Object) -> bool:
    return bool(dig(live, "metadata", "labels", ROLE) == "copy")


def reason_to_stop(propagation: Propagation, live: Object) -> str | None:
    return None if is_copy(propagation, live) else f"it does not have the label {ROLE}: copy"


def _originals(propagation: Propagation) -> dict[str, Object]:
    """By the name of their copy."""
    spec = propagation.spec
    if obstacle := obstacle_to_reading(spec.original_namespace):
        raise Stall(f"{spec.original_namespace} {obstacle}")
    chosen = LabelSelector(match_labels=spec.selector.match_labels).as_query()
    found = propagation.find(CONFIG_MAP, f"{ROLE}=original,{chosen}".rstrip(","), spec.original_namespace)
    return {as_object_name(f"{propagation.name}-{live['metadata']['name']}"): live for live in found}


def render(propagation: Propagation) -> Iterator[Intent]:
    originals = propagation.once(_originals)
    propagation.status.copy_configmaps = []
    for ref, live in propagation.read_owned(CONFIG_MAP):
        if ref.name not in originals:
            yield Delete(ref, "its original is gone or no longer matches")
        elif is_copy(propagation, live) and (patch := _without_extra_keys(live, originals[ref.name])):
            version = {"resourceVersion": live["metadata"]["resourceVersion"]}
            yield Edit(live, patch | {"metadata": version}, "it had keys that its original has not")
    for name, original in originals.items():
        source = as_label_value(f"{propagation.spec.original_namespace}-{original['metadata']['name']}")
        metadata = {"name": name, "labels": {ROLE: "copy", "knative.dev/config-original": source}}
        content = {part: original[part] for part in _CONTENT if original.get(part)}
        yield Apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, **content})


def _without_extra_keys(live: Object, original: Object) -> Object:
    """An apply leaves keys that someone else added."""
    extra = {part: live.get(part, {}).keys() - original.get(part, {}).keys() for part in _CONTENT}
    return {part: dict.fromkeys(keys) for part, keys in extra.items() if keys}


def observe(propagation: Propagation, child: Child) -> None:
    if child.error:
        propagation.event(FAILED, f"{child.ref}: {child.error}", warning=True)
    elif child.action not in ("", "created", "deleted") and child.intent != "edit":
        propagation.event(
            SUCCEEDED, f"{'Stopped copying to' if child.health == 'Foreign' else 'Copied to'} {child.ref}"
        )
    if child.intent == "edit":
        return
    original = dig(propagation.once(_originals).get(child.ref.name), "metadata") or {}
    source = original.get("name") or child.ref.name.removeprefix(f"{propagation.name}-")
    is_stopped = child.health == "Foreign"
    entry = CopyStatus(
        name=child.ref.name,
        source=f"{propagation.spec.original_namespace}/{source}",
        operation="Stop" if is_stopped else "Copy" if original else "Delete",
        ready="False" if child.error or not child.ready else "True",
        reason=child.error or child.message if is_stopped or not child.ready or child.error else "",
        resource_version_from_source=original.get("resourceVersion", ""),
    )
    propagation.status.copy_configmaps.append(entry)


def report(propagation: Propagation, problem: str | None) -> None:
    propagation.set_condition(
        "Propagated", not problem, "PropagationFailed" if problem else "Propagated", problem or ""
    )
