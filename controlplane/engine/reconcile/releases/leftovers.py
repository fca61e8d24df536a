"""What becomes of hooks' objects: those of earlier runs, those that Helm left, and those with a delete policy."""

from collections.abc import Sequence

from controlplane.apply import quirks
from controlplane.apply.changes import Applied, Change, ChangeAction
from controlplane.clusters.errors import ApiError
from controlplane.clusters.references import ObjectRef
from controlplane.documents.values import Object
from controlplane.engine.inventory import criteria, ownership
from controlplane.engine.inventory.items import Claim, NotOurs
from controlplane.engine.models import InventoryItem
from controlplane.engine.reconcile import removal
from controlplane.engine.reconcile.attempts import attempt, children_of
from controlplane.engine.reconcile.change_sets import Work
from controlplane.engine.reconcile.hand_overs import hand_over
from controlplane.engine.reconcile.intents import HOOKS
from controlplane.engine.reconcile.releases.contents import Contents, DeclaredHook, keys_of
from controlplane.engine.reconcile.releases.hook_convergence import reason_to_stay, stamp_of
from controlplane.engine.reconcile.releases.record import Record
from controlplane.engine.reconcile.releases.schedule import TTL, HookRun, Schedule
from controlplane.engine.reconcile.session import Session
from controlplane.kinds.context import Child
from controlplane.kinds.hooks import DeletePolicy
from controlplane.store.annotations import ADOPT

_POLICY_FOR = {"Succeeded": DeletePolicy.SUCCEEDED, "Failed": DeletePolicy.FAILED}


def item_for(session: Session, ref: ObjectRef) -> InventoryItem | None:
    return next(filter(None, map(session.inventory.by_key, keys_of(ref))), None)


def mark(session: Session, contents: Contents) -> None:
    """An object that was applied as a child and is a hook now stays as it is, and is no longer healed."""
    for one in contents.hooks:
        item = item_for(session, one.ref)
        if item and not (item.is_hook or one.why_idle or item.key in contents.by_key):
            session.inventory.assign(item, item.step, "", criteria.for_hook(one.hook, is_generated=False))
            session.inventory.record_drift(item, None)


def is_disposable(item: InventoryItem) -> bool:
    """Any other hook may hold what the application uses, and a chart may render it on install alone."""
    return item.is_hook and (item.type.group_kind in quirks.RUN_ONCE or criteria.GENERATED in item.criteria)


def hand_over_dropped(session: Session, contents: Contents) -> list[InventoryItem]:
    """The objects of hooks that have left the resource. Returns those that no other one waits for."""
    declared = {key for one in contents.hooks for key in keys_of(one.ref)}
    hooks = (item for item in session.inventory.items() if item.is_hook and item.key not in declared)
    return hand_over(session, [item for item in hooks if item.key not in contents.by_key])


def clear(session: Session, contents: Contents, record: Record, schedule: Schedule) -> bool:
    """Before the first stage. False if a pause has kept some of it back."""
    stamps = {run.stamp for run in schedule.runs if record.state_of(run.key) != "Skipped"}
    dropped = hand_over_dropped(session, contents)
    works = [
        (item.ref, _retire(session, item, stamps, item in dropped))
        for item in session.inventory.items()
        if is_disposable(item) and item.key not in contents.by_key
    ]
    if record.operation == "adopt":
        named = {one.ref.key: one for one in contents.hooks if not (one.why_idle or one.is_generated)}
        works += [(one.ref, _adopt(session, one)) for key, one in named.items() if key not in contents.by_key]
    attempts = [attempt(session, ref, work) for ref, work in works]
    children_of(attempts)
    return not any(one.is_withheld for one in attempts)


def _retire(session: Session, item: InventoryItem, stamps: set[str], is_dropped: bool) -> Work[Child]:
    """An earlier run does not go on beside this release's."""
    live = session.clusters.read(item.ref)
    if live and stamp_of(live) not in stamps:
        if is_dropped:
            yield from removal.remove(session, item, "it is the hook of an earlier run")
        elif criteria.judge(live, item.criteria)[0] == "InProgress":
            yield from removal.remove(session, item, "the hook was given up before it finished")
    return Child(item.ref, "Current")


def _adopt(session: Session, declared: DeclaredHook) -> Work[Child]:
    """Only our labels are put on it, so that a later release may replace it whether or not it may still adopt."""
    item = item_for(session, declared.ref)
    # A crash may have come between its claim and its labels.
    live = None if item and item.applied_manifest else session.clusters.read(declared.ref)
    if live and "deletionTimestamp" not in live["metadata"] and conflict_over(session, live) is None:
        ref, uid, inventory = ObjectRef.of(live), live["metadata"]["uid"], session.inventory
        session.writer.permit("is yet to be adopted")
        claim = Claim(HOOKS.name, "", uid, criteria=criteria.for_hook(declared.hook, is_generated=False))
        item = item or inventory.claim(session.clusters.reachable(), ref, claim)
        labels = {"metadata": {"uid": uid, "labels": ownership.labels_for(session.resource)}}
        try:
            observed = session.in_cluster.observe(item, session.clusters.fenced().patch(ref, labels))
        except ApiError:
            inventory.release(item)
            raise
        inventory.record_observed(item, observed)
        inventory.record_applied(item, ref, Applied("adopted", observed["fingerprint"]))
        yield Change(ref, ChangeAction.ADOPTED, step=HOOKS.name)
    return Child(declared.ref, "Current")


def conflict_over(session: Session, live: Object) -> NotOurs | None:
    """Why the resource may not take an object that is not in its inventory."""
    ref, is_invited = ObjectRef.of(live), removal.was_ours(session, session.in_cluster, live)
    try:
        session.inventory.refuse_if_rivals(session.clusters.reachable(), ref)
    except NotOurs as conflict:
        return conflict
    obstacle = ownership.obstacle_to_adoption(session.resource.annotations.get(ADOPT), live, is_invited)
    return NotOurs(ref, obstacle) if obstacle else None


def tidy(session: Session, record: Record, runs: Sequence[HookRun]) -> None:
    """For runs that nothing needs any more: their delete policies, and their own TTLs."""
    attempts = []
    for run in reversed(runs) if session.writer.waits else ():
        state, item = record.state_of(run.key), item_for(session, run.ref)
        is_due = _POLICY_FOR.get(state or "") in run.hook.policies
        if item and state and (is_due or run.own_ttl is not None):
            session.writer.begin(HOOKS.name, "", item.ref)
            attempts.append(attempt(session, item.ref, _tidy(session, item, run, is_due)))
    children_of(attempts)


def _tidy(session: Session, item: InventoryItem, run: HookRun, is_due: bool) -> Work[Child]:
    live = session.clusters.read(item.ref)
    # The same object may have gone on to a run at another event.
    if live and ownership.is_ours(item, live) and stamp_of(live) == run.stamp:
        if is_due and not reason_to_stay(session, item.ref, run.intent.manifest, live):
            yield from removal.remove(session, item, "the hook has ended, and its delete policy says so")
        elif run.own_ttl is not None and live["spec"].get(TTL) != run.own_ttl:
            session.writer.permit("is yet to get its own TTL")
            patch = {"metadata": {"uid": live["metadata"]["uid"]}, "spec": {TTL: run.own_ttl}}
            session.clusters.fenced().patch(item.ref, patch)
    return Child(item.ref, "Current")
