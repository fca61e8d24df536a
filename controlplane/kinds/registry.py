"""The installed kinds. Built-in ones load through the same entry points as plug-ins."""

from functools import cache
from importlib.metadata import entry_points
from typing import Any

import structlog

from controlplane.kinds.provider import Provider, Step
from controlplane.kinds.signals import HOOK_ERRORS

log = structlog.get_logger(__name__)

ENTRY_POINT_GROUP = "controlplane.providers"
AnyProvider = Provider[Any, Any]
AnyStep = Step[Any, Any]


class Registry:
    def __init__(self) -> None:
        self._providers: dict[tuple[str, str], AnyProvider] = {}
        self._by_name: dict[str, AnyProvider] = {}
        self.failures: list[str] = []
        # Of the packages that provide kinds, ours among them.
        self.versions = ""

    def add(self, provider: AnyProvider) -> None:
        kind = provider.parent
        # People name a kind without its group, as in a bundle's dependsOn.
        if self.by_name(kind.name) or self.by_plural(kind.group, kind.plural):
            raise ValueError(f"a kind named {kind.name} or {kind.plural} is already provided")
        self._providers[kind.group, kind.name] = self._by_name[kind.name] = provider

    def remove(self, provider: AnyProvider) -> None:
        del self._providers[provider.parent.group, provider.parent.name], self._by_name[provider.parent.name]

    def get(self, group: str, kind: str) -> AnyProvider | None:
        return self._providers.get((group, kind))

    def by_name(self, kind: str) -> AnyProvider | None:
        return self._by_name.get(kind)

    def by_plural(self, group: str, plural: str) -> AnyProvider | None:
        return next((p for p in self.all() if (p.parent.group, p.parent.plural) == (group, plural)), None)

    def all(self) -> list[AnyProvider]:
        return sorted(self._providers.values(), key=lambda provider: provider.parent.name)

    def internal_kinds(self) -> list[str]:
        return [name for name, provider in self._by_name.items() if provider.parent.internal]


@cache
def installed() -> Registry:
    registry = Registry()
    found = entry_points(group=ENTRY_POINT_GROUP)
    packages = {entry_point.dist for entry_point in found if entry_point.dist}
    registry.versions = ", ".join(sorted(f"{package.name} {package.version}" for package in packages))
    for entry_point in found:
        try:
            registry.add(entry_point.load())
        except HOOK_ERRORS as error:
            # One broken plug-in must not take the other kinds down.
            log.exception("cannot load provider", entry_point=entry_point.value)
            registry.failures.append(f"{entry_point.value} failed to load ({type(error).__name__})")
    return registry
