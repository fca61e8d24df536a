"""Renders for a plan. They happen between two runs of its change, so that no lock is held meanwhile."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from controlplane.db import release_connection
from controlplane.engine.sources import room, saving
from controlplane.engine.sources.looks import Look, Rendering
from controlplane.repositories.access import access_for
from controlplane.sources.errors import SourceError
from controlplane.sources.fetching.fetcher import Fetcher
from controlplane.store.models import Resource
from controlplane.store.origins import Origin
from controlplane.store.targets import Target
from controlplane.store.writes import Changes, Saved

# A resource's name, since a new one has another uid in each run, and the digest of its source.
_Key = tuple[Target, str]


def _key(resource: Resource) -> _Key:
    return Target.of(resource), resource.origin["wanted"] if resource.origin else ""


class Previews:
    def __init__(self, looks_again: bool) -> None:
        """With `looks_again`, a source that was not edited is asked too."""
        self._looks_again = looks_again
        self._fetcher: Fetcher | None = None
        self._missing: dict[_Key, tuple[Look, bool]] = {}
        self._found: dict[_Key, tuple[Look, Rendering | Origin]] = {}
        self._failures: dict[_Key, str] = {}

    def are_missing_for(self, saved: Sequence[Saved]) -> bool:
        for one in saved:
            resource, origin, key = one.resource, Origin.of(one.resource), _key(one.resource)
            is_needed = origin and not resource.deleted_at and (self._looks_again or not origin.is_current)
            if is_needed and key not in self._found and key not in self._failures:
                access = access_for(resource.cluster.name, resource.namespace)
                self._fetcher = self._fetcher.with_access(access) if self._fetcher else Fetcher(access)
                look = Look(resource, self._fetcher)
                # Opened now, since its sealed values are about to be rolled back.
                _ = look.parent
                self._missing[key] = look, one.result == "created"
        return bool(self._missing)

    def render(self, impersonates: Callable[[Look, bool], bool]) -> None:
        """The function is given each look, and whether its resource is new."""
        for look, is_new in self._missing.values():
            look.impersonates = impersonates(look, is_new)
        release_connection()
        with ThreadPoolExecutor(room.RENDERS_AT_ONCE, "render") as pool:
            list(pool.map(self._render, [look for look, _ in self._missing.values()]))
        self._missing.clear()

    def _render(self, look: Look) -> None:
        look.origin = look.origin.but(hold=None)
        try:
            if (found := look.without_rendering()) is None:
                with room.place():
                    self._found[_key(look.resource)] = look, look.render()
            else:
                self._found[_key(look.resource)] = look, found
        except Exception as error:
            self._failures[_key(look.resource)] = saving.obstacle_for(look, saving.as_failure(look, error)).message
        finally:
            release_connection()

    def save(self, batch: Changes, saved: Saved) -> Saved:
        resource = saved.resource
        if (key := _key(resource)) not in self._found:
            return saved
        look, found = self._found[key]
        try:
            if isinstance(found, Rendering) and saving.into(batch, resource, look, found).result != "unchanged":
                return replace(saved, result="configured") if saved.result == "unchanged" else saved
        except SourceError as error:
            self._failures[key] = saving.obstacle_for(look, error).message
        resource.origin = (found.origin if isinstance(found, Rendering) else found).to_document()
        return saved

    def failure_of(self, resource: Resource) -> str:
        return self._failures.get(_key(resource), "")
