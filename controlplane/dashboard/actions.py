"""Actions on resources: a page that shows what will happen, then the same call that REST makes."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from controlplane.dashboard import offers, stakes
from controlplane.dashboard.confirmations import Done, Question, answering_repeats, confirm, way_back
from controlplane.dashboard.decisions import DECISIONS, decide
from controlplane.dashboard.offers import PLANNED, Offers
from controlplane.dashboard.pages import author_of, last_revision_or_404, resource_or_404, visible_resources
from controlplane.dashboard.stakes import placed
from controlplane.dashboard.waves import is_fleet
from controlplane.documents.values import Object
from controlplane.engine.plan import plans
from controlplane.store import representation, revisions, rows
from controlplane.store.annotations import ADOPT
from controlplane.store.errors import BadRequest, NotFound, Refusal
from controlplane.store.models import Resource
from controlplane.store.targets import Target
from controlplane.store.writes import Changes, Saved, changes

Run = Callable[[Changes, Target, Object], Saved | Resource]


class MessageForm(forms.Form):
    message = forms.CharField(required=False, label_suffix="", max_length=2000, help_text="Why, for the history.")


class RevisionForm(MessageForm):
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
    is_final: bool = False
    # Whether all that the resource holds is at stake.
    ends_resource: bool = False


def _annotating(annotation: str) -> Run:
    return lambda batch, target, _: batch.annotate(target, {annotation: "true"})


ACTIONS = {
    "reconcile": Action(
        "Reconcile",
        "Every object is checked against the cluster itself now, and the source, if it has one, is looked at.",
        "A check was requested for",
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
    ),
    "adopt": Action(
        "Adopt",
        "The resource takes over objects that it wants and that no other resource owns, now and from here on. "
        "They are deleted with it.",
        "Adoption is allowed for",
        _annotating(ADOPT),
    ),
    "rollback": Action(
        "Roll back",
        "The spec, labels and annotations of that revision become a new revision. A pause stays.",
        "Rolled back",
        lambda batch, target, form: batch.rollback(target, form["revision"]),
        RevisionForm,
    ),
    "confirm": Action(
        "Confirm pruning",
        "The latest edit drops many objects at once. Those that this plan lists are deleted; a later edit asks again.",
        "Pruning is confirmed for",
        lambda batch, target, _: batch.confirm(target),
        is_final=True,
    ),
    "delete": Action(
        "Delete",
        "This is what leaves the cluster and what is kept. The history stays, and a resource can be restored from it.",
        "Deleting",
        lambda batch, target, _: batch.delete(target),
        is_final=True,
        ends_resource=True,
    ),
    "abandon": Action(
        "Abandon",
        "The resource is forgotten at once. Its objects stay in the cluster, and nothing looks after them.",
        "Abandoned",
        lambda batch, target, _: batch.abandon(target),
        is_final=True,
        ends_resource=True,
    ),
}


@answering_repeats
def act(request: HttpRequest, uid: UUID, name: str) -> HttpResponse:
    resource = resource_or_404(request, uid)
    if is_fleet(resource) and name in DECISIONS:
        return decide(request, resource, name)
    own = resource.provider.actions if resource.provider else []
    known = {
        one.name: Action(one.label, one.effect, f"Requested “{one.label}” for", _annotating(one.annotation))
        for one in own
    } | ACTIONS
    if name not in known:
        raise NotFound(f"A {resource.kind} has no such action.")
    Offers(request, [resource]).require_page(resource, name)
    return _Page(request, name, known[name], [resource]).respond(reverse("admin:resource", args=[uid]))


@answering_repeats
def delete_many(request: HttpRequest) -> HttpResponse:
    uids, home = [], way_back(request, reverse("admin:resources"))
    for text in request.GET.getlist("uid"):
        with suppress(ValueError):
            uids.append(UUID(text))
    chosen = list(visible_resources(request).filter(pk__in=uids).defer("spec", "memory").order_by("name", "pk"))
    if not chosen:
        messages.warning(request, "Select the resources to delete first.")
        return redirect(home)
    offered = Offers(request, chosen)
    # What is provided for others goes with the last of them.
    going = [one for one in chosen if not one.is_provided and offered.previews(one, "delete")]
    going = [one for one in going if offered.allows(one, "delete")] or going
    if not going:
        offered.require_page(chosen[0], "delete")
        going = chosen[:1]
    left_out = [
        f"{placed(Target.of(one))}: {offered.refusal(one, 'delete')}"
        for one in chosen
        if one not in going and not one.is_provided
    ]
    return _Page(request, "delete", ACTIONS["delete"], going, left_out).respond(home)


@dataclass(frozen=True)
class _Page:
    request: HttpRequest
    name: str
    action: Action
    resources: Sequence[Resource]
    left_out: Sequence[str] = ()

    def respond(self, home: str) -> HttpResponse:
        action = self.action
        question = Question(f"{action.label} {self._subject}", action.label, action.effect, home, action.is_final)
        form = _form(self.request, action.form)
        return confirm(
            self.request, question, self._facts, lambda sent: self._act(sent, home), preview=self._preview, form=form
        )

    @property
    def _subject(self) -> str:
        if len(self.resources) > 1:
            return f"{len(self.resources)} resources{stakes.where([one.cluster for one in self.resources])}"
        number = self._asked["revision"] if self.name == "rollback" else None
        return placed(Target.of(self.resources[0])) + (f" to revision {number}" if number else "")

    @property
    def _asked(self) -> Object:
        return {"revision": _revision_asked(self.request)}

    @property
    def _in_lock_order(self) -> list[Resource]:
        return sorted(self.resources, key=lambda one: (one.cluster.name, Target.of(one).key))

    def _facts(self) -> Object:
        locked = list(map(_locked, self._in_lock_order))
        offered = Offers(self.request, locked)
        refusals = filter(None, (offered.refusal(one, self.name) for one in locked))
        facts: Object = {"obstacle": str(next(refusals, "")), "subjects": [str(one.pk) for one in locked]}
        if self.name == "reconcile":
            return facts
        affected: Object = {"Left out": list(self.left_out)}
        if len(locked) > 1:
            affected["To be deleted"] = [placed(Target.of(one)) for one in locked]
        if self.name in ("pause", "resume"):
            affected["The pause that this ends" if self.name == "resume" else "The pause that this replaces"] = (
                stakes.pauses(locked)
            )
        if self.action.ends_resource:
            affected["Dependents, which will wait and get no more changes"] = stakes.dependents(self.request, locked)
            affected["Paused, so nothing is deleted until that ends"] = (
                stakes.pauses(locked) if self.name == "delete" else []
            )
        if self.action.ends_resource or self.name in PLANNED:
            facts["inventory"] = stakes.inventory(locked)
        return facts | self._asked | {"revisions": [one.revision for one in locked], "affected": affected}

    def _run(self, batch: Changes, entered: Object) -> list[Saved]:
        results = (self.action.run(batch, Target.of(one), entered) for one in self._in_lock_order)
        return [one if isinstance(one, Saved) else Saved(one, "configured") for one in results]

    def _preview(self) -> Object:
        offered, first, shown = Offers(self.request, self.resources), self.resources[0], dict[str, Any]()
        if self.name == "rollback" and not self._asked["revision"]:
            return {"obstacle": "Choose the revision to go back to in the timeline."}

        def rehearse(batch: Changes) -> list[Saved]:
            before = representation.content(_locked(first)) if self.name == "rollback" else None
            saved = self._run(batch, self._asked)
            if before and saved[0].result == "unchanged":
                shown["obstacle"] = f"{first} already holds what revision {self._asked['revision']} held."
            elif before:
                shown["diff"] = revisions.diff_between(before, representation.content(saved[0].resource))
            return saved

        if self.name in PLANNED and offered.previews(first, self.name):
            shown |= _planned(self.request, rehearse, needs_plan=self.name == "rollback")
        if len({one.cluster_id for one in self.resources}) > 1:
            for entry, resource in zip(shown.get("plan", []), self._in_lock_order, strict=False):
                entry |= {} if resource.cluster.is_fleet else {"cluster": resource.cluster.name}
        # Where the cluster cannot be asked, the inventory still says what is at stake.
        is_blind = "plan" not in shown or any(entry["error"] for entry in shown["plan"])
        return shown | {"shows_inventory": self.action.ends_resource and is_blind}

    def _act(self, entered: Object, home: str) -> Done:
        with changes(author_of(self.request), message=entered.get("message", "")) as batch:
            saved = self._run(batch, entered | self._asked)
        if all(one.result == "unchanged" for one in saved):
            return Done(f"Nothing changed: {placed(Target.of(self.resources[0]))} was so already.", home, messages.INFO)
        left_out = f" Left out: {len(self.left_out)}." if self.left_out else ""
        return Done(f"{self.action.done} {self._subject}.{left_out}", home)


@answering_repeats
def restore(request: HttpRequest, uid: UUID) -> HttpResponse:
    last = last_revision_or_404(request, uid)
    target, number = offers.target_to_restore(request, last), _revision_asked(request) or last.number

    def run(batch: Changes) -> list[Saved]:
        # From this incarnation, which need not be the last of its name.
        return [batch.restore(target, number, uid)]

    def act(entered: Object) -> Done:
        with changes(author_of(request), message=entered["message"]) as batch:
            [saved] = run(batch)
        return Done(f"Restored {subject}.", reverse("admin:resource", args=[saved.resource.pk]))

    subject = f"{placed(target)} from revision {number}"
    effect = "The resource is created again from its history, without a pause or adoption."
    return confirm(
        request,
        Question(f"Restore {subject}", "Restore", effect, reverse("admin:resource", args=[uid])),
        lambda: {"revision": number, "obstacle": str(offers.refusal_to_restore(request, target) or "")},
        act,
        preview=lambda: _planned(request, run, needs_plan=True),
        form=_form(request, RevisionForm),
    )


def _form(request: HttpRequest, form: type[forms.Form]) -> forms.Form:
    return form(request.POST if request.method == "POST" else None, initial=request.GET.dict(), label_suffix="")


def _revision_asked(request: HttpRequest) -> int | None:
    asked = RevisionForm({"revision": request.POST.get("revision") or request.GET.get("revision")})
    if not asked.is_valid():
        raise BadRequest(f"revision: {asked.errors['revision'][0]}")
    number: int | None = asked.cleaned_data["revision"]
    return number


def _locked(resource: Resource) -> Resource:
    if (row := rows.lock_named(Target.of(resource))) and row.pk == resource.pk:
        return row
    raise NotFound(f"{placed(Target.of(resource))} is gone.")


def _planned(request: HttpRequest, change: Callable[[Changes], Sequence[Saved]], needs_plan: bool) -> Object:
    try:
        return {"plan": plans.plan(author_of(request), change)}
    except Refusal as refusal:
        # A resource whose plug-in is gone has no plan, and can still be resumed and deleted.
        return {"caveat" if isinstance(refusal, BadRequest) and not needs_plan else "obstacle": str(refusal)}
