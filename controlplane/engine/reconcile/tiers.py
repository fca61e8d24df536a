"""Works on neighbours that need nothing of each other at the same time, and records it as if they had taken turns."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from itertools import chain, groupby
from typing import TypeVar

from controlplane.clusters import overlap
from controlplane.clusters.references import ObjectRef
from controlplane.engine.reconcile.change_sets import Entry
from controlplane.engine.reconcile.session import Session
from controlplane.kinds.registry import installed

T = TypeVar("T")
R = TypeVar("R")


def tier_of(session: Session, ref: ObjectRef) -> Hashable:
    """None for an object that goes alone. Our own kinds do, since storing one is a transaction."""
    tier = session.provider.tier
    return tier(ref.type) if tier and not (ref.cluster or installed().get(*ref.type.group_kind)) else None


def batches(objects: Iterable[T], tier: Callable[[T], Hashable]) -> list[list[T]]:
    """In the order given."""

    def key(one: T) -> Hashable:
        return object() if (own := tier(one)) is None else own

    return [list(batch) for _, batch in groupby(objects, key)]


def work_on(session: Session, batch: Sequence[T], begin: Callable[[T], None], work: Callable[[T], R]) -> list[R]:
    """`begin` says that the pass is at that object, as it is again whenever it waits for it."""
    if len(batch) == 1:
        begin(batch[0])
        return [work(batch[0])]
    entries: list[list[Entry]] = [[] for _ in batch]

    def job(one: T, own: list[Entry]) -> R:
        begin(one)
        with session.record.into(own):
            return work(one)

    jobs = [partial(job, *pair) for pair in zip(batch, entries, strict=True)]
    try:
        limit = session.clusters.client().transport.limit
        return overlap.run(jobs, limit, lambda position: begin(batch[position]))
    finally:
        for entry in chain.from_iterable(entries):
            session.record(entry)
