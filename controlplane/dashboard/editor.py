"""Adding and editing a resource: type, read the plan, save."""

from contextlib import suppress
from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.core.files.uploadedfile import UploadedFile
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from controlplane.accounts.access import Scope
from controlplane.accounts.models import Role
from controlplane.clusters.models import FLEET, Cluster
from controlplane.dashboard.applications import UrlForm, at_planned_version, chart_defaults, name_for
from controlplane.dashboard.pages import access_of, author_of, page, resource_or_404, revisions_of
from controlplane.dashboard.resource_forms import FieldsForm, YamlForm
from controlplane.documents.errors import UnreadableError
from controlplane.documents.reading import read_documents, read_object, text_of
from controlplane.documents.values import Object
from controlplane.documents.writing import to_yaml
from controlplane.engine.plan import plans
from controlplane.kinds.registry import AnyProvider, installed
from controlplane.store import authorisation, representation
from controlplane.store.errors import BadRequest, Forbidden, Invalid, Refusal
from controlplane.store.installation import identity
from controlplane.store.models import Resource
from controlplane.store.origins import is_sourced
from controlplane.store.preconditions import Preconditions
from controlplane.store.raw_manifests import resource_in
from controlplane.store.revisions import diff_between
from controlplane.store.targets import Target
from controlplane.store.writes import Changes, Saved, changes


class SavingForm(forms.Form):
    cluster = forms.ModelChoiceField(Cluster.objects.none(), to_field_name="name", empty_label=None)
    message = forms.CharField(
        label="Change message", required=False, max_length=2000, help_text="Why, for the history."
    )
    # The revision that was opened, and a digest of what was last planned.
    revision = forms.IntegerField(widget=forms.HiddenInput, min_value=0, max_value=2**62, initial=0)
    planned = forms.CharField(widget=forms.HiddenInput, required=False)


def _scopes_for(request: HttpRequest, provider: AnyProvider) -> list[Scope]:
    scopes, kind = access_of(request).scopes, provider.parent
    return [
        s
        for s in scopes
        if s.includes(Scope(Role.EDIT, FLEET if kind.clusterless else s.cluster, s.namespace, kind.name))
    ]


def add(request: HttpRequest) -> HttpResponse:
    offered = [one for one in installed().all() if not one.parent.internal and _scopes_for(request, one)]
    if not offered:
        raise Forbidden("You need the role edit somewhere to add a resource.")
    applications = [one.parent for one in offered if one.parent.takes_source and not one.parent.clusterless]
    url_form = UrlForm(applications, request.GET if "url" in request.GET else None)
    provider = next((one for one in offered if one.parent.name == request.GET.get("kind")), None)
    if provider is None or url_form.errors:
        return page(request, "kinds", "Add a resource", kinds=[one.parent for one in offered], url_form=url_form)
    kind, scope, source = provider.parent, _scopes_for(request, provider)[0], url_form.is_bound and url_form.source()
    metadata = {"name": name_for(source) if source else "example"}
    metadata |= {"namespace": scope.namespace or "default"} if kind.namespaced else {}
    spec = {"source": source} if source else provider.example or {}
    starter = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, "spec": spec}
    return _Editor(request, provider, starter, None).respond()


def edit(request: HttpRequest, uid: UUID) -> HttpResponse:
    resource = resource_or_404(request, uid)
    authorisation.require(author_of(request), Role.EDIT, Target.of(resource))
    return _Editor(request, Target.of(resource).provider, representation.manifest(resource), resource).respond()


class _Editor:
    def __init__(self, request: HttpRequest, provider: AnyProvider, opened: Object, resource: Resource | None) -> None:
        self._request = request
        self._provider = provider
        self._resource = resource
        self._data = request.POST.dict() if request.method == "POST" else None
        self._shown: Object = {}
        if self._data is None:
            self._form = self._form_for(request.GET.get("mode", ""), opened)
            self._shown["has_source"] = is_sourced(provider.parent, opened["spec"])
        else:
            self._form = self._form_for(self._data.get("mode", ""), self._base(self._data), self._data)
        self._saving = SavingForm(
            self._data, initial={"revision": resource.revision if resource else 0}, label_suffix=""
        )
        if resource or provider.parent.clusterless:
            del self._saving.fields["cluster"]
        else:
            self._saving.fields["cluster"].queryset = access_of(request).clusters()  # type: ignore[attr-defined]

    def _base(self, data: Object) -> Object:
        try:
            return read_object(data.get("base", ""))
        except UnreadableError as error:
            raise BadRequest(f"The form is damaged: {error}") from None

    def _form_for(self, mode: str, document: Object, data: Any = None) -> FieldsForm | YamlForm:
        if mode == YamlForm.mode:
            return YamlForm(document, data)
        return FieldsForm(self._provider.parent, self._resource is None, document, data)

    def respond(self) -> HttpResponse:
        if self._data is not None and (saved := self._submit(self._data)):
            messages.success(self._request, f"{saved.resource} {saved.result}.")
            return redirect("admin:resource", saved.resource.uid)
        title = f"Edit {self._resource}" if self._resource else f"Add a {self._provider.parent.name}"
        values: Object = {
            "form": self._form,
            "saving": self._saving,
            "resource": self._resource,
            "kind": self._provider.parent,
        }
        return page(self._request, "editor", title, **values, **self._shown)

    def _submit(self, data: Object) -> Saved | None:
        document = self._form.document() if self._take_upload(data) and self._take_whole_resource(data) else None
        if document is None or not self._saving.is_valid():
            return None
        self._shown["has_source"] = is_sourced(self._provider.parent, document.get("spec"))
        if "switch" in data:
            self._form = self._form_for(data["switch"], document)
            return None
        if self._is_stale(data):
            return None
        try:
            # What was changed after its plan was read gets a new plan instead.
            if "save" in data and data.get("planned", "") in ("", self._digest(document)):
                with changes(author_of(self._request), message=self._saving.cleaned_data["message"]) as batch:
                    return self._write(batch, document)
            if self._shown["has_source"]:
                target = Target.of(self._resource) if self._resource else self._new_target(document)
                self._shown["defaults"] = chart_defaults(author_of(self._request), target, document)
            if "defaults" in data and self._shown.get("defaults"):
                return None
            self._shown["plan"] = plans.plan(author_of(self._request), lambda batch: [self._write(batch, document)])
            if pinned := at_planned_version(document, self._shown["plan"][0]):
                self._form = self._form_for(self._form.mode, pinned)
            data["planned"] = self._digest(pinned or document)
        except Invalid as invalid:
            self._form.show(invalid.causes)
        except Refusal as refusal:
            self._form.add_error(None, str(refusal))
        return None

    def _digest(self, document: Object) -> str:
        return identity().digest([document, str(self._saving.cleaned_data.get("cluster"))])

    def _take_upload(self, data: Object) -> bool:
        upload = self._request.FILES.get("upload")
        try:
            if isinstance(upload, UploadedFile) and self._form.upload_into:
                data[self._form.upload_into] = text_of(upload.read())
        except UnreadableError as error:
            self._form.add_error(self._form.upload_into, f"{upload}: {error}")
            return False
        return True

    def _take_whole_resource(self, data: Object) -> bool:
        """A resource that is given in place of its objects goes to the YAML tab."""
        form = self._form
        if not (isinstance(form, FieldsForm) and form.upload_into):
            return True
        text, row = data.get(form.upload_into, ""), self._resource
        names = (
            (row.namespace, row.name) if row else (data.get("metadata.namespace", ""), data.get("metadata.name", ""))
        )
        # The form itself reports text that cannot be read.
        with suppress(UnreadableError):
            documents = read_documents(text)
            if row and [document.content for document in documents] == row.spec.get("objects"):
                return True
            try:
                whole = resource_in(documents, self._provider.parent, *names)
            except BadRequest as refusal:
                form.add_error(form.upload_into, str(refusal))
                return False
            if whole:
                data[YamlForm.upload_into] = text if read_object(text) == whole else to_yaml(whole)
                self._form = YamlForm(whole, data)
                messages.info(self._request, f"That is a whole {whole['kind']}, so it was taken as the resource.")
        return True

    def _is_stale(self, data: Object) -> bool:
        """Refused once: the next plan is against the newest revision, and shows what of theirs it would undo."""
        opened = self._saving.cleaned_data["revision"]
        if self._resource is None or opened == self._resource.revision:
            return False
        self._shown["missed"] = (
            revisions_of(self._request, self._resource.uid).filter(number__gt=opened).defer("content")[:10]
        )
        data |= {"revision": self._resource.revision, "planned": "stale"}
        return True

    def _new_target(self, document: Object) -> Target:
        return Target.named_by(document, self._saving.cleaned_data.get("cluster") or Cluster.fleet())

    def _write(self, batch: Changes, document: Object) -> Saved:
        if self._resource is None:
            return batch.create(self._new_target(document), document)
        as_opened = Preconditions(uid=str(self._resource.uid), revision=self._resource.revision)
        saved = batch.replace(Target.of(self._resource), document, as_opened)
        # Both sides are sealed by now.
        self._shown["diff"] = diff_between(
            representation.manifest(self._resource), representation.manifest(saved.resource)
        )
        return saved
