"""Adding and editing a resource as YAML."""

from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django_ace import AceWidget

from controlplane.clusters.models import Cluster
from controlplane.dashboard.overview import gone
from controlplane.dashboard.pages import author_of, page
from controlplane.documents.errors import UnreadableError
from controlplane.documents.reading import read_documents, read_object
from controlplane.documents.values import Object
from controlplane.documents.writing import to_yaml
from controlplane.kinds.registry import AnyProvider, installed
from controlplane.store import representation
from controlplane.store.errors import Conflict, Invalid, Refusal
from controlplane.store.models import Resource
from controlplane.store.preconditions import Preconditions
from controlplane.store.raw_manifests import set_objects
from controlplane.store.targets import Target
from controlplane.store.writes import Saved, changes


class ResourceForm(forms.Form):
    cluster = forms.ModelChoiceField(Cluster.objects.all(), to_field_name="name", empty_label=None)
    manifest = forms.CharField(
        strip=False,
        widget=AceWidget(mode="yaml", width="100%", height="28em", tabsize=2, toolbar=False, useworker=False),
    )
    message = forms.CharField(required=False, max_length=2000, help_text="Why, for the history.")
    revision = forms.IntegerField(widget=forms.HiddenInput)

    def __init__(self, data: Any, initial: Object, resource: Resource | None) -> None:
        super().__init__(data, initial=initial)
        del self.fields["cluster" if resource else "revision"]

    def clean_manifest(self) -> Object:
        try:
            return read_object(self.cleaned_data["manifest"])
        except UnreadableError as error:
            raise forms.ValidationError(str(error)) from None


def _starter(provider: AnyProvider) -> Object:
    kind = provider.parent
    metadata = {"name": "example"} | ({"namespace": "default"} if kind.namespaced else {})
    return {
        "apiVersion": kind.api_version,
        "kind": kind.name,
        "metadata": metadata,
        "spec": provider.example or {},
    }


def _initial(request: HttpRequest, resource: Resource | None) -> Object:
    if resource:
        return {"manifest": to_yaml(representation.manifest(resource)), "revision": resource.revision}
    providers = installed().all()
    chosen = [provider for provider in providers if provider.parent.name == request.GET.get("kind")] or providers
    return {"manifest": to_yaml(_starter(chosen[0])) if chosen else ""}


def _save(request: HttpRequest, entered: Object, resource: Resource | None) -> Saved:
    manifest = entered["manifest"]
    with changes(author_of(request), message=entered["message"]) as batch:
        if resource is None:
            return batch.create(Target.named_by(manifest, entered["cluster"]), manifest)
        as_opened = Preconditions(uid=str(resource.uid), revision=entered["revision"])
        return batch.replace(Target.of(resource), manifest, as_opened)


def edit(request: HttpRequest, uid: UUID | None = None) -> HttpResponse:
    resource = Resource.objects.select_related("cluster").filter(pk=uid).first() if uid else None
    if uid and resource is None:
        return gone(request, uid)
    form = ResourceForm(request.POST if request.method == "POST" else None, _initial(request, resource), resource)
    if form.is_valid():
        try:
            saved = _save(request, form.cleaned_data, resource)
        except Invalid as invalid:
            for cause in invalid.causes:
                form.add_error("manifest", f"{cause.field}: {cause.message}")
        except Refusal as refusal:
            is_stale = resource and isinstance(refusal, Conflict)
            form.add_error(None, f"Nothing was saved: {refusal}{'. Your text is below.' if is_stale else ''}")
        else:
            messages.success(request, f"{saved.resource} {saved.result}.")
            return redirect("admin:store_resource_change", saved.resource.uid)
    title = f"Edit {resource}" if resource else "Add resource"
    kinds = [provider.parent.name for provider in installed().all()]
    return page(request, "editor", title, form=form, resource=resource, kinds=kinds)


def edit_objects(request: HttpRequest, uid: UUID) -> HttpResponse:
    resource = Resource.objects.select_related("cluster").get(pk=uid)
    initial = {"manifest": "---\n".join(map(to_yaml, resource.spec["objects"])), "revision": resource.revision}
    if request.method == "POST":
        with changes(author_of(request)) as batch:
            set_objects(batch, Target.of(resource), read_documents(request.POST["manifest"]))
        return redirect("admin:store_resource_change", uid)
    return page(request, "editor", f"Edit {resource}", form=ResourceForm(None, initial, resource), resource=resource)
