"""Registering and editing a cluster. Labels that matter to a Fleet are saved only once their effect has been shown."""

import orjson
from django.contrib import messages
from django.core.exceptions import ImproperlyConfigured
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from controlplane import crypto
from controlplane.administration import audit, clusters
from controlplane.clusters.models import Cluster
from controlplane.dashboard.manage.clusters import cluster_or_404
from controlplane.dashboard.pages import author_of, page
from controlplane.dashboard.schema_form import SchemaForm
from controlplane.documents.values import Object
from controlplane.kinds.json_schema import schema_of
from controlplane.store.errors import BadRequest, Invalid, Refusal
from controlplane.store.installation import identity
from controlplane.store.revisions import diff_between
from controlplane.store.validation import parsed

_CONFIRM = "Its name again. Only needed to point an entry that has resources at another cluster, or to reuse a name."
_OUTDATED = "Nothing was saved, because the cluster or a Fleet has changed meanwhile. This is what saving would do now."


def _schema(is_new: bool) -> Object:
    whole = schema_of(clusters.ClusterDocument)["properties"]
    metadata = {
        "properties": {key: part for key, part in whole["metadata"]["properties"].items() if is_new or key != "name"}
    }
    confirm = {"type": "string", "description": _CONFIRM}
    return {"properties": {"metadata": metadata, "spec": whole["spec"], "confirm": confirm}}


def edit(request: HttpRequest, name: str = "") -> HttpResponse:
    audit.require_superuser(author_of(request), "manage clusters")
    stored = cluster_or_404(request, name) if name else None
    pending = _opened(request) if "pending" in request.POST else {"entered": request.POST.dict(), "seen": ""}
    form = SchemaForm(_schema(stored is None), _editable(stored), pending["entered"] or None)
    if "back" not in request.POST and (sent := form.document()) is not None:
        try:
            return _save(request, sent, stored, pending)
        except Invalid as invalid:
            form.show(invalid.causes)
        except Refusal as refusal:
            form.add_error(None, str(refusal))
    return page(request, "manage/cluster_form", f"Edit cluster {stored}" if stored else "Register a cluster", form=form)


def _save(request: HttpRequest, sent: Object, stored: Cluster | None, pending: Object) -> HttpResponse:
    def digest(fleets: list[Object]) -> str:
        return identity().digest([_editable(stored), stored and stored.endpoint_version, fleets])

    def accepts(fleets: list[Object]) -> bool:
        return bool(pending["seen"] == digest(fleets) or not (fleets or pending["seen"]))

    confirmation = sent.pop("confirm", "")
    saved = clusters.save(author_of(request), parsed(clusters.ClusterDocument, sent), stored, confirmation, accepts)
    if saved.is_saved:
        messages.success(request, f"Saved the cluster {saved.cluster}.")
        return redirect("admin:check_cluster", saved.cluster.name)
    credentials = saved.cluster.endpoint.credentials
    # What was entered may hold credentials, which no page shows.
    carried = pending | {"seen": digest(saved.fleets), "for": _purpose(request)}
    return page(
        request,
        "manage/cluster_labels",
        f"{'Save' if stored else 'Register'} cluster {saved.cluster}",
        problem=_OUTDATED if pending["seen"] else "",
        diff=diff_between(_editable(stored), _editable(saved.cluster)),
        credentials="" if stored and stored.endpoint.credentials == credentials else credentials.description,
        fleets=saved.fleets,
        pending=crypto.encrypt(orjson.dumps(carried)),
    )


def _editable(cluster: Cluster | None) -> Object:
    return {part: clusters.document(cluster)[part] if cluster else {} for part in ("metadata", "spec")}


def _purpose(request: HttpRequest) -> str:
    return f"{request.user.pk} {request.path}"


def _opened(request: HttpRequest) -> Object:
    try:
        pending: Object = orjson.loads(crypto.decrypt(request.POST["pending"]))
        if pending["for"] == _purpose(request):
            return pending
    except (ImproperlyConfigured, ValueError, KeyError, TypeError):
        pass
    raise BadRequest("The form is damaged. Open it again.")
