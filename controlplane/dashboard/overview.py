"""One resource's page: status, children, events and history."""

from uuid import UUID

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from controlplane.dashboard.pages import page
from controlplane.documents.values import Object, dig
from controlplane.documents.writing import to_yaml
from controlplane.engine import drift, history
from controlplane.engine.models import Event, Run
from controlplane.store import representation
from controlplane.store.models import Resource, Revision, State

RECENT = 20


def summary(resource: Resource) -> str:
    ready = resource.condition("Ready")
    if resource.pause:
        return f"Paused: {resource.pause.reason}"
    if resource.state == State.TERMINATING and ready.get("observedGeneration") != resource.generation:
        return "Deletion is starting."
    if ready.get("observedGeneration") != resource.generation or resource.condition("Paused"):
        return "Waiting for a pass over the latest change."
    return str(ready.get("message", ""))


def gone(request: HttpRequest, uid: UUID) -> HttpResponse:
    messages.info(request, "That resource is gone. This is its history.")
    return redirect(f"{reverse('admin:store_revision_changelist')}?q={uid}")


def _child(child: Object) -> Object:
    return child | {"drift": drift.describe(child["drift"]) if child["drift"] else ""}


def show(request: HttpRequest, uid: UUID) -> HttpResponse:
    resource = Resource.objects.select_related("cluster", "work").filter(pk=uid).first()
    if resource is None:
        return gone(request, uid)
    document = representation.document(resource)
    columns = resource.provider.parent.columns if resource.provider else []
    revisions = list(Revision.objects.filter(resource_uid=uid).order_by("-number")[:RECENT])
    return page(
        request,
        "resource",
        str(resource),
        resource=resource,
        summary=summary(resource),
        columns=[(column.name, dig(document, *column.path.split("."))) for column in columns],
        children=list(map(_child, history.child_documents(resource))),
        events=Event.objects.filter(resource_uid=uid).order_by("-time", "-id")[:RECENT],
        runs=Run.objects.filter(resource_uid=uid).order_by("-time")[:RECENT],
        revisions=list(zip(revisions, history.revision_documents(revisions), strict=True)),
        manifest=to_yaml(representation.manifest(resource)),
        reported=to_yaml(resource.status),
    )
