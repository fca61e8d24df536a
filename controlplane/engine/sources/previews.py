"""Renders for a plan. They happen between two runs of its change, so that no lock is held meanwhile."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import replace

from controlplane.db import release_connection
from controlplane.engine.sources import room, saving
from controlplane.engine.sources.looks import Look, Rendering
from controlplane.engine.sources.pins import PinLook
from controlplane.engine.sources.starting import AnyLook, FetcherFor, fetchers_among, look_at
from controlplane.engine.sources.withheld import WithholdingLook
from controlplane.repositories.models import Repository
from controlplane.sources.errors import SourceError
from controlplane.store.models import Resource
from controlplane.store.origins import Origin
from controlplane.store.targets import Target
from controlplane.store.writes import Changes, Saved

# A resource's name, since a new one has another uid in each run, and the digest of its source.
_Key = tuple[str, ...]


def _key(resource: Resource) -> _Key:
    return resource.cluster.name, *Target.of(resource).key, resource.origin["wanted"] if resource.origin else ""


def _saved(batch: Changes, resource: Resource, look: AnyLook, found: Rendering | Origin) -> Saved:
    if isinstance(look, Look) and isinstance(found, Rendering):
        return saving.into(batch, resource, look, found)
    is_pinned = isinstance(look, PinLook)
    return batch.pin(resource, found, "") if is_pinned and isinstance(found, Origin) else Saved(resource, "unchanged")


class Previews:
    def __init__(self, looks_again: bool, fetcher_for: FetcherFor | None = None) -> None:
        """With `looks_again`, a source that was not edited is asked too."""
        self._looks_again = looks_again
        self._fetcher_for = fetcher_for
        self._missing: dict[_Key, tuple[AnyLook, bool]] = {}
        self._found: dict[_Key, tuple[AnyLook, Rendering | Origin]] = {}
        self._failures: dict[_Key, str] = {}
        self._lacked: dict[_Key, set[str]] = {}

    def are_missing_for(self, saved: Sequence[Saved]) -> bool:
        for one in saved:
            resource, origin, key = one.resource, Origin.of(one.resource), _key(one.resource)
            is_needed = origin and not resource.deleted_at and (self._looks_again or not origin.is_current)
            if is_needed and key not in self._found and key not in self._failures:
                self._fetcher_for = self._fetcher_for or fetchers_among(list(Repository.objects.all()))
                look = look_at(resource, self._fetcher_for)
                # Opened now, since its sealed values are about to be rolled back.
                _ = look.children if isinstance(look, PinLook) else look.parent
                self._missing[key] = look, one.result == "created"
        return bool(self._missing)

    def render(self, impersonates: Callable[[AnyLook, bool], bool]) -> None:
        """The function is given each look, and whether its resource is new."""
        for look, is_new in self._missing.values():
            look.impersonates = impersonates(look, is_new)
        release_connection()
        with ThreadPoolExecutor(room.RENDERS_AT_ONCE, "render") as pool:
            jobs = [pool.submit(copy_context().run, self._render, look) for look, _ in self._missing.values()]
        for job in jobs:
            job.result()
        self._lacked |= {key: one.lacked for key, (one, _) in self._missing.items() if isinstance(one, WithholdingLook)}
        self._missing.clear()

    def _render(self, look: AnyLook) -> None:
        look.origin = look.origin.but(hold=None)
        try:
            if isinstance(look, PinLook):
                self._found[_key(look.resource)] = look, (origin := look.resolve())
                if origin.obstacle and all(child.error for child in look.children):
                    self._failures[_key(look.resource)] = origin.obstacle.message
            elif (found := look.without_rendering()) is None:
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
            if _saved(batch, resource, look, found).result != "unchanged":
                return replace(saved, result="configured") if saved.result == "unchanged" else saved
        except SourceError as error:
            self._failures[key] = saving.obstacle_for(look, error).message
        resource.origin = (found.origin if isinstance(found, Rendering) else found).to_document()
        return saved

    def lacked_by(self, resource: Resource) -> list[str]:
        """What was withheld from its render."""
        return sorted(self._lacked.get(_key(resource), ()))

    def failure_of(self, resource: Resource) -> str:
        return self._failures.get(_key(resource), "")
