"""Approve, retry, skip and undo: a page that shows what is at stake, then the same call that REST makes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from controlplane.accounts.models import Role
from controlplane.dashboard.outgoing import changes_for
from controlplane.dashboard.pages import author_of, page, revisions_of
from controlplane.documents.values import Object
from controlplane.engine.plan import plans
from controlplane.fleets import decisions
from controlplane.fleets.decisions import Fleet
from controlplane.kinds.signals import Stall
from controlplane.store import authorisation, delegation
from controlplane.store.errors import BadRequest, Conflict
from controlplane.store.models import Operation, Resource, Revision
from controlplane.store.preconditions import Preconditions
from controlplane.store.targets import Target
from controlplane.store.writes import Saved, changes

MOST_REVISIONS = 20


def _number() -> forms.IntegerField:
    return forms.IntegerField(min_value=1, max_value=2**62, widget=forms.HiddenInput)


class _Form(forms.Form):
    message = forms.CharField(required=False, label_suffix="", max_length=2000, help_text="Why, for the history.")
    # The Fleet's revision when the page was shown.
    seen = _number()

    @property
    def details(self) -> Object:
        return {key: value for key, value in self.cleaned_data.items() if key not in _Form.base_fields}


class _UndoForm(_Form):
    generation = _number()


class _ApprovalForm(_UndoForm):
    wave = forms.CharField(max_length=63, widget=forms.HiddenInput)


class _SkipForm(_Form):
    cluster = forms.CharField(max_length=63, label_suffix="", widget=forms.Select)
    field_order = ["cluster"]


def _going_out(request: HttpRequest, fleet: Fleet, wave: str, generation: int) -> Object:
    targets = {cluster: generation for cluster, name in fleet.waves_of.items() if name == wave}
    state = fleet.progress.waves.get(wave)
    revisions = revisions_of(request, fleet.resource.pk).filter(
        operation__in=delegation.AUTHORING, generation__gt=state.passed if state else 0, generation__lte=generation
    )
    # A plan is of the newest generation. It asks every cluster, so it is made only on request.
    may_plan = generation == fleet.resource.generation
    return {
        "groups": changes_for(fleet, targets),
        "entries": revisions.defer("content")[:MOST_REVISIONS],
        "may_plan": may_plan,
        "plan": _plan(request, fleet.resource) if may_plan and "plan" in request.GET else [],
    }


def _plan(request: HttpRequest, resource: Resource) -> list[Object]:
    as_shown = Preconditions(uid=str(resource.pk), revision=resource.revision)
    return plans.plan(author_of(request), lambda batch: [Saved(batch.lock(Target.of(resource), as_shown), "unchanged")])


def _going_back(request: HttpRequest, fleet: Fleet, generation: int) -> Object:
    earlier = {
        name: one.before if one.passed == generation else one.passed for name, one in fleet.progress.waves.items()
    }
    holders = [cluster for cluster, held in fleet.progress.assigned.items() if held == generation]
    targets = {cluster: back for cluster in holders if (back := earlier.get(fleet.waves_of.get(cluster, "")))}
    return {"groups": changes_for(fleet, targets), "staying": sorted(set(holders).difference(targets))}


@dataclass(frozen=True)
class Decision:
    label: str
    # These three are filled in from the details.
    title: str
    done: str
    effect: str
    form: type[_Form]
    check: Callable[..., Any]
    run: Callable[..., Resource]
    preview: Callable[..., Object] | None = None
    is_final: bool = False


DECISIONS: dict[str, Decision] = {
    Operation.APPROVE: Decision(
        "Approve",
        "Approve generation {generation} of {fleet} for the wave {wave}",
        "Approved generation {generation} for the wave {wave}.",
        "This goes out. The approval counts for generation {generation} alone; a later one asks again.",
        _ApprovalForm,
        Fleet.check_approval,
        decisions.approve,
        _going_out,
    ),
    Operation.RETRY: Decision(
        "Retry",
        "Retry the rollout of {fleet}",
        "The rollout is tried again.",
        "A halted rollout goes on, and an undone one starts again. From now on, members are written with your rights.",
        _Form,
        Fleet.check_retry,
        decisions.retry,
    ),
    Operation.SKIP: Decision(
        "Skip",
        "Skip a cluster of {fleet}",
        "Skipped the cluster {cluster}.",
        "Until the Fleet next changes, the rollout does not wait for this cluster. If its wave has halted or was "
        "undone, the content goes on to the others.",
        _SkipForm,
        Fleet.check_skip,
        decisions.skip,
    ),
    Operation.UNDO: Decision(
        "Undo",
        "Undo generation {generation} of {fleet}",
        "Generation {generation} is being undone.",
        "Each cluster that has generation {generation} goes back to what passed its wave before. The spec stays, so "
        "the Fleet is Stalled until you change it, roll it back or retry.",
        _UndoForm,
        Fleet.check_undo,
        decisions.undo,
        _going_back,
        is_final=True,
    ),
}


def decide(request: HttpRequest, resource: Resource, name: str) -> HttpResponse:
    decision, author = DECISIONS[name], author_of(request)
    authorisation.require(author, Role.EDIT, Target.of(resource))
    is_sent = request.method == "POST"
    asked = decision.form(request.POST if is_sent else request.GET.dict() | {"seen": resource.revision})
    if not asked.is_valid():
        raise BadRequest(" ".join(f"{field}: {errors[0]}" for field, errors in asked.errors.items()))
    details = asked.details
    try:
        fleet = Fleet(resource)
    except Stall as stall:
        raise Conflict(str(stall)) from None
    if is_sent and _make(request, resource, name, asked):
        return redirect("admin:resource", resource.pk)
    decision.check(fleet, author, **details)
    form = decision.form(initial=asked.cleaned_data | {"seen": resource.revision})
    if "cluster" in form.fields:
        form.fields["cluster"].widget.choices = [(one, one) for one in sorted({*fleet.waves_of, details["cluster"]})]
    return page(
        request,
        "decision",
        decision.title.format(fleet=resource, **details),
        form=form,
        action=decision,
        effect=decision.effect.format(**details),
        is_stale=is_sent,
        **(decision.preview(request, fleet, **details) if decision.preview else {}),
    )


def _make(request: HttpRequest, resource: Resource, name: str, form: _Form) -> bool:
    """False if the Fleet has changed since the page was shown, and the decision does not name its generation."""
    target, details = Target.of(resource), form.details
    with changes(author_of(request), message=form.cleaned_data["message"]) as batch:
        batch.lock(target, Preconditions(uid=str(resource.pk)))
        since = Revision.objects.filter(resource_uid=resource.pk, number__gt=form.cleaned_data["seen"])
        if twin := since.filter(operation=name, details=details).values_list("author", flat=True).first():
            messages.info(request, f"{twin} has already done that.")
        elif "generation" not in details and since.filter(operation__in=delegation.AUTHORING).exists():
            return False
        else:
            DECISIONS[name].run(batch, target, **details)
            messages.success(request, DECISIONS[name].done.format(**details))
    return True
