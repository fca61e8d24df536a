"""Every page that asks before it acts. It acts on what it showed or shows it again, and acts once.

    @answering_repeats
    def remove(request, name):
        def facts():  # From the database alone. Lock here what `act` relies on.
            return {"affected": {"Tokens that stop working": [...]}, "version": locked(name).version}

        def act(entered):  # In one transaction with `facts`, and only if they and the preview are as shown.
            ...
            return Done(f"Removed {name}.", reverse("admin:clusters"))

        question = Question(f"Remove {name}", "Remove", "What that does.", reverse("admin:clusters"), is_final=True)
        return confirm(request, question, facts, act)

`preview` is for what asks a cluster, such as `lambda: {"plan": plans.plan(...)}`, and runs under no lock. Both give
JSON, which the template gets: `confirm.html` shows `affected`, `diff` and `plan`, and has the block `shown` for more.
An `obstacle` says why it cannot be done, in place of the button.
Of a plan, the objects, actions and fields count, so put the revisions that it comes from among the facts.

An ordinary form needs no field for it: `return once(request, act).respond(request)`. To show a new secret,
return it as `Done.secret`, and leave out `answering_repeats`. `way_back` gives any page its Cancel.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from django import forms
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme

from controlplane.dashboard.pages import page
from controlplane.dashboard.receipts import Done as Done
from controlplane.dashboard.receipts import answering_repeats as answering_repeats
from controlplane.dashboard.receipts import earlier
from controlplane.dashboard.receipts import once as once
from controlplane.documents.values import Object, canonical
from controlplane.store.errors import Forbidden, Refusal
from controlplane.store.installation import identity

OUTDATED = "Nothing was done, because things have changed since this page was shown. This is how they stand now."
# Not the wording, nor new values: those follow from the facts, or are drawn anew for each plan.
_AT_STAKE = {"cluster", "kind", "namespace", "name", "action", "field", "from"}
_NESTED = {"changes", "diff", "stages", "hooks", "waves", "groups", "clusters"}


@dataclass(frozen=True)
class Question:
    title: str
    label: str
    effect: str
    # Where Cancel leads if the person came from no page of ours.
    home: str
    is_final: bool = False
    template: str = "confirm"
    outdated: str = OUTDATED


class _Outdated(Exception):
    pass


def confirm(
    request: HttpRequest,
    question: Question,
    facts: Callable[[], Object],
    act: Callable[[Object], Done],
    *,
    preview: Callable[[], Object] = dict,
    form: forms.Form | None = None,
    **values: Any,
) -> HttpResponse:
    """`form` is bound if the request is a POST. The template also gets `values`, which are not compared."""
    is_sent = request.method == "POST"
    form = form or forms.Form(request.POST if is_sent else None)

    def look() -> tuple[Object, Object]:
        with transaction.atomic():
            known = facts()
        return known, preview()

    def act_as_shown() -> Done:
        if _digest(facts(), foreseen) != request.POST.get("seen"):
            raise _Outdated
        return act(form.cleaned_data)

    known, foreseen = look()
    problem = question.outdated if is_sent and _digest(known, foreseen) != request.POST.get("seen") else ""
    if is_sent and form.is_valid() and not (problem or known.get("obstacle") or foreseen.get("obstacle")):
        try:
            return once(request, act_as_shown).respond(request)
        except _Outdated:
            problem, (known, foreseen) = question.outdated, look()
        except Forbidden:
            raise
        except Refusal as refusal:
            problem = str(refusal)
    if done := earlier(request):
        return done.respond(request)
    own: Object = {"form": form, "action": question, "problem": problem, "seen": _digest(known, foreseen)}
    own["obstacle"] = known.get("obstacle") or foreseen.get("obstacle")
    own["return_to"] = way_back(request, question.home)
    return page(request, question.template, question.title, **values | known | foreseen | own)


def way_back(request: HttpRequest, otherwise: str) -> str:
    """The page that the person came from, with its filters. A form carries it on as `return_to`."""
    url = request.POST.get("return_to") or request.GET.get("return_to") or request.headers.get("Referer", "")
    if not url_has_allowed_host_and_scheme(url, request.get_host()):
        return otherwise
    parts = urlsplit(url)
    if not parts.path.startswith(reverse("admin:index")) or parts.path in (request.path, reverse("admin:login")):
        return otherwise
    return parts._replace(scheme="", netloc="").geturl()


def _digest(known: Object, foreseen: Object) -> str:
    return identity().digest([known, foreseen | {"plan": _at_stake(foreseen.get("plan"))}])


def _at_stake(part: Any) -> Any:
    if isinstance(part, list):
        return sorted(map(_at_stake, part), key=canonical)
    if not isinstance(part, dict):
        return part
    nested = {key: _at_stake(part[key]) for key in part.keys() & _NESTED}
    return {key: part[key] for key in part.keys() & _AT_STAKE} | nested | {"fails": bool(part.get("error"))}
