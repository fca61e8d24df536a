"""Runs the work for one object, so that its failure is told in useful words and holds up no other object."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from controlplane.apply import allocations, quirks
from controlplane.apply.changes import Change, ChangeAction
from controlplane.apply.manifests import Desired
from controlplane.clusters.errors import ApiError, ClusterError, Unreachable
from controlplane.clusters.references import ObjectRef
from controlplane.documents.values import Object
from controlplane.engine.models import InventoryItem
from controlplane.engine.reconcile.change_sets import Work, is_told
from controlplane.engine.reconcile.results import ObjectsFailed
from controlplane.engine.reconcile.session import Session
from controlplane.engine.writers import Withheld
from controlplane.kinds.context import Child
from controlplane.kinds.signals import Stall


@dataclass(frozen=True)
class Attempt:
    child: Child
    error: Exception | None = None
    is_withheld: bool = False


def attempt(session: Session, ref: ObjectRef, work: Work[Child]) -> Attempt:
    action = ""
    try:
        while True:
            entry = next(work)
            if isinstance(entry, Change) and is_told(entry):
                action = entry.action.value
            session.record(entry)
    except StopIteration as end:
        return Attempt(replace(end.value, action=action) if action else end.value)
    except Withheld as withheld:
        return _withheld(session, ref, withheld)
    except Unreachable:
        raise
    except (ClusterError, Stall) as error:
        return failed(session, ref, error)


def failed(session: Session, ref: ObjectRef, error: ClusterError | Stall) -> Attempt:
    if isinstance(error, ApiError) and error.is_about_rights:
        error = _with_advice_on_rights(session, ref, error)
    error = session.listed.placed(ref, error)
    session.record(Change(ref, ChangeAction.FAILED, error=error))
    item = session.inventory.get(ref)
    words = session.subject.secrets.redactor.message(str(error))
    return Attempt(replace(item.as_child() if item else Child.missing(ref), error=words), error)


def children_of(attempts: Sequence[Attempt]) -> list[Child]:
    if failures := [(one.child.ref, one.error) for one in attempts if one.error]:
        raise ObjectsFailed(failures)
    return [one.child for one in attempts]


def report_drift(session: Session, item: InventoryItem, found: Object | None) -> Iterator[Change]:
    """For drift that stays for now: once, not on every pass."""
    if found and found != item.drift:
        yield Change(item.ref, ChangeAction.DRIFTED, step=item.step, drift=found)
    session.inventory.record_drift(item, found)


def _withheld(session: Session, ref: ObjectRef, withheld: Withheld) -> Attempt:
    item = session.inventory.get(ref)
    if item and withheld.is_about_state:
        for change in report_drift(session, item, withheld.drift):
            session.record(change)
    session.record(Change(ref, ChangeAction.WITHHELD, str(withheld)))
    if not withheld.is_about_state:
        return Attempt(Child(ref, "InProgress", f"it {withheld}"), is_withheld=True)
    return Attempt(item.as_child() if item else Child.missing(ref), is_withheld=True)


def _with_advice_on_rights(session: Session, ref: ObjectRef, error: ApiError) -> ApiError | Stall:
    advice = session.provider.when_forbidden
    if session.clusters.state_of_namespace(ref) == "terminating":
        return Stall(f"the namespace {ref.namespace} is being deleted", "NamespaceTerminating")
    return Stall(f"{error.message.rstrip('.')}. {advice}", "Forbidden") if advice else error


def refuse_if_allocated(session: Session, desired: Desired, error: ApiError) -> None:
    """For a Service whose port or address another one has."""
    ref, provider = desired.ref, session.provider
    if ref.type != quirks.SERVICE or not allocations.is_only_complaint(error):
        return
    # A confined resource learns nothing of other namespaces.
    namespaces = [ref.namespace] if provider.is_confined else [ref.namespace, ""]
    if (holder := allocations.find_holder(session.clusters.client(ref.cluster), desired, namespaces)) is None:
        words = "No Service that this resource can see has it; `kubectl get services -A` shows which does."
        raise Stall(f"{ref}: {error}. {words}", "AlreadyAllocated") from None
    other, field, value = holder
    if session.inventory.get(other) is None:
        advice = "is not this resource's: choose another, or have its owner give it up."
    elif provider.declares is None or any(one.key[1:] == other.key[1:] for one in provider.declares(session.context)):
        advice = "is this resource's too: give it another first."
    else:
        advice = (
            "is this resource's own, and is pruned only once the new one is there. Save the new one "
            f"without its {field}, and add that again when the old one is gone."
        )
    raise Stall(f"{ref} asks for the {field} {value}, which {other} has. That Service {advice}", "AlreadyAllocated")
