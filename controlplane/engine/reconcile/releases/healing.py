"""Heals a child that waits its turn to what was last applied, which an earlier generation may hold."""

from collections.abc import Iterator
from functools import cache, cached_property, partial

from controlplane.apply.changes import Notice
from controlplane.engine.models import InventoryItem
from controlplane.engine.reconcile.change_sets import Timer
from controlplane.engine.reconcile.intents import Executor
from controlplane.engine.reconcile.releases.contents import Contents, ref_of
from controlplane.engine.reconcile.releases.leftovers import item_for
from controlplane.engine.reconcile.session import Session
from controlplane.kinds.intents import Apply

RETRY_SECONDS = 30


class Healer:
    def __init__(self, session: Session, executor: Executor, contents: Contents, opened: float | None) -> None:
        """`opened` is the last wave whose turn has come, if any has."""
        self._session, self._executor, self._contents, self._opened = session, executor, contents, opened
        self._earlier = cache(partial(Contents.earlier, session))

    def heal(self, item: InventoryItem) -> bool:
        """False if its drift stays."""
        session = self._session
        pairs = (contents.by_key[item.key] for contents in self._generations() if item.key in contents.by_key)
        leaf, intent = next((pair for pair in pairs if self._is_applied(item, pair[1])), (None, None))
        if not (leaf and intent and self._is_still_needed(item, intent)):
            return False
        [done] = self._executor.carry_out([intent], leaf)
        if done.error:
            session.record(Notice("HealError", f"Cannot heal {item.ref}: {done.error}"))
            session.record(Timer(RETRY_SECONDS))
        return not done.error

    def _generations(self) -> Iterator[Contents]:
        yield self._contents
        yield from filter(None, map(self._earlier, self._session.subject.generations.earlier()))

    def _is_applied(self, item: InventoryItem | None, intent: Apply) -> bool:
        return bool(item and self._session.in_cluster.prepare(intent, item.ref).digest == item.applied_manifest)

    def _is_still_needed(self, item: InventoryItem, intent: Apply) -> bool:
        """One that is to be pruned serves until its wave's turn. From then on it may be in its successor's way."""
        if item.key in self._contents.by_key:
            return True
        return (self._opened is None or intent.wave > self._opened) and self._has_more_to_apply

    @cached_property
    def _has_more_to_apply(self) -> bool:
        intents = (intent for _, intent in self._contents.objects)
        return not all(self._is_applied(item_for(self._session, ref_of(one)), one) for one in intents)
