"""Makes what a step rendered into exactly what is applied."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from controlplane.apply import controlled, quirks, sharing
from controlplane.apply.access import Digest
from controlplane.apply.labels import OWNER_LABEL
from controlplane.apply.patches import nested
from controlplane.clusters.references import ObjectRef, ObjectType
from controlplane.documents.values import Object, canonical, field_path, merge_patch
from controlplane.kinds.intents import Apply
from controlplane.kinds.registry import AnyProvider

_METADATA_WE_SEND = ("name", "labels", "annotations", "finalizers", "ownerReferences")


@dataclass(frozen=True)
class Desired:
    """Nothing may change its manifest, which shares parts with what the step rendered."""

    ref: ObjectRef
    manifest: Object
    digest: str
    ignore: Sequence[str] = ()
    # Parts of `ignore`: as a person wrote them, and what was taken out of the manifest as a controller's.
    asked_to_ignore: Sequence[str] = ()
    controlled_fields: Sequence[str] = ()
    # Whose the whole object is, if it is not for us to apply.
    controller: str = ""
    # Digests of its entries in a map or list that others add to as well.
    entries: Sequence[str] = ()
    # Paths of secret values, besides a Secret's data.
    sensitive: Sequence[str] = ()
    # The caller judged the very version that it read, and a later one may be one to let go of.
    pins_version: bool = False
    rolls_back_to: int = 0
    may_replace: bool = False

    def has_content_of(self, digest: str) -> bool:
        """Whether the step rendered the same then, whoever owned it and whatever was ignored."""
        return digest.partition(".")[0] == self.digest.partition(".")[0]


def sensitive_paths(provider: AnyProvider, object_type: ObjectType) -> list[str]:
    owns = provider.owned(object_type)
    return list(owns.sensitive) if owns else []


def secret_paths(provider: AnyProvider, object_type: ObjectType) -> list[str]:
    return sensitive_paths(provider, object_type) + (["data", "stringData"] if object_type == quirks.SECRET else [])


def controller_of(intent: Apply, ref: ObjectRef, provider: AnyProvider) -> str:
    """Only for people's manifests, which may be exports. A kind that renders an owner reference means it."""
    return controlled.controller_of(ref, intent.manifest) if provider.parent.takes_manifests else ""


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value


def _as_kubectl_sends(manifest: Object) -> Object:
    """It drops every key whose value is null, except that a null annotation of the object itself is empty."""
    if b"null" not in canonical(manifest):
        return manifest
    sent: Object = _without_nulls(manifest)
    if isinstance(annotations := manifest["metadata"].get("annotations"), dict):
        sent["metadata"]["annotations"] = {key: "" if text is None else text for key, text in annotations.items()}
    return sent


def prepare(intent: Apply, ref: ObjectRef, provider: AnyProvider, owner_labels: Object, digest: Digest) -> Desired:
    sent = intent.manifest["metadata"]
    metadata = {key: sent[key] for key in _METADATA_WE_SEND if sent.get(key)}
    if ref.namespace:
        metadata["namespace"] = ref.namespace
    # Charts print `data: null`, which would claim the whole of what others add there.
    rendered = {key: value for key, value in intent.manifest.items() if key != "status" and value is not None} | {
        "metadata": metadata
    }
    sendable = _as_kubectl_sends(rendered)
    manifest = quirks.normalised(ref.type, sendable)
    ignore = [quirks.as_normalised(ref.type, path) for path in intent.ignore]
    ignore += quirks.filled_in_by_the_cluster(ref.type, manifest)
    # Inventories hold digests of the manifest as rendered. One of what we send would have objects applied anew
    # whenever we learn to send something better.
    content = digest(manifest if sendable is rendered else quirks.normalised(ref.type, rendered))
    paths = controlled.fields_in(ref, manifest)
    for path in paths:
        manifest = merge_patch(manifest, nested(path, None))
    labels = manifest["metadata"].get("labels", {}) | owner_labels
    fields = list(map(field_path, paths))
    return Desired(
        ref,
        manifest | {"metadata": manifest["metadata"] | {"labels": labels}},
        f"{content}.{digest([owner_labels[OWNER_LABEL], ignore])[:8]}",
        ignore=ignore + fields,
        asked_to_ignore=intent.ignore if provider.parent.takes_manifests else (),
        controlled_fields=fields,
        controller=controller_of(intent, ref, provider),
        entries=sharing.entries_in(manifest, digest),
        sensitive=sensitive_paths(provider, ref.type),
        pins_version=provider.releases is not None,
        may_replace=intent.replace,
    )
