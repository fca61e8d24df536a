"""Helm's and Argo CD's hook annotations."""

from typing import Any

from controlplane.documents.values import Object, dig

# By annotation: the events that are part of an install or an upgrade. Helm drops a hook whose event it does not know.
_DEPLOYING = {
    "helm.sh/hook": {"pre-install", "post-install", "pre-upgrade", "post-upgrade"},
    "argocd.argoproj.io/hook": {"presync", "sync", "postsync"},
}


def idle_hook(manifest: Object) -> str | None:
    """The annotation that makes this a hook for some other moment than an install or an upgrade, such as a test."""
    annotations = dig(manifest, "metadata", "annotations")
    for key, deploying in _DEPLOYING.items() if annotations else ():
        value = dig(annotations, key)
        if isinstance(value, str) and deploying.isdisjoint(event.strip().lower() for event in value.split(",")):
            return f"{key}: {value}"
    return None


def name_of(manifest: Object) -> Any:
    """A hook that is never applied may have only a `generateName`, which then stands for its name."""
    name = dig(manifest, "metadata", "name")
    return dig(manifest, "metadata", "generateName") if name in (None, "") and idle_hook(manifest) else name
