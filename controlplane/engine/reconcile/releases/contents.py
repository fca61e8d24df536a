"""One generation's objects and hooks, as its kind renders them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

from django.utils.functional import cached_property

from controlplane.clusters.references import ObjectRef, ObjectType
from controlplane.documents.values import canonical
from controlplane.engine.inventory.items import Key
from controlplane.engine.reconcile.session import Session
from controlplane.kinds.context import Context
from controlplane.kinds.hooks import Hook, hook_of, name_of
from controlplane.kinds.intents import Apply, intents_in
from controlplane.kinds.registry import AnyProvider, AnyStep


def ref_of(intent: Apply) -> ObjectRef:
    """With a namespace whatever its kind."""
    manifest = intent.manifest
    object_type = ObjectType(manifest["apiVersion"], manifest["kind"])
    return ObjectRef(object_type, manifest["metadata"].get("namespace") or "", name_of(manifest, runs_hooks=True))


def keys_of(ref: ObjectRef) -> tuple[Key, Key]:
    """Only the cluster knows which kinds have namespaces, so each object counts with and without its own."""
    return ref.key, replace(ref, namespace="").key


def rendered_by(leaf: AnyStep, context: Context[Any, Any]) -> Iterator[Apply]:
    return (one for one in intents_in(leaf.render(context) if leaf.render else None) if isinstance(one, Apply))


@dataclass(frozen=True)
class DeclaredHook:
    intent: Apply
    ref: ObjectRef
    hook: Hook
    # Why it runs at no event, if that is so.
    why_idle: str

    @property
    def is_generated(self) -> bool:
        return not self.intent.manifest["metadata"].get("name")


class Contents:
    def __init__(self, provider: AnyProvider, context: Context[Any, Any]) -> None:
        assert provider.hooks
        self._provider = provider
        self._context = context
        self._hooks = provider.hooks(context)

    @classmethod
    def earlier(cls, session: Session, generation: int) -> Self | None:
        if (spec := session.subject.generations.spec_of(generation)) is None:
            return None
        return cls(session.provider, session.context.with_spec(spec))

    @cached_property
    def objects(self) -> list[tuple[AnyStep, Apply]]:
        return [(leaf, intent) for leaf in self._provider.walk() for intent in rendered_by(leaf, self._context)]

    @cached_property
    def by_key(self) -> dict[Key, tuple[AnyStep, Apply]]:
        return {key: pair for pair in self.objects for key in keys_of(ref_of(pair[1]))}

    @cached_property
    def hooks(self) -> list[DeclaredHook]:
        found = [(intent, hook) for intent in self._hooks if (hook := hook_of(intent.manifest))]
        has_argos = any(hook.is_argo and hook.events for _, hook in found)
        return [DeclaredHook(intent, ref_of(intent), hook, _why_idle(hook, has_argos)) for intent, hook in found]

    @property
    def is_plain(self) -> bool:
        """Whether nothing in it asks for an order. Every pass asks."""
        if self._hooks and not all(one.why_idle for one in self.hooks):
            return False
        return not any(intent.wave for _, intent in self.objects)

    @cached_property
    def digest(self) -> str:
        """Whatever their order in the spec."""
        intents = [*(intent for _, intent in self.objects), *self._hooks]
        return self._context.digest(sorted(canonical(intent.manifest).decode() for intent in intents))


def _why_idle(hook: Hook, has_argos: bool) -> str:
    if not hook.events:
        return "such a hook never runs"
    return "beside a hook of Argo CD's, those of Helm do not run" if has_argos and not hook.is_argo else ""
