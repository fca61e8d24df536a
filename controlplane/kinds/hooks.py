"""Helm's and Argo CD's annotations for hooks and sync waves."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from controlplane.documents.values import Object, dig

HELM, ARGO = "helm.sh/hook", "argocd.argoproj.io/hook"
WEIGHT, WAVE = "helm.sh/hook-weight", "argocd.argoproj.io/sync-wave"
_HELM_POLICY, _ARGO_POLICY = f"{HELM}-delete-policy", f"{ARGO}-delete-policy"

_HELM_EVENTS = {f"{when}-{what}" for when in ("pre", "post") for what in ("install", "upgrade", "rollback", "delete")}
_TESTS = {"test", "test-success"}
_ARGO_EVENTS = ("PreSync", "Sync", "PostSync", "SyncFail", "PreDelete", "PostDelete", "Skip")
# By annotation: the events that are part of an install or an upgrade.
_DEPLOYING = {
    HELM: {"pre-install", "post-install", "pre-upgrade", "post-upgrade"},
    ARGO: {"presync", "sync", "postsync"},
}
_INTEGER = re.compile(r"[-+]?[0-9]{1,18}")


class DeletePolicy(StrEnum):
    """As Argo CD spells them. Helm's have hyphens for the capitals."""

    BEFORE_CREATION = "BeforeHookCreation"
    SUCCEEDED = "HookSucceeded"
    FAILED = "HookFailed"


@dataclass(frozen=True)
class Hook:
    # The annotation that makes it one, for messages.
    mark: str
    is_argo: bool
    # As its tool spells them. One without any never runs.
    events: frozenset[str]
    weight: int
    policies: frozenset[DeletePolicy]


def _words(annotations: Any, key: str) -> set[str]:
    text = dig(annotations, key)
    return {word.strip().lower() for word in text.split(",")} if isinstance(text, str) else set()


def _integer(annotations: Any, key: str) -> int | None:
    text = dig(annotations, key)
    return int(text) if isinstance(text, str) and _INTEGER.fullmatch(text.strip()) else None


def wave_of(manifest: Object) -> int:
    annotations = manifest["metadata"].get("annotations")
    return (_integer(annotations, WAVE) or 0) if annotations else 0


def is_test(manifest: Object) -> bool:
    """Whether Helm runs it for tests alone."""
    events = _words(dig(manifest, "metadata", "annotations"), HELM)
    return bool(events) and events <= _TESTS


def hook_of(manifest: Object) -> Hook | None:
    """With both tools' annotations it is Argo CD's, unless it is a test."""
    if not (annotations := dig(manifest, "metadata", "annotations")):
        return None
    helm, argo = _words(annotations, HELM), _words(annotations, ARGO)
    if not (helm or argo):
        return None
    if is_argo := bool(argo) and not is_test(manifest):
        events = set() if "skip" in argo else {event for event in _ARGO_EVENTS if event.lower() in argo}
    else:
        # Helm drops a hook that names an event which it does not know.
        events = helm - _TESTS if helm <= _HELM_EVENTS | _TESTS else set()
    key, weights = (ARGO, (WAVE, WEIGHT)) if is_argo else (HELM, (WEIGHT, WAVE))
    weight = next((given for name in weights if (given := _integer(annotations, name)) is not None), 0)
    return Hook(f"{key}: {annotations[key]}", is_argo, frozenset(events), weight, _policies(annotations))


def _policies(annotations: Object) -> frozenset[DeletePolicy]:
    """Charts write a word that Helm does not know, such as `never`, to switch the default off."""
    words = {word.replace("-", "") for key in (_HELM_POLICY, _ARGO_POLICY) for word in _words(annotations, key)} - {""}
    named = [policy for policy in DeletePolicy if policy.lower() in words]
    return frozenset(named if words else [DeletePolicy.BEFORE_CREATION])


def order_problems(manifest: Object) -> Iterator[tuple[str, str]]:
    """Each annotation whose value means nothing, with what is wrong. Helm passes over unknown words, and so do we."""
    annotations, hook = dig(manifest, "metadata", "annotations"), hook_of(manifest)
    for key in (WAVE, WEIGHT) if hook and hook.events else (WAVE,):
        if _words(annotations, key) - {""} and _integer(annotations, key) is None:
            yield key, 'must be a whole number, as in "-1"'
    for key, known in ((ARGO, _ARGO_EVENTS), (_ARGO_POLICY, tuple(DeletePolicy))):
        if _words(annotations, key) - {"", *map(str.lower, known)}:
            yield key, f"must be one or more of {', '.join(known)}"


def idle_hook(manifest: Object) -> str | None:
    """The annotation that makes this a hook for some other moment than an install or an upgrade, such as a test."""
    annotations = dig(manifest, "metadata", "annotations")
    for key, deploying in _DEPLOYING.items() if annotations else ():
        if (events := _words(annotations, key)) and deploying.isdisjoint(events):
            return f"{key}: {annotations[key]}"
    return None


def name_of(manifest: Object, runs_hooks: bool = False) -> Any:
    """A hook that is not applied as a child may have only a `generateName`, which then stands for its name."""
    name = dig(manifest, "metadata", "name")
    is_generated = name in (None, "") and (hook_of(manifest) if runs_hooks else idle_hook(manifest))
    return dig(manifest, "metadata", "generateName") if is_generated else name
