"""The page that erases revisions. It first lists them, and erases only what it listed."""

from uuid import UUID

from django import forms
from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.urls import reverse

from controlplane.administration import audit, erasure
from controlplane.dashboard.confirmations import Done, Question, answering_repeats, confirm
from controlplane.dashboard.pages import author_of, last_revision_or_404
from controlplane.dashboard.stakes import where
from controlplane.documents.values import Object
from controlplane.store.errors import Refusal
from controlplane.store.writes import changes

_EFFECT = (
    "For a secret that was saved by mistake. These revisions lose their content, diff and message for good, and the "
    "runs and events since the first of them are deleted. Earlier backups still hold the secret, so change it too."
)


class ErasureForm(forms.Form):
    revision = forms.IntegerField(required=False, min_value=1, max_value=2**62)
    through = forms.IntegerField(required=False, min_value=1, max_value=2**62, help_text="The last of a range.")
    all = forms.BooleanField(
        required=False, help_text="All but the current revision, and all of earlier resources of this name."
    )
    message = forms.CharField(required=False, max_length=2000, help_text="Why, for the history.")

    def spec(self) -> erasure.ErasureSpec:
        entered = self.cleaned_data
        overruled: Object = {"revision": None, "through": None} if entered["all"] else {}
        return erasure.ErasureSpec(**entered | overruled)


@answering_repeats
def erase(request: HttpRequest, uid: UUID) -> HttpResponse:
    last, author = last_revision_or_404(request, uid), author_of(request)
    audit.require_superuser(author, "erase history")
    form = ErasureForm(request.POST or request.GET or None, label_suffix="")
    subject, home = last.subject + where([last.cluster]), reverse("admin:resource", args=[uid])

    def run() -> erasure.Erased:
        with changes(author) as batch:
            return erasure.erase(batch, last, form.spec())

    def facts() -> Object:
        # Outside the rehearsal, whose locks go when it is rolled back.
        erasure.lock_live(last)
        if not form.is_valid():
            return {}
        try:
            with transaction.atomic():
                erased = run()
                transaction.set_rollback(True)
        except Refusal as refusal:
            return {"caveat": str(refusal)}
        return {"erased": erased.items, "notes": erased.notes}

    def act(entered: Object) -> Done:
        if count := len(run().revisions):
            return Done(f"Erased {count} of the revisions of {subject}.", home)
        return Done(f"Nothing was left to erase there of {subject}.", home, messages.INFO)

    outdated = "Nothing is erased yet. Check what this choice would erase now."
    question = Question(f"Erase history of {subject}", "Erase", _EFFECT, home, True, "erase", outdated)
    return confirm(request, question, facts, act, form=form, own_uid=str(uid), subject=last.subject)
