"""One pass over one resource, for a worker and a plan alike. It acts through its writer and returns a report."""

from collections.abc import Callable
from dataclasses import replace

from controlplane.apply import drift
from controlplane.apply.changes import ChangeAction
from controlplane.documents.values import Object, storable_clone
from controlplane.documents.wording import listing
from controlplane.engine.reconcile import shortcuts, transactions
from controlplane.engine.reconcile.change_sets import ChangeSet, Entry
from controlplane.engine.reconcile.foresight import Foresight
from controlplane.engine.reconcile.reports import Report
from controlplane.engine.reconcile.results import Outcome, Result, combined, result_for
from controlplane.engine.reconcile.session import Session
from controlplane.engine.reconcile.steps import Walk
from controlplane.engine.reconcile.subjects import Subject
from controlplane.engine.writers import Withheld
from controlplane.kinds.schema import Counted
from controlplane.kinds.signals import HOOK_ERRORS
from controlplane.queue.leases import Interrupted
from controlplane.store.annotations import ADOPT, TAKEOVER

INTERRUPTED = Result(
    Outcome.INTERRUPTED, "Interrupted", "Stopped early, for an edit, a pause, a deletion or a transfer."
)


def run(subject: Subject, held_back: Result | None, foreseen: Foresight, impersonates: bool = True) -> Report:
    """`held_back` says which dependency is not Ready. Raises LeaseLost if the resource is no longer this worker's."""
    entries: list[Entry] = []
    change_set, acts_as = ChangeSet(entries, subject.secrets.redactor), subject.provider.acts_as
    try:
        session = Session(subject, acts_as(subject.parent) if acts_as and impersonates else "", entries.append)
        walk = Walk(session, foreseen, shortcuts.key_results(subject))
        result = _result_of(session, walk, held_back, entries)
        has_run = held_back is None or subject.resource.deleted_at is not None
        # What the steps reported before a failure is true all the same.
        return _report(session, walk, _in_view_of(result, change_set), change_set, has_run)
    except HOOK_ERRORS as error:
        return Report.bare(subject.resource, result_for(error, change_set.redactor), change_set)


def _result_of(session: Session, walk: Walk, held_back: Result | None, entries: list[Entry]) -> Result:
    try:
        if session.resource.deleted_at:
            return _delete(session, walk)
        if session.provider.atomic:
            return transactions.reconcile(session, walk, held_back, entries)
        return walk.reconcile(held_back)
    except Interrupted:
        return INTERRUPTED
    except HOOK_ERRORS as error:
        return result_for(error, session.subject.secrets.redactor)


def _delete(session: Session, walk: Walk) -> Result:
    try:
        session.writer.permit("is yet to be deleted")
    except Withheld:
        walk.survey()
        return Result(Outcome.PAUSED, "Paused", "Deletion waits until the pause ends.")
    if result := walk.clean_up():
        way_out = "To stop waiting and leave what remains, abandon the resource."
        return replace(result, message=f"Deletion is blocked. {result.message.rstrip('.')}. {way_out}")
    context = session.context
    context.finalizers = [name for name in context.finalizers if name != session.provider.finalizer]
    if context.finalizers:
        held = f"The children are gone. Deletion waits for the finalizer {', '.join(context.finalizers)}."
        return Result(Outcome.WAITING, "FinalizersPending", held)
    return Result(Outcome.DELETED, "Deleted", "The resource and its children are gone.")


def _in_view_of(result: Result, change_set: ChangeSet) -> Result:
    """The steps' result, given the writes that were held back."""
    if result.outcome in (Outcome.INTERRUPTED, Outcome.DELETED, Outcome.PAUSED):
        return result
    if contested := change_set.changes(ChangeAction.CONTESTED):
        words = [
            f"{one.ref} {drift.describe(one.drift or {})} again and again, so we heal it less often"
            for one in contested
        ]
        rivalry = Result(Outcome.STALLED, "FieldContested", listing(words))
        return rivalry if result.outcome == Outcome.READY else combined([result, rivalry])
    if result.outcome in (Outcome.READY, Outcome.WAITING) and (withheld := change_set.changes(ChangeAction.WITHHELD)):
        return Result(Outcome.PAUSED, "Paused", f"Paused while {listing([f'{one.ref} {one.why}' for one in withheld])}")
    return result


def _report(session: Session, walk: Walk, result: Result, change_set: ChangeSet, has_run: bool) -> Report:
    subject, context, progress = session.subject, session.context, walk.progress
    if progress.is_complete and subject.only is None:
        subject.references.forget_unused()
        subject.secrets.forget_retired()
    if isinstance(context.status, Counted) and (progress.reached or progress.children):
        context.status.healthy = sum(child.ready and not child.error for child in progress.children)
    if not all(isinstance(name, str) for name in context.finalizers):
        raise TypeError("context.finalizers must hold only text")
    return Report(
        result,
        change_set,
        _as_json("status", context.status.to_document),
        frozenset(context.finalizers),
        _as_json("memory", lambda: context.memory),
        _spent(session, walk, result, change_set) if has_run else {},
        shortcuts.last_pass(session, progress, change_set) if result.outcome != Outcome.INTERRUPTED else None,
        session.diagnostician.outcome(),
        subject.deadline,
    )


def _spent(session: Session, walk: Walk, result: Result, change_set: ChangeSet) -> dict[str, str]:
    """Not a request that a skipped or failed step may be meant to see."""
    annotations, keys = session.resource.annotations, (action.annotation for action in session.provider.actions)
    spent = [
        key for key in keys if key in annotations and (key in session.annotations.acted_on or walk.has_reached_all())
    ]
    if result.outcome == Outcome.INTERRUPTED:
        # A release remembers how far it came, so a request that it has heard would count for the next hook too.
        return {key: annotations[key] for key in spent if session.provider.hooks}
    if annotations.get(ADOPT) == TAKEOVER:
        # Left standing in two installations, it would have them take an object in turns for ever.
        was_taken_over = any(change.taker for change in change_set.changes(ChangeAction.RELEASED))
        is_over = result.outcome == Outcome.READY and not session.subject.awaits_render
        spent += [ADOPT] if was_taken_over or is_over else []
    return {key: annotations[key] for key in spent if key in annotations}


def _as_json(name: str, get: Callable[[], Object]) -> Object:
    try:
        return storable_clone(get())
    except (TypeError, ValueError, RecursionError) as error:
        raise TypeError(f"context.{name} cannot be stored as JSON: {error}") from None
