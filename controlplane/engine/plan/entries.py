"""A dry run's report as one entry of a plan."""

from collections import Counter
from collections.abc import Iterator, Sequence

from controlplane.apply.changes import Change, ChangeAction, IgnoredPath, Note
from controlplane.clusters.references import ObjectRef
from controlplane.diffing.plans import FAULTS
from controlplane.documents.values import Object
from controlplane.documents.wording import listing
from controlplane.engine.inventory.items import NotOurs
from controlplane.engine.reconcile.change_sets import ChangeSet, StageBegun, StepRun, Waiting, is_told, subject_of
from controlplane.engine.reconcile.reports import Report
from controlplane.engine.reconcile.results import CHILD_FAILED, Outcome, Result
from controlplane.kinds.signals import Stall
from controlplane.store.models import Resource

_PLANNED = {
    ChangeAction.CREATED: "create",
    **dict.fromkeys((ChangeAction.CHANGED, ChangeAction.HEALED, ChangeAction.EDITED), "change"),
    ChangeAction.ADOPTED: "adopt",
    ChangeAction.REPLACED: "replace",
    ChangeAction.DELETED: "delete",
    **dict.fromkeys((ChangeAction.KEPT, ChangeAction.MOVED, ChangeAction.RELEASED), "keep"),
}
_DONE = {
    "create": "created",
    "change": "updated",
    "adopt": "adopted",
    "replace": "replaced",
    "delete": "deleted",
    "keep": "kept and released",
}
_ABOUT_HEALTH = (CHILD_FAILED, "ProgressDeadlineExceeded")
_NO_RIGHTS_YET = "the resource's own permissions are granted only once it is saved"


def entry(
    resource: Resource, saved: str, error: str, notes: Sequence[str] = (), changes: Sequence[Object] = ()
) -> Object:
    subject = {"apiVersion": resource.api_version, "kind": resource.kind, "namespace": resource.namespace}
    return subject | {"name": resource.name, "result": saved, "error": error, "notes": [*notes], "changes": [*changes]}


def for_report(resource: Resource, saved: str, report: Report, held_back: Result | None, has_rights: bool) -> Object:
    result, change_set = report.result, report.change_set
    hide, failures = change_set.redactor.message, change_set.changes(ChangeAction.FAILED)
    stage_of = _stages_by_change(change_set)
    actions = zip(filter(is_told, change_set.of_type(Change)), change_set.actions(was="would be"), strict=True)
    planned = [
        (change, one | {"action": _PLANNED[change.action]}) for change, one in actions if change.action in _PLANNED
    ]
    planned += ((change, _failure(change, change_set, has_rights)) for change in failures)
    changes = [one | ({"stage": stage_of[id(change)]} if stage_of else {}) for change, one in planned]
    if not has_rights:
        changes = [{"unchecked": _NO_RIGHTS_YET} | change for change in changes]
    notes = [hide(note) for note in dict.fromkeys(_notes(resource, change_set, held_back))]
    if failures and not resource.deleted_at and change_set.changes(ChangeAction.DELETED):
        notes.append("Nothing is pruned while an object fails.")
    # Failures of single objects are among the changes, and a child's bad health is no fault of the plan.
    is_trouble = result.is_failure or result.outcome == Outcome.UNKNOWN
    error = hide(result.message) if is_trouble and not failures and result.reason not in _ABOUT_HEALTH else ""
    return entry(resource, saved, error, notes, changes) | _release(change_set, changes)


def _stages_by_change(change_set: ChangeSet) -> dict[int, str]:
    """By `id`. Empty unless the objects go through the stages of a release."""
    if not (begun := change_set.of_type(StageBegun)):
        return {}
    found, stage, rest = {}, begun[0].name, "clean up" if begun[0].operation == "delete" else "prune"
    for one in change_set.entries:
        if isinstance(one, StageBegun | StepRun):
            stage = one.name if isinstance(one, StageBegun) else rest
        elif isinstance(one, Change):
            found[id(one)] = stage
    return found


def _release(change_set: ChangeSet, changes: Sequence[Object]) -> Object:
    if not (begun := change_set.of_type(StageBegun)):
        return {}
    stages = {
        stage.name: [subject_of(ref) | {"deletePolicy": list(map(str, policies))} for ref, policies in stage.hooks]
        for stage in begun
    }
    stages |= {change["stage"]: [] for change in changes if change["stage"] not in stages}
    return {
        "operation": begun[0].operation,
        "stages": [{"name": name, "hooks": hooks} for name, hooks in stages.items()],
    }


def _failure(change: Change, change_set: ChangeSet, has_rights: bool) -> Object:
    if not has_rights and isinstance(change.error, Stall) and change.error.reason == "Forbidden":
        action, message = "create", f"{change.ref} would be created, unless it exists"
    else:
        action, message = "conflict" if isinstance(change.error, NotOurs) else "error", str(change.error)
    return {"action": action, **subject_of(change.ref), "message": change_set.redactor.message(message)}


def _notes(resource: Resource, change_set: ChangeSet, held_back: Result | None) -> Iterator[str]:
    if resource.pause:
        yield f"It stays paused until it is resumed: {resource.pause.reason}"
    if resource.cluster.paused:
        yield f"The cluster is paused: {resource.cluster.paused}"
    if held_back and not resource.deleted_at:
        yield f"It waits: {held_back.message}"
    if waits := change_set.of_type(Waiting):
        yield f"It waits: {listing([wait.text for wait in waits])}"
    matched = {one.path for one in change_set.of_type(IgnoredPath) if one.is_matched}
    for remark in change_set.entries:
        if isinstance(remark, Note):
            yield remark.text
        elif isinstance(remark, IgnoredPath) and remark.path not in matched:
            yield f"The ignored path {remark.path} matches no field, in a manifest or in the cluster."


def for_child(ref: ObjectRef, outcome: Object) -> Object:
    """A child that is a resource, as one of its owner's changes. What its own plan holds is summed up."""
    faults = [change for change in outcome["changes"] if change["action"] in FAULTS]
    if outcome["error"] or faults:
        action = outcome["action"] if outcome["action"] in FAULTS else faults[0]["action"] if faults else "error"
        causes = dict.fromkeys(fault["message"] for fault in faults)
        message = f"{ref}: {outcome['error'] or listing(list(causes))}"
        return {"action": action, **subject_of(ref), "message": message}
    counts = Counter(change["action"] for change in outcome["changes"])
    within = ", ".join(f"{count} to {action}" for action, count in counts.items())
    message = f"{ref} would be {_DONE[outcome['action']]}{f' (objects: {within})' if within else ''}"
    shown = {key: outcome[key] for key in ("unchecked",) if key in outcome}
    return {"action": outcome["action"], **subject_of(ref), "message": message} | shown
