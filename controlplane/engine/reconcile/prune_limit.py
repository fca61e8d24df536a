"""How much one edit may prune without a confirmation."""

from collections.abc import Sequence

from controlplane.engine.inventory.prune_policy import name_of
from controlplane.engine.models import InventoryItem
from controlplane.engine.reconcile.results import Outcome, Result
from controlplane.engine.reconcile.session import Session
from controlplane.store.models import PRUNE_NEEDS_CONFIRMATION

# However small the resource, an edit may prune this many.
ALWAYS_ALLOWED = 10
MOST_NAMED = 40


def check(session: Session, items: Sequence[InventoryItem]) -> Result | None:
    policy = session.subject.prune_policy
    # One stored resource may be a whole application.
    allowed = 0 if session.provider.atomic else ALWAYS_ALLOWED
    if len(items) <= allowed or not session.provider.max_prune:
        return None
    leaving = [item for item in reversed(items) if not _is_gone(item)]
    doomed = [item.ref for item in leaving if not policy.reason_to_keep(item, None)]
    # Not today's inventory, which the same edit may have filled with replacements.
    revisions = {stated.among for stated in (policy.stated(item) for item in leaving) if stated}
    held = {name_of(item.ref) for item in session.inventory.items() if item.applied_manifest and not item.is_hook}
    before = max(len(leaving), max((len(held & among) for among in revisions), default=len(held)))
    limit = session.provider.max_prune(session.context)
    # What is kept counts towards a share, or a chart with many CRDs could lose all its workloads unasked.
    is_over = len(leaving) * 100 > before * int(limit[:-1]) if isinstance(limit, str) else len(doomed) > limit
    if len(doomed) <= allowed or not is_over or policy.is_confirmed():
        return None
    more = f" and {len(doomed) - MOST_NAMED} more" if len(doomed) > MOST_NAMED else ""
    return Result(
        Outcome.STALLED,
        PRUNE_NEEDS_CONFIRMATION,
        f"Dropping {len(leaving)} of {before} objects is more than maxPrune ({limit}) allows. These "
        f"{len(doomed)} go only after the action confirm: {', '.join(map(str, doomed[:MOST_NAMED]))}{more}",
    )


def _is_gone(item: InventoryItem) -> bool:
    """Or going. An object that removed itself has no version."""
    return bool(item.observed and (item.observed["terminating"] or not item.observed["resourceVersion"]))
