"""A pass's report, given how its resource's source stands."""

from dataclasses import replace

from controlplane.apply.changes import Notice
from controlplane.engine.reconcile.reports import Report
from controlplane.engine.reconcile.results import Outcome, Result, combined
from controlplane.store.models import Resource
from controlplane.store.origins import AWAITING, SOURCE_READY, Origin

_ABOUT_THE_OBJECTS = (Outcome.WAITING, Outcome.BLOCKED, Outcome.FAILED, Outcome.STALLED)


def in_view_of_source(resource: Resource, report: Report) -> Report:
    if (origin := Origin.of(resource)) is None:
        was_sourced = resource.condition(SOURCE_READY)
        return replace(report, status=_without_source(report)) if was_sourced else report
    status, reason, message = origin.condition
    shown = origin.shown.model_copy(update={"rolled_back": bool(origin.hold) or None}).to_document()
    entries, before = report.change_set.entries, resource.condition(SOURCE_READY)
    if status == "False" and (before.get("reason"), before.get("message")) != (reason, message):
        entries = [*entries, Notice(reason, message)]
    return replace(
        report,
        result=report.result if resource.deleted_at else _result(report.result, origin),
        status=_without_source(report) | ({"source": shown} if origin.rendered and origin.pins != {} else {}),
        change_set=replace(report.change_set, entries=entries),
    )


def _without_source(report: Report) -> dict[str, object]:
    return {key: value for key, value in report.status.items() if key != "source"}


def _result(result: Result, origin: Origin) -> Result:
    """Objects from an earlier `spec.source` are not what was asked. Those from an earlier commit still are."""
    status, reason, message = origin.condition
    if origin.is_current:
        is_worth_adding = status == "False" and result.outcome == Outcome.READY
        stays = f"It stays at {origin.shown.revision}, since its source fails. {message}"
        return replace(result, message=stays) if is_worth_adding else result
    own = Result(Outcome.STALLED if status == "False" else Outcome.WAITING, reason, message)
    if result.outcome == Outcome.READY:
        return own
    return combined([own, result]) if result.outcome in _ABOUT_THE_OBJECTS and reason != AWAITING else result
