"""Actions on resources: a page that says what will happen, then the same call that REST makes."""

from collections.abc import Callable
from dataclasses import dataclass
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect

from controlplane.dashboard.overview import gone
from controlplane.dashboard.pages import author_of, page
from controlplane.documents.values import Object, timestamp
from controlplane.store.errors import Refusal
from controlplane.store.models import Resource
from controlplane.store.preconditions import Preconditions
from controlplane.store.targets import Target
from controlplane.store.writes import Changes, changes


class MessageForm(forms.Form):
    message = forms.CharField(required=False, max_length=2000, help_text="Why, for the history.")


class RollbackForm(MessageForm):
    field_order = ["revision"]
    revision = forms.IntegerField(min_value=1, max_value=2**62)


class PauseForm(forms.Form):
    reason = forms.CharField(max_length=2000)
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
    run: Callable[[Changes, Target, Object], object]
    form: type[forms.Form] = MessageForm
    lists_children: bool = False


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
        lambda batch, target, form: batch.pause(target, form["reason"], form["until"] and timestamp(form["until"])),
        PauseForm,
    ),
    "resume": Action(
        "Resume",
        "Pending changes are applied, and drift is healed.",
        "Resumed",
        lambda batch, target, _: batch.resume(target),
    ),
    "rollback": Action(
        "Roll back",
        "The spec, labels and annotations of that revision become a new revision. A pause stays.",
        "Rolled back",
        lambda batch, target, form: batch.rollback(target, form["revision"]),
        RollbackForm,
    ),
    "delete": Action(
        "Delete",
        "These objects are deleted from the cluster, except namespaces, volumes, claims, CRDs and objects "
        'annotated controlplane.internal/prune: "false". The history stays.',
        "Deleting",
        lambda batch, target, _: batch.delete(target),
        lists_children=True,
    ),
    "abandon": Action(
        "Abandon",
        "The resource is forgotten at once. These objects stay in the cluster, and nothing looks after them.",
        "Abandoned",
        lambda batch, target, _: batch.abandon(target),
        lists_children=True,
    ),
}


def actions_for(resource: Resource) -> dict[str, Action]:
    def annotating(annotation: str) -> Callable[[Changes, Target, Object], object]:
        return lambda batch, target, _: batch.annotate(target, {annotation: "true"})

    own = resource.provider.actions if resource.provider else []
    return {
        one.name: Action(one.label, one.effect, "Requested for", annotating(one.annotation)) for one in own
    } | ACTIONS


def act(request: HttpRequest, uid: UUID, action: str) -> HttpResponse:
    resource = Resource.objects.select_related("cluster").filter(pk=uid).first()
    if resource is None:
        return gone(request, uid)
    if action not in actions_for(resource):
        raise Http404
    return confirm_and_run(request, action, [resource])


def confirm_and_run(request: HttpRequest, name: str, resources: list[Resource]) -> HttpResponse:
    action = actions_for(resources[0])[name]
    subject = str(resources[0]) if len(resources) == 1 else f"{len(resources)} resources"
    form = action.form(request.POST if "confirmed" in request.POST else None, initial=request.GET.dict())
    if form.is_valid():
        try:
            _run(request, action, resources, form.cleaned_data)
        except Refusal as refusal:
            form.add_error(None, str(refusal))
        else:
            messages.success(request, f"{action.done} {subject}.")
            if action.lists_children:
                return redirect("admin:store_resource_changelist")
            return redirect("admin:store_resource_change", resources[0].uid)
    return page(request, "confirm", f"{action.label} {subject}", form=form, action=action, resources=resources)


def _run(request: HttpRequest, action: Action, resources: list[Resource], entered: Object) -> None:
    with changes(author_of(request), message=entered.get("message", "")) as batch:
        for resource in sorted(resources, key=lambda resource: (resource.cluster_id, Target.of(resource).key)):
            batch.lock(Target.of(resource), Preconditions(uid=str(resource.uid)))
            action.run(batch, Target.of(resource), entered)
