"""The pass of an `atomic` kind: all its creations, changes and deletions are stored together, or none is."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import TypeVar

from controlplane.apply.changes import Change, ChangeAction, Note, Notice
from controlplane.clusters.errors import ClusterError
from controlplane.engine.inventory import transfers
from controlplane.engine.reconcile.change_sets import Entry, OwnCondition, is_told
from controlplane.engine.reconcile.results import Outcome, Result, result_for
from controlplane.engine.reconcile.session import Session
from controlplane.engine.reconcile.steps import Walk
from controlplane.engine.writers import LiveWriter
from controlplane.kinds.provider import SAVED
from controlplane.kinds.signals import HOOK_ERRORS
from controlplane.queue.leases import Lease
from controlplane.store import delegation, rows
from controlplane.store.errors import Refusal
from controlplane.store.models import Resource
from controlplane.store.origins import Origin
from controlplane.store.writes import Changes, changes

T = TypeVar("T")

# In the resource's memory.
_SAVED_GENERATION = "savedGeneration"


class _Unsaved(Exception):
    def __init__(self, result: Result) -> None:
        self.result = result


class _Transaction(ExitStack):
    """It begins with the first write, so a converged pass locks nothing."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.put_off: list[Callable[[Lease], object]] = []
        self._session = session
        self._batch: Changes | None = None

    def batch(self) -> Changes:
        if self._batch is None:
            session, owner = self._session, self._session.resource
            proposers = delegation.authors_of(owner, owner.memory.get(_SAVED_GENERATION, 0), owner.generation)
            author = replace(delegation.author_for(owner), proposers=tuple(sorted(proposers)))
            self._batch = self.enter_context(changes(author, message=f"For {owner}, {_version_of(owner)}"))
            # All at once and in order, since the walk takes them as they come.
            rows.lock_with(owner, [*session.listed.refs, *(item.ref for item in session.inventory.items())])
        return self._batch

    def finish(self, lease: Lease) -> None:
        """Resources are locked by now. Work rows come next, and the inventory last."""
        if batch := self._batch:
            written = {row.pk: row for row in batch.written}
            batch.finish(also_lock={self._session.resource.pk, *written})
            transfers.move_between(batch, [row for row in written.values() if not row.deleted_at])
            # A newer commit may want again what this one removes.
            (lease.permit_removal if any(row.deleted_at for row in written.values()) else lease.permit_write)()
        for work in self.put_off:
            work(lease)
        if lost := [item for item in self._session.inventory.items() if item.pk is None]:
            raise ClusterError(f"another resource has just taken {lost[0]}")


class AtomicWriter(LiveWriter):
    """Within `together`, saves share one batch, and whatever locks a Work row or the inventory waits for its end."""

    def __init__(self, lease: Lease) -> None:
        super().__init__(lease)
        self.creates_blindly = False
        self._open: _Transaction | None = None

    @contextmanager
    def together(self, session: Session) -> Iterator[None]:
        self._open = _Transaction(session)
        try:
            with self._open:
                yield
                self._open.finish(self._lease)
        finally:
            self._open = None

    def fence(self, is_removal: bool = False) -> None:
        if self._open is None:
            super().fence(is_removal)

    def for_real(self, work: Callable[[Lease], T], otherwise: T) -> T:
        if self._open is None:
            return work(self._lease)
        self._open.put_off.append(work)
        return otherwise

    @contextmanager
    def saving(self, owner: Resource, is_removal: bool = False) -> Iterator[Changes]:
        if self._open is None:
            with super().saving(owner, is_removal) as batch:
                yield batch
        else:
            yield self._open.batch()


def reconcile(session: Session, walk: Walk, held_back: Result | None, entries: list[Entry]) -> Result:
    """`entries` are those that the session records."""
    writer, resource = session.writer, session.resource
    if not isinstance(writer, AtomicWriter):
        result = walk.reconcile(held_back)
        if _obstacle(walk, result):
            session.record(Note("Nothing is saved until all of it can be."))
        if any(isinstance(one, Change) and one.action == ChangeAction.WITHHELD for one in entries):
            session.record(OwnCondition(SAVED, False, "Paused", f"The pause holds back {_version_of(resource)}."))
        return result
    try:
        with _undone_on_failure(session, walk, entries), writer.together(session):
            result = walk.reconcile(held_back)
            if obstacle := _obstacle(walk, result):
                raise _Unsaved(obstacle)
    except _Unsaved as unsaved:
        return _unsaved(session, unsaved.result)
    except Refusal as refusal:
        return _unsaved(session, Result(Outcome.STALLED, "InvalidObject", session.listed.describe(refusal)))
    except HOOK_ERRORS as error:
        return _unsaved(session, result_for(error, session.subject.secrets.redactor))
    session.context.memory[_SAVED_GENERATION] = resource.generation
    if session.subject.awaits_render:
        session.record(OwnCondition(SAVED, False, "Rendering", "The source has yet to give its documents."))
    else:
        session.record(OwnCondition(SAVED, True, SAVED, f"All of {_version_of(resource)} is saved."))
    return result


def _obstacle(walk: Walk, result: Result) -> Result | None:
    """A child's ill health is none, and neither is a deletion that takes its time."""
    progress = walk.progress
    if progress.failures or not progress.is_complete:
        return result
    if progress.pruning and progress.pruning.is_failure:
        return progress.pruning
    if going := next((child for child in progress.children if child.health == "Terminating"), None):
        return Result(Outcome.BLOCKED, "RemovalBlocked", f"{going.ref} can be created again only once it has gone")
    return None


def _unsaved(session: Session, result: Result) -> Result:
    result = replace(result, message=f"Nothing of {_version_of(session.resource)} is saved. {result.message}")
    session.record(OwnCondition(SAVED, False, result.reason, result.message))
    return result


@contextmanager
def _undone_on_failure(session: Session, walk: Walk, entries: list[Entry]) -> Iterator[None]:
    """The inventory and the report go back with the database."""
    inventory, store = session.inventory, session.in_store
    try:
        yield
    except BaseException:
        entries[:] = [entry for entry in entries if not _tells_of_write(entry)]
        inventory.forget_changes()
        store.forget_changes()
        for item in inventory.items():
            inventory.record_observed(item, store.state_of(item))
        for child in walk.progress.children:
            if (child.error or child.health == "Terminating") and not inventory.get(child.ref):
                # What is in the way brings a pass when it goes.
                store.follow(child.ref)
        wanted = filter(None, (inventory.get(child.ref) for child in walk.progress.children))
        walk.progress.children = [item.as_child() for item in wanted]
        walk.progress.is_complete = False
        raise


def _tells_of_write(entry: Entry) -> bool:
    return is_told(entry) if isinstance(entry, Change) else isinstance(entry, Notice) and not entry.is_warning


def _version_of(resource: Resource) -> str:
    origin = Origin.of(resource)
    return f"commit {origin.commit[:12]}" if origin and origin.commit else f"generation {resource.generation}"
