"""How a pass ended, and when the next one is owed."""

import math
import random
import re
import traceback
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

import structlog
from django.db import InterfaceError, OperationalError

from controlplane.clusters.errors import ApiError, ClusterError, UnknownKind, Unreachable
from controlplane.clusters.references import ObjectRef
from controlplane.documents.redaction import Redactor
from controlplane.documents.wording import MOST_NAMED, enumeration, listing
from controlplane.engine.inventory.items import NotOurs
from controlplane.kinds.context import Child
from controlplane.kinds.signals import Stall, Wait
from controlplane.store.installation import identity
from controlplane.workloads.descendants import WORKLOADS

log = structlog.get_logger(__name__)

# Nothing tells us when a CRD is installed, and asking is cheap.
MISSING_KIND_SECONDS = 10
PROGRESS_DEADLINE_SECONDS = 600


class Outcome(StrEnum):
    READY = "Ready"
    WAITING = "Waiting"
    BLOCKED = "Blocked"
    FAILED = "Failed"
    STALLED = "Stalled"
    UNKNOWN = "Unknown"
    PAUSED = "Paused"
    DELETED = "Deleted"
    INTERRUPTED = "Interrupted"


# The first and the longest delay, in seconds, of the outcomes that are retried.
BACKOFF = {
    Outcome.FAILED: (0.5, 120.0),
    Outcome.BLOCKED: (1.0, 300.0),
    Outcome.UNKNOWN: (1.0, 300.0),
    Outcome.STALLED: (5.0, 300.0),
}


class Headway(NamedTuple):
    """How far a wait has come. A state that it has not been in is progress, as is a higher count within one."""

    state: str
    pods: int = 0

    @classmethod
    def at(cls, state: str, pods: int = 0) -> "Headway":
        """It is stored, and the words may quote a secret."""
        return cls(identity().digest(state)[:8], pods)


@dataclass(frozen=True)
class Result:
    outcome: Outcome
    reason: str
    message: str
    not_before: float = 0
    not_after: float = math.inf
    # None if it waits on purpose, or not at all.
    headway: Headway | None = None
    # Whether the objects that it conflicts over all have an owner, so that adoption would not help.
    is_contested: bool = False

    @property
    def is_timed(self) -> bool:
        """Whether the progress deadline runs."""
        return self.headway is not None and self.outcome in (Outcome.WAITING, Outcome.BLOCKED)

    @property
    def is_retried(self) -> bool:
        return self.outcome in BACKOFF

    @property
    def is_failure(self) -> bool:
        return self.outcome in (Outcome.FAILED, Outcome.STALLED)

    def within(self, place: str) -> "Result":
        return replace(self, message=f"{place}: {self.message}")

    def retry_delay(self, earlier_failures: int) -> float:
        first, longest = BACKOFF[self.outcome]
        delay = min(first * 2.0 ** min(earlier_failures, 20), longest, self.not_after)
        return max(delay * random.uniform(0.75, 1), self.not_before)


class ObjectsFailed(Exception):
    """Some of a step's objects failed; the others were still handled."""

    def __init__(self, failures: Sequence[tuple[ObjectRef, Exception]]) -> None:
        self.failures = failures


DONE = Result(Outcome.READY, "Reconciled", "Every step is done and every child is ready.")
CHILD_FAILED = "ChildFailed"
NO_PROGRESS = "ProgressDeadlineExceeded"
_PREAMBLE = re.compile(
    r'\S+ "(?P<name>[^"]*)" is (?P<verdict>forbidden|invalid): |failed to create typed patch object \([^)]*\): '
)
_ADVANCES = ("updatedReplicas", "readyReplicas", "updatedNumberScheduled", "numberReady", "succeeded")


def headway_of(children: Sequence[Child], *more: object) -> Headway:
    """Of children as they were judged, since finding a cause is no progress. A workload's counters speak for it."""
    facts = [
        (child.ref.key, child.status.get("observedGeneration"), child.status.get("phase"))
        if child.ref.type.group_kind in WORKLOADS
        else (child.ref.key, child.message)
        for child in children
    ]
    workloads = (child.status for child in children if child.ref.type.group_kind in WORKLOADS)
    return Headway.at(repr([facts, more]), sum(status.get(field, 0) for status in workloads for field in _ADVANCES))


def unready_result(children: Sequence[Child], headway: Headway, total: int = 0) -> Result:
    """Either all of them have failed, or none has. Those with the same trouble share a sentence."""
    has_failed, names = children[0].health == "Failed", dict[str, list[str]]()
    for child in children[:MOST_NAMED]:
        names.setdefault(child.message, []).append(str(child.ref))
    verbs = ("has failed", "have failed") if has_failed else ("is not ready", "are not ready")
    sentences = [f"{enumeration(some)} {verbs[len(some) > 1]}: {why}".removesuffix(": ") for why, some in names.items()]
    total = total or len(children)
    message = "; ".join(sentences + [f"and {total - MOST_NAMED} more"] * (total > MOST_NAMED))
    if has_failed:
        return Result(Outcome.STALLED, CHILD_FAILED, message)
    return Result(Outcome.WAITING, "Progressing", message, headway=headway)


def result_for(error: BaseException, redactor: Redactor) -> Result:
    match error:
        case OperationalError() | InterfaceError():
            # Nothing can be stored now. The lease lapses, and the pass is run again.
            raise error
        case ObjectsFailed():
            return _combined(error, redactor)
        case Wait():
            is_on_purpose = error.reason != "Progressing" or (error.seconds or 0) >= PROGRESS_DEADLINE_SECONDS
            headway = None if is_on_purpose else Headway.at(str(error))
            return Result(Outcome.WAITING, error.reason, str(error), headway=headway)
        case NotOurs():
            return Result(Outcome.STALLED, error.reason, str(error), is_contested=not error.is_adoptable)
        case Stall():
            return Result(Outcome.STALLED, error.reason, str(error))
        case Unreachable():
            return Result(Outcome.UNKNOWN, f"Cluster{error.reason}", str(error))
        case UnknownKind():
            return Result(Outcome.FAILED, "KindNotServed", str(error), not_after=MISSING_KIND_SECONDS)
        case ApiError() if error.is_about_content:
            return Result(Outcome.STALLED, "InvalidObject", str(error))
        case ClusterError():
            return Result(Outcome.FAILED, "ReconcileError", str(error), getattr(error, "retry_after", 0))
    log.error("a step raised", traceback=redactor.hide("".join(traceback.format_exception(error))))
    return Result(Outcome.FAILED, "ReconcileError", f"{type(error).__name__}: {error}")


def _combined(error: ObjectsFailed, redactor: Redactor) -> Result:
    """Objects that failed in the same way share a sentence."""
    alike: dict[tuple[str, str], tuple[Result, list[str]]] = {}
    for ref, cause in error.failures:
        result = result_for(cause, redactor)
        words = _without_preamble(ref, result.message)
        first, names = alike.get((result.reason, words), (result, []))
        first = replace(first, message=words, not_before=max(first.not_before, result.not_before))
        names += [] if words.startswith(str(ref)) else [str(ref)]
        alike[result.reason, words] = first, names
    return combined([result.within(enumeration(names)) if names else result for result, names in alike.values()])


def _without_preamble(ref: ObjectRef, message: str) -> str:
    """The server begins by naming the object, as our sentence does."""
    if (match := _PREAMBLE.match(message)) and match["name"] in (None, ref.name):
        return f"{match['verdict'] or 'invalid'}: {message[match.end() :]}"
    return message


def combined(results: Sequence[Result]) -> Result:
    """Stalled only if no failure may pass by itself; while one may, retries stay quick."""
    order = [Outcome.UNKNOWN, Outcome.FAILED, Outcome.STALLED, Outcome.BLOCKED, Outcome.WAITING]
    ranked = sorted(results, key=lambda result: order.index(result.outcome))
    message = listing([result.message for result in ranked])
    parts = [result.headway for result in ranked if result.headway]
    headway = Headway.at("".join(part.state for part in parts), sum(part.pods for part in parts)) if parts else None
    not_before = max(result.not_before for result in ranked)
    is_contested = ranked[0].is_contested and all(one.is_contested for one in ranked if one.reason == ranked[0].reason)
    return replace(ranked[0], message=message, not_before=not_before, headway=headway, is_contested=is_contested)
