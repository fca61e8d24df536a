"""Registering and editing a cluster. Labels that matter to a Fleet are saved only once their effect has been shown."""

from copy import copy

import orjson
from django.core.exceptions import ImproperlyConfigured
from django.http import HttpRequest, HttpResponse
from django.urls import reverse

from controlplane import crypto
from controlplane.administration import audit, clusters
from controlplane.dashboard.confirmations import OUTDATED, Done, Question, answering_repeats, confirm, once
from controlplane.dashboard.manage.clusters import cluster_or_404
from controlplane.dashboard.manage.forms import Form, editable, form_page
from controlplane.dashboard.pages import author_of
from controlplane.documents.values import Object
from controlplane.kinds.json_schema import schema_of
from controlplane.store.errors import BadRequest, Conflict
from controlplane.store.revisions import diff_between
from controlplane.store.validation import parsed

_HEADINGS = {"spec.kubeconfig": "Connect with a kubeconfig", "spec.server": "Or field by field"}


class _OtherEffects(Conflict):
    """On Fleets, than those that were shown."""


@answering_repeats
def edit(request: HttpRequest, name: str = "") -> HttpResponse:
    audit.require_superuser(author_of(request), "manage clusters")
    return _ClusterForm(request, name).respond()


class _ClusterForm:
    def __init__(self, request: HttpRequest, name: str) -> None:
        self._request, self._stored = request, cluster_or_404(request, name) if name else None
        self._purpose = f"{request.user.pk} {request.path}"
        self._entered = self._carried() if "pending" in request.POST else request.POST.dict()
        whole = schema_of(clusters.ClusterDocument)["properties"]
        metadata = {key: part for key, part in whole["metadata"]["properties"].items() if not name or key != "name"}
        parts = {"metadata": whole["metadata"] | {"properties": metadata}, "spec": whole["spec"]}
        base = editable(clusters.document(self._stored) if self._stored else {})
        self._form = Form({"properties": parts, "required": ["metadata"]}, base, self._entered or None, _HEADINGS)

    def respond(self) -> HttpResponse:
        if "back" not in self._request.POST and (response := self._form.submit(self._submit)):
            return response
        title = f"Edit cluster {self._stored}" if self._stored else "Register a cluster"
        return form_page(self._request, title, self._form, "Save and check", "clusters", "cluster_form")

    def _submit(self, sent: Object) -> HttpResponse:
        self._form.require_current(sent)
        document = parsed(clusters.ClusterDocument, sent)
        if "pending" in self._request.POST:
            return self._ask(self._request, document)
        try:
            return once(self._request, lambda: self._save(document, [])).respond(self._request)
        except _OtherEffects:
            # This request opens the question, and does not answer it.
            opening = copy(self._request)
            opening.method = "GET"
            return self._ask(opening, document)

    def _rehearse(self, document: clusters.ClusterDocument, shown: list[Object] | None) -> clusters.Registration:
        """It is saved if its effects on Fleets are those shown."""
        author, confirmation = author_of(self._request), self._entered.get("confirm", "").strip()
        return clusters.save(author, document, self._stored, confirmation, lambda fleets: fleets == shown)

    def _save(self, document: clusters.ClusterDocument, shown: list[Object]) -> Done:
        if not self._rehearse(document, shown).is_saved:
            raise _OtherEffects(OUTDATED)
        name = document.metadata.name
        return Done(f"Saved the cluster {name}.", reverse("admin:check_cluster", args=[name]))

    def _ask(self, request: HttpRequest, document: clusters.ClusterDocument) -> HttpResponse:
        stored, rehearsed = self._stored, self._rehearse(document, None)
        credentials = rehearsed.cluster.endpoint.credentials
        foreseen = {
            "diff": diff_between(self._form.base, editable(clusters.document(rehearsed.cluster))),
            "credentials": "" if stored and stored.endpoint.credentials == credentials else credentials.description,
            "fleets": rehearsed.fleets,
        }
        title = f"{'Save' if stored else 'Register'} cluster {rehearsed.cluster}"
        effect = "Fleets follow a cluster's labels. Nothing is saved yet."
        return confirm(
            request,
            Question(title, "Save and check", effect, reverse("admin:clusters"), template="manage/cluster_labels"),
            lambda: {"version": stored and stored.endpoint_version},
            lambda entered: self._save(document, rehearsed.fleets),
            preview=lambda: foreseen,
            # What was entered may hold credentials, which no page shows.
            pending=crypto.encrypt(orjson.dumps({"for": self._purpose, "entered": self._entered})),
        )

    def _carried(self) -> Object:
        try:
            pending = orjson.loads(crypto.decrypt(self._request.POST["pending"]))
            if pending["for"] == self._purpose:
                return dict(pending["entered"])
        except (ImproperlyConfigured, ValueError, KeyError, TypeError):
            pass
        raise BadRequest("The form is damaged. Open it again.")
