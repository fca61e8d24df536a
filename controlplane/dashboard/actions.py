"""Actions on resources: a page that shows what will happen, then the same call that REST makes."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from controlplane.accounts.models import Role
from controlplane.dashboard.decisions import DECISIONS, decide
from controlplane.dashboard.pages import (
    access_of,
    author_of,
    last_revision_or_404,
    page,
    resource_or_404,
    revisions_of,
    visible_resources,
)
from controlplane.dashboard.waves import is_fleet
from controlplane.documents.values import Object
from controlplane.engine.models import InventoryItem
from controlplane.engine.plan import plans
from controlplane.store import authorisation, origins, representation
from controlplane.store.annotations import ADOPT
from controlplane.store.errors import NotFound, Refusal
from controlplane.store.models import Resource
from controlplane.store.preconditions import Preconditions
from controlplane.store.revisions import diff_between
from controlplane.store.targets import Target
from controlplane.store.writes import Changes, Saved, changes

Run = Callable[[Changes, Target, Object], Saved | Resource]


class MessageForm(forms.Form):
    message = forms.CharField(required=False, label_suffix="", max_length=2000, help_text="Why, for the history.")


class RollbackForm(MessageForm):
    revision = forms.IntegerField(min_value=1, max_value=2**62, widget=forms.HiddenInput)


class RestoreForm(MessageForm):
    revision = forms.IntegerField(required=False, min_value=1, max_value=2**62, widget=forms.HiddenInput)


class PauseForm(forms.Form):
    reason = forms.CharField(max_length=2000, help_text="Everyone who opens the resource sees it.")
    until = forms.DateTimeField(
        required=False,
        widget=forms.DateTimeInput({"type": "datetime-local"}),
        help_text="In UTC. Leave it empty to pause until someone resumes.",
    )


@dataclass(frozen=True)
class Action:
    label: str
    effect: str
    done: str
    run: Run
    form: type[forms.Form] = MessageForm
    shows_plan: bool = False
    role: Role = Role.EDIT
    is_final: bool = False
    # Whether all that the resource holds is at stake.
    ends_resource: bool = False


def _annotating(annotation: str) -> Run:
    return lambda batch, target, _: batch.annotate(target, {annotation: "true"})


ACTIONS = {
    "reconcile": Action(
        "Reconcile",
        "A pass runs now and checks every child against the cluster itself.",
        "A pass was requested for",
        lambda batch, target, _: batch.reconcile(target),
        forms.Form,
    ),
    "pause": Action(
        "Pause",
        "Nothing is written to the cluster for this resource, and it is not deleted. Drift is still shown.",
        "Paused",
        lambda batch, target, form: batch.pause(target, form["reason"], form["until"] and form["until"].isoformat()),
        PauseForm,
    ),
    "resume": Action(
        "Resume",
        "Pending changes are applied, and drift is healed.",
        "Resumed",
        lambda batch, target, _: batch.resume(target),
        shows_plan=True,
    ),
    "adopt": Action(
        "Adopt",
        "The resource takes over objects that it wants and that no other resource owns, now and from here on. "
        "They are deleted with it.",
        "Adoption is allowed for",
        _annotating(ADOPT),
        shows_plan=True,
    ),
    "rollback": Action(
        "Roll back",
        "The spec, labels and annotations of that revision become a new revision. A pause stays.",
        "Rolled back",
        lambda batch, target, form: batch.rollback(target, form["revision"]),
        RollbackForm,
        shows_plan=True,
    ),
    "confirm": Action(
        "Confirm pruning",
        "The latest edit drops many objects at once. Those that this plan lists are deleted; a later edit asks again.",
        "Pruning is confirmed for",
        lambda batch, target, _: batch.confirm(target),
        shows_plan=True,
        is_final=True,
    ),
    "delete": Action(
        "Delete",
        "This is what leaves the cluster and what is kept. The history stays, and a resource can be restored from it.",
        "Deleting",
        lambda batch, target, _: batch.delete(target),
        shows_plan=True,
        is_final=True,
        ends_resource=True,
    ),
    "abandon": Action(
        "Abandon",
        "The resource is forgotten at once. Its objects stay in the cluster, and nothing looks after them.",
        "Abandoned",
        lambda batch, target, _: batch.abandon(target),
        role=Role.ADMIN,
        is_final=True,
        ends_resource=True,
    ),
}
_RESTORE = Action(
    "Restore",
    "The resource is created again from its history, without a pause or adoption.",
    "Restored",
    lambda batch, target, _: batch.restore(target),
    RestoreForm,
    shows_plan=True,
)


def act(request: HttpRequest, uid: UUID, name: str) -> HttpResponse:
    resource = resource_or_404(request, uid)
    if is_fleet(resource) and name in DECISIONS:
        return decide(request, resource, name)
    own = resource.provider.actions if resource.provider else []
    known = {
        one.name: Action(one.label, one.effect, "Requested for", _annotating(one.annotation)) for one in own
    } | ACTIONS
    if name not in known:
        raise NotFound(f"A {resource.kind} has no such action.")
    return _confirm(request, known[name], {Target.of(resource): resource})


def delete_many(request: HttpRequest) -> HttpResponse:
    uids = []
    for text in request.GET.getlist("uid"):
        with suppress(ValueError):
            uids.append(UUID(text))
    if chosen := {Target.of(resource): resource for resource in visible_resources(request).filter(pk__in=uids)}:
        return _confirm(request, ACTIONS["delete"], chosen)
    messages.warning(request, "Select the resources to delete first.")
    return redirect("admin:resources")


def restore(request: HttpRequest, uid: UUID) -> HttpResponse:
    last = last_revision_or_404(request, uid)
    cluster = access_of(request).place(last.cluster)
    if cluster is None or not last.group:
        raise NotFound(f"{last.subject} is not a resource of a registered cluster.")
    target = Target(cluster, last.group, last.kind, last.namespace, last.name)
    # From this incarnation, which need not be the last of its name.
    action = replace(_RESTORE, run=lambda batch, target, form: batch.restore(target, form["revision"], uid))
    return _confirm(request, action, {target: None})


def _confirm(request: HttpRequest, action: Action, subjects: Mapping[Target, Resource | None]) -> HttpResponse:
    for target in subjects:
        authorisation.require(author_of(request), action.role, target)

    def run(batch: Changes, entered: Object) -> Sequence[Saved]:
        results = []
        for target in sorted(subjects, key=lambda target: (target.cluster.pk, target.key)):
            if resource := subjects[target]:
                batch.lock(target, Preconditions(uid=str(resource.uid), revision=resource.revision))
            result = action.run(batch, target, entered)
            results.append(result if isinstance(result, Saved) else Saved(result, "configured"))
        return results

    subject = str(next(iter(subjects))) if len(subjects) == 1 else f"{len(subjects)} resources"
    form = action.form(request.POST if request.method == "POST" else None, initial=request.GET.dict())
    preview: Object = {"seen": ",".join(sorted(f"{row.pk}/{row.revision}" for row in subjects.values() if row))}
    try:
        if action.shows_plan and request.POST.get("seen", preview["seen"]) != preview["seen"]:
            preview["problem"] = "Nothing was done, because someone made a change meanwhile. This is the new plan."
        elif form.is_valid():
            with changes(author_of(request), message=form.cleaned_data.get("message", "")) as batch:
                saved = run(batch, form.cleaned_data)
            messages.success(request, f"{action.done} {subject}.")
            return redirect("admin:resource", saved[0].resource.uid) if len(saved) == 1 else redirect("admin:resources")
        if action.shows_plan and (asked := action.form(request.GET)).is_valid():
            preview["diff"] = _rollback_diff(request, subjects, asked.cleaned_data)
            preview["plan"] = plans.plan(author_of(request), lambda batch: run(batch, asked.cleaned_data))
    except Refusal as refusal:
        preview["problem"] = str(refusal)
    # Where the cluster cannot be asked, the inventory still says what is at stake.
    is_blind = action.ends_resource and ("plan" not in preview or any(entry["error"] for entry in preview["plan"]))
    held = InventoryItem.objects.filter(owner__in=[row.pk for row in subjects.values() if row and is_blind])
    return page(request, "confirm", f"{action.label} {subject}", form=form, action=action, held=held[:500], **preview)


def _rollback_diff(request: HttpRequest, subjects: Mapping[Target, Resource | None], asked: Object) -> list[Object]:
    resource = next(iter(subjects.values()))
    old = (
        revisions_of(request, resource.uid).filter(number=asked["revision"], erased_at=None).first()
        if resource and "revision" in asked
        else None
    )
    if not (resource and old):
        return []
    # Whole manifests, since the kind tells which values are secret.
    now = representation.content(resource)
    return diff_between(now, now | {"spec": origins.with_its_render(old).content["spec"]})
