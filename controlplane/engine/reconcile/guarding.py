"""Runs one part of a pass, so that whatever it raises becomes a result, and the run tells how it went."""

import time
from collections.abc import Callable

from controlplane.apply.changes import Notice
from controlplane.engine.reconcile.change_sets import StepRun, Waiting
from controlplane.engine.reconcile.results import Result, result_for
from controlplane.engine.reconcile.services import timer_for
from controlplane.engine.reconcile.session import Session
from controlplane.kinds.signals import HOOK_ERRORS, ReportedStall, Wait

Judging = Callable[[], Result | None]


def timed(session: Session, name: str, work: Judging) -> Result | None:
    started, result = time.monotonic(), work()
    milliseconds = round((time.monotonic() - started) * 1000, 1)
    session.record(StepRun(name, result.outcome if result else "Done", milliseconds, result.message if result else ""))
    return result.within(f"Step {name}") if result else None


def caught(session: Session, work: Judging, place: str, event: str) -> Result | None:
    try:
        return work()
    except HOOK_ERRORS as error:
        result = result_for(error, session.subject.secrets.redactor)
        if isinstance(error, Wait):
            session.record(Waiting(result.message))
            if error.seconds is not None:
                session.record(timer_for(error.seconds))
        if result.is_failure and not isinstance(error, ReportedStall):
            session.record(Notice(event, result.within(place).message))
    return result
