"""A child that its owner is about to remove goes instead to another resource that names it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from pydantic import ValidationError

from controlplane.apply.changes import Change, ChangeAction
from controlplane.clusters.errors import ApiError
from controlplane.engine.inventory import ownership, transfers
from controlplane.engine.models import InventoryItem
from controlplane.engine.reconcile import dependencies
from controlplane.engine.reconcile.session import Session
from controlplane.engine.writers import Withheld
from controlplane.kinds.signals import Stall, Wait
from controlplane.store.admission import parent_of
from controlplane.store.authorisation import name_for_readers_of
from controlplane.store.models import Resource


def hand_over(session: Session, items: Sequence[InventoryItem]) -> list[InventoryItem]:
    """Returns those that no other resource waits for."""
    movable = {item.key[1:]: item for item in items if item.applied_manifest and not (item.remote or item.is_stored)}
    for taker in transfers.possible_takers(session.resource, list(movable.values())) if movable else []:
        with suppress(ValidationError, Stall, Withheld):
            session.writer.permit("is yet to be handed over")
            for item in _wanted_and_writable(session, taker, movable):
                if session.inventory.transfer(item, taker):
                    name = name_for_readers_of(session.resource, taker)
                    session.record(Change(item.ref, ChangeAction.MOVED, step=item.step, taker=name))
                    del movable[item.key[1:]]
    return [item for item in items if session.inventory.get(item.ref)]


def _wanted_and_writable(
    session: Session, taker: Resource, items: dict[tuple[str, ...], InventoryItem]
) -> Iterator[InventoryItem]:
    """Without the second test, anyone could save a binding from being revoked, just by naming it."""
    provider = taker.provider
    assert provider
    parent = parent_of(taker, provider)
    user = provider.acts_as(parent) if provider.acts_as else ""
    for item in [items[key] for key in sorted(items.keys() & transfers.declared_by(provider, parent))]:
        try:
            if user not in ("", session.clusters.user):
                relabel = {"metadata": {"labels": ownership.labels_for(taker)}}
                session.clusters.reachable().client().variant(user=user, dry_run=True).patch(item.ref, relabel)
        except ApiError as error:
            if error.code not in (403, 404):
                raise
            if error.code == 403 and not dependencies.is_provided_for(taker, parent):
                name = name_for_readers_of(session.resource, taker)
                raise Wait(f"{item.ref} may go to {name}, which is yet to get its rights", seconds=1) from None
        else:
            yield item
