"""What Argo CD's and Flux's marks on an object ask of its updates."""

from reconcilers import Object, dig

_ARGO = "argocd.argoproj.io/sync-options"
_FLUX = "kustomize.toolkit.fluxcd.io/"
_IDENTITY = ("apiVersion", "kind", "metadata", "status")


def _flux_says(metadata: Object, key: str, value: str) -> bool:
    given = (dig(metadata, section, _FLUX + key) for section in ("annotations", "labels"))
    return any(text and text.strip().lower() == value for text in given)


def allow_replacing(metadata: Object) -> bool:
    """Argo CD's `Replace=true` alone is a PUT, which deletes nothing."""
    options = (dig(metadata, "annotations", _ARGO) or "").lower().split(",")
    return "force=true" in map(str.strip, options) or _flux_says(metadata, "force", "enabled")


def set_once(manifest: Object) -> list[str]:
    """The paths that are left to others once the object exists."""
    if not _flux_says(manifest["metadata"], "ssa", "ifnotpresent"):
        return []
    return [key for key in manifest if key not in _IDENTITY and key.isidentifier()]
