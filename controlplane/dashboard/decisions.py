"""Approve, retry, skip and undo: a page that shows what is at stake, then the same call that REST makes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django import forms
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.urls import reverse

from controlplane.accounts.models import Role
from controlplane.dashboard.confirmations import Done, Question, confirm
from controlplane.dashboard.outgoing import changes_for
from controlplane.dashboard.pages import author_of, revisions_of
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


def _going_out(fleet: Fleet, wave: str, generation: int) -> Object:
    targets = {cluster: generation for cluster, name in fleet.waves_of.items() if name == wave}
    return {"groups": changes_for(fleet, targets)}


def _changes_held(request: HttpRequest, fleet: Fleet, wave: str, generation: int) -> QuerySet[Revision]:
    state = fleet.progress.waves.get(wave)
    revisions = revisions_of(request, fleet.resource.pk).filter(
        operation__in=delegation.AUTHORING, generation__gt=state.passed if state else 0, generation__lte=generation
    )
    return revisions.defer("content")[:MOST_REVISIONS]


def _plan(request: HttpRequest, resource: Resource) -> list[Object]:
    as_shown = Preconditions(uid=str(resource.pk))
    return plans.plan(author_of(request), lambda batch: [Saved(batch.lock(Target.of(resource), as_shown), "unchanged")])


def _reached(fleet: Fleet, **details: Any) -> Object:
    return {"affected": {"Its clusters": [", ".join(sorted(fleet.waves_of))] if fleet.waves_of else []}}


def _going_back(fleet: Fleet, generation: int) -> Object:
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
    shows: Callable[..., Object] = _reached
    is_final: bool = False


DECISIONS: dict[str, Decision] = {
    Operation.APPROVE: Decision(
        "Approve",
        "Approve generation {generation} of {fleet} for the wave {wave}",
        "Approved generation {generation} of {fleet} for the wave {wave}.",
        "This goes out. The approval counts for generation {generation} alone; a later one asks again.",
        _ApprovalForm,
        Fleet.check_approval,
        decisions.approve,
        _going_out,
    ),
    Operation.RETRY: Decision(
        "Retry",
        "Retry the rollout of {fleet}",
        "The rollout of {fleet} is tried again.",
        "A halted rollout goes on, and an undone one starts again. From now on, members are written with your rights.",
        _Form,
        Fleet.check_retry,
        decisions.retry,
    ),
    Operation.SKIP: Decision(
        "Skip",
        "Skip a cluster of {fleet}",
        "The rollout of {fleet} skips the cluster {cluster}.",
        "Until the Fleet next changes, the rollout does not wait for this cluster. If its wave has halted or was "
        "undone, the content goes on to the others.",
        _SkipForm,
        Fleet.check_skip,
        decisions.skip,
    ),
    Operation.UNDO: Decision(
        "Undo",
        "Undo generation {generation} of {fleet}",
        "Generation {generation} of {fleet} is being undone.",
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
    decision, author, target = DECISIONS[name], author_of(request), Target.of(resource)
    authorisation.require(author, Role.EDIT, target)
    form = decision.form(request.POST if request.method == "POST" else request.GET)
    form.is_valid()
    if faults := [f"{field}: {errors[0]}" for field, errors in form.errors.items() if field != "message"]:
        raise BadRequest(" ".join(faults))
    details, home, opened = form.details, reverse("admin:resource", args=[resource.pk]), _opened(resource)
    if "cluster" in form.fields:
        form.fields["cluster"].widget.choices = [(one, one) for one in sorted({*opened.waves_of, details["cluster"]})]
    # A plan is of the newest generation. It asks every cluster, so it is made only on request.
    is_approval = name == Operation.APPROVE
    may_plan = is_approval and details["generation"] == resource.generation

    def facts() -> Object:
        with changes(author) as batch:
            fleet = _opened(batch.lock(target, Preconditions(uid=str(resource.pk))))
        if twin := fleet.made_already(name, details):
            return {"obstacle": f"{twin} has already done that."}
        decision.check(fleet, author, **details)
        # One that names its generation holds whatever is saved later.
        about = details if "generation" in details else fleet.resource.revision
        return {"about": about} | decision.shows(fleet, **details)

    def act(entered: Object) -> Done:
        with changes(author, message=entered["message"]) as batch:
            decision.run(batch, target, **details)
        return Done(decision.done.format(fleet=resource, **details), home)

    title, effect = decision.title.format(fleet=resource, **details), decision.effect.format(**details)
    return confirm(
        request,
        Question(title, decision.label, effect, home, decision.is_final, "decision"),
        facts,
        act,
        preview=lambda: {"plan": _plan(request, resource) if may_plan and "plan" in request.GET else []},
        form=form,
        may_plan=may_plan,
        entries=_changes_held(request, opened, **details) if is_approval else [],
    )


def _opened(resource: Resource) -> Fleet:
    try:
        return Fleet(resource)
    except Stall as stall:
        raise Conflict(str(stall)) from None
