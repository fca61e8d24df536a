"""What one pass did and found, in order, and the runs and events that tell of it."""

from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeVar

from controlplane.apply import drift
from controlplane.apply.changes import Change, ChangeAction, Notice, Remark
from controlplane.clusters.references import ObjectRef
from controlplane.documents.redaction import Redactor
from controlplane.documents.values import Object
from controlplane.kinds.registry import AnyProvider

T = TypeVar("T")


@dataclass(frozen=True)
class StepRun:
    name: str
    outcome: str
    milliseconds: float = 0
    message: str = ""


@dataclass(frozen=True)
class StageBegun:
    """The changes that follow belong to this stage of a release."""

    name: str
    operation: str
    # Each with its delete policies.
    hooks: Sequence[tuple[ObjectRef, Sequence[str]]] = ()


@dataclass(frozen=True)
class Timer:
    seconds: float


@dataclass(frozen=True)
class Waiting:
    """What a step itself said that it waits for."""

    text: str


@dataclass(frozen=True)
class OwnCondition:
    """One of those that the kind declares."""

    name: str
    holds: bool
    reason: str
    message: str


Entry = Change | Remark | StepRun | StageBegun | Timer | Waiting | OwnCondition
Record = Callable[[Entry], None]
# Work that yields entries as it goes, so that they outlive a failure further on.
Work = Generator[Entry, None, T]

_diverted = ContextVar[Record | None]("diverted", default=None)


class Recorder:
    def __init__(self, record: Record) -> None:
        self._record = record

    def __call__(self, entry: Entry) -> None:
        (_diverted.get() or self._record)(entry)

    @contextmanager
    def into(self, entries: list[Entry]) -> Iterator[None]:
        """For one of several jobs that overlap, each of which has its own context."""
        token = _diverted.set(entries.append)
        try:
            yield
        finally:
            _diverted.reset(token)


# What follows the object's name. A plan puts "would be" for `was`.
_SENTENCES = {
    ChangeAction.CREATED: "{was} created",
    ChangeAction.CHANGED: "{was} updated to match the spec",
    ChangeAction.HEALED: "{drift} and {was} {restored}",
    ChangeAction.ADOPTED: "existed and {was} adopted",
    ChangeAction.REPLACED: "{was} replaced, because {why}",
    ChangeAction.EDITED: "{was} edited, because {why}",
    ChangeAction.DELETED: "{was} deleted, because {why}",
    ChangeAction.KEPT: "{was} kept and released, because {why}",
    ChangeAction.MOVED: "{was} handed to {taker}, because that names it",
    ChangeAction.RELEASED: "{why} and {was} left alone",
    ChangeAction.DRIFTED: "{drift}",
}


def subject_of(ref: ObjectRef) -> Object:
    subject = {"apiVersion": ref.type.api_version, "kind": ref.type.kind, "namespace": ref.namespace}
    return subject | {"name": ref.name} | ({"cluster": ref.cluster} if ref.cluster else {})


def is_told(change: Change) -> bool:
    """Whether a run lists it."""
    return change.action in _SENTENCES


def sentence_for(change: Change, was: str = "was") -> str:
    found = change.drift or {}
    words = {
        "drift": found and drift.describe(found),
        "restored": "created again" if found.get("deleted") else "restored",
    }
    return f"{change.ref} {_SENTENCES[change.action].format(was=was, why=change.why, taker=change.taker, **words)}"


@dataclass(frozen=True)
class ChangeSet:
    entries: Sequence[Entry]
    # Entries hold text as it came, so every view goes through this.
    redactor: Redactor

    def of_type(self, entry_type: type[T]) -> list[T]:
        return [entry for entry in self.entries if isinstance(entry, entry_type)]

    def changes(self, *actions: ChangeAction) -> list[Change]:
        return [change for change in self.of_type(Change) if change.action in actions]

    def actions(self, was: str = "was") -> list[Object]:
        """As a run or a plan lists them."""
        return [
            {"action": change.action.value, **subject_of(change.ref), "step": change.step}
            | {"message": self.redactor.message(sentence_for(change, was))}
            | {name: value for name in ("drift", "diff", "unchecked") if (value := getattr(change, name))}
            for change in filter(is_told, self.of_type(Change))
        ]

    def steps(self) -> list[Object]:
        return [
            {"name": step.name, "outcome": step.outcome, "durationMs": step.milliseconds}
            | {"message": self.redactor.message(step.message)}
            for step in self.of_type(StepRun)
        ]

    def events(self, provider: AnyProvider | None) -> Counter[tuple[str, str, str]]:
        """How often each type, reason and message came up."""
        return Counter(
            ("Warning" if notice.is_warning else "Normal", notice.reason, self.redactor.message(notice.text))
            for entry in self.entries
            for notice in _notices_for(entry, provider)
        )


def _notices_for(entry: Entry, provider: AnyProvider | None) -> Iterator[Notice]:
    match entry:
        case Notice():
            yield entry
        case Change(action=ChangeAction.CREATED) | Change(action=ChangeAction.HEALED, drift=drift.DELETED):
            steps = provider.walk() if provider else []
            if reason := next((step.created_event for step in steps if step.name == entry.step), ""):
                yield Notice(reason, f"Created {entry.ref}", is_warning=False)
            else:
                yield Notice(f"Creating-{entry.step}", f"Creating {entry.ref}", is_warning=False)
        case Change(action=ChangeAction.HEALED):
            yield Notice("DriftHealed", sentence_for(entry), is_warning=False)
        case Change(action=ChangeAction.DRIFTED):
            yield Notice("DriftDetected", sentence_for(entry))
        case Change(action=ChangeAction.ADOPTED):
            yield Notice("Adopted", f"Adopted {entry.ref}", is_warning=False)
        case Change(action=ChangeAction.KEPT):
            yield Notice("Kept", f"Kept and released {entry.ref}, because {entry.why}", is_warning=False)
        case Change(action=ChangeAction.MOVED):
            yield Notice("Moved", f"Handed {entry.ref} to {entry.taker}", is_warning=False)
