"""The installed kinds. Built-in ones load through the same entry points as plug-ins."""

from functools import cache
from importlib.metadata import entry_points
from typing import Any

import structlog

from controlplane.kinds.provider import Provider

log = structlog.get_logger(__name__)

ENTRY_POINT_GROUP = "controlplane.providers"
AnyProvider = Provider[Any, Any]


class Registry:
    def __init__(self) -> None:
        self._providers: dict[tuple[str, str], AnyProvider] = {}

    def add(self, provider: AnyProvider) -> None:
        kind = provider.parent
        if self.get(kind.group, kind.name) or self.by_plural(kind.group, kind.plural):
            raise ValueError(f"{kind.name} in {kind.group} is already provided")
        self._providers[kind.group, kind.name] = provider

    def remove(self, provider: AnyProvider) -> None:
        del self._providers[provider.parent.group, provider.parent.name]

    def get(self, group: str, kind: str) -> AnyProvider | None:
        return self._providers.get((group, kind))

    def by_plural(self, group: str, plural: str) -> AnyProvider | None:
        return next((p for p in self.all() if (p.parent.group, p.parent.plural) == (group, plural)), None)

    def all(self) -> list[AnyProvider]:
        return sorted(self._providers.values(), key=lambda provider: provider.parent.name)


@cache
def installed() -> Registry:
    registry = Registry()
    for entry_point in entry_points(group=ENTRY_POINT_GROUP):
        try:
            registry.add(entry_point.load())
        except Exception:
            # One broken plug-in must not take the other kinds down.
            log.exception("cannot load provider", entry_point=entry_point.value)
    return registry
