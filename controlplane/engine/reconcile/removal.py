"""Takes one child out of the inventory, for pruning and deletion alike: deleted, or kept and released."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from controlplane.apply import quirks
from controlplane.apply.changes import Change, ChangeAction, Note
from controlplane.apply.manifests import Desired
from controlplane.apply.updating import ATTEMPTS, KEEPS_CHANGING, Outdated
from controlplane.clusters.errors import ClusterError
from controlplane.documents.values import Object
from controlplane.engine.inventory import ownership
from controlplane.engine.models import InventoryItem
from controlplane.engine.reconcile import cascades
from controlplane.engine.reconcile.change_sets import Entry, Work
from controlplane.engine.reconcile.destinations import Destination
from controlplane.engine.reconcile.session import Session
from controlplane.kinds.context import Child
from controlplane.kinds.signals import Stall
from controlplane.store.models import PRUNE_NEEDS_CONFIRMATION


def remove(session: Session, item: InventoryItem, why: str) -> Work[Child]:
    """Current once the object is out of the inventory."""
    session.writer.permit("is yet to be removed")
    for _ in range(ATTEMPTS):
        with suppress(Outdated):
            return (yield from _read_and_remove(session, item, why))
    raise ClusterError(KEEPS_CHANGING)


def _read_and_remove(session: Session, item: InventoryItem, why: str) -> Work[Child]:
    ref, destination, gone = item.ref, session.destination_of(item), Child(item.ref, "Current", "it is gone")
    live = destination.read(ref)
    if live and not ownership.is_ours(item, live):
        yield from disown(session, item, live)
        return gone
    if live and not live["metadata"].get("deletionTimestamp"):
        session.observe(item, live)
        reason, has_gone = yield from _keep_or_delete(session, item, live, why)
        if reason:
            return Child(ref, "Foreign", reason)
        live = destination.read(ref) if session.writer.waits and not has_gone else None
    if live and ownership.is_ours(item, live):
        session.observe(item, live)
        return Child(ref, "Terminating", item.as_child().message or "being deleted")
    session.inventory.release(item, "deleted")
    return gone


def _keep_or_delete(session: Session, item: InventoryItem, live: Object, why: str) -> Work[tuple[str | None, bool]]:
    """Returns the reason if it is kept, and whether it is known to have gone."""
    ref, policy = item.ref, session.subject.prune_policy
    if reason := session.reason_to_release(item.scope, live) or policy.reason_to_keep(item, live):
        yield from keep(session, item, live, reason)
        return reason, False
    contents = cascades.contents_of(session, ref, live)
    if reason := cascades.reason_to_keep(session, ref, contents, is_replaced=False):
        yield from (replace(change, is_overruled=True) for change in keep(session, item, live, reason))
        return reason, False
    if (mark := policy.reason_to_confirm(item, live)) and not policy.is_confirmed():
        waiting = f"{ref} is deleted only after the action confirm, because {mark}"
        if session.writer.waits:
            raise Stall(waiting, PRUNE_NEEDS_CONFIRMATION)
        yield Note(waiting)
    has_gone = session.destination_of(item).delete(item, live)
    yield from cascades.casualties(session, ref, contents, item.step)
    yield Change(ref, ChangeAction.DELETED, why, item.step)
    return None, has_gone


def keep(session: Session, item: InventoryItem, live: Object, reason: str) -> Iterator[Change]:
    session.writer.permit("is yet to be released")
    session.destination_of(item).let_go(item, live)
    session.inventory.release(item, "left")
    yield Change(item.ref, ChangeAction.KEPT, reason, item.step)


def disown(session: Session, item: InventoryItem, live: Object) -> Iterator[Change]:
    session.inventory.release(item)
    # One that we made again after the database's backup is taken back by the pass that wants it.
    if item.applied_manifest and not was_ours(session, session.destination_of(item), live):
        taker = ownership.other_installation(live) or ""
        yield Change(item.ref, ChangeAction.RELEASED, "is someone else's now", item.step, taker=taker)


def was_ours(session: Session, destination: Destination, live: Object) -> bool:
    """Whether this resource, in this life or an earlier one, made the object or let go of it."""
    lives = session.subject.lives
    return ownership.was_released_by(lives, live) or (
        destination.is_our_writing(live) and ownership.was_made_for(lives, live)
    )


def forget_if_gone(session: Session, item: InventoryItem) -> None:
    """For an object that is no longer rendered and is never pruned."""
    destination = session.destination_of(item)
    if destination.recall(item) is None:
        live = destination.read(item.ref)
        if live and ownership.is_ours(item, live):
            session.observe(item, live)
        elif item.uid or item.is_hook:
            session.inventory.release(item)


def refuse_replacing_kept(session: Session, desired: Desired, live: Object, why: str, step: str) -> list[Entry]:
    """A replacement destroys as much as a deletion does. Returns what would go with the object."""
    ref, marked = desired.ref, session.subject.prune_policy.any_mark
    # A binding is nothing but its manifest.
    if quirks.binds_another_role(ref, desired.manifest, live):
        return []
    contents = cascades.contents_of(session, ref, live)
    mark = marked(desired.manifest["metadata"]) or marked(live["metadata"])
    if reason := mark or cascades.reason_to_keep(session, ref, contents, is_replaced=True):
        raise Stall(f"{ref}: {why}, and it is not replaced, because {reason}", "Kept")
    return list(cascades.casualties(session, ref, contents, step))
