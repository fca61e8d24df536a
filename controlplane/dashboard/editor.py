"""Adding and editing a resource: type, read the plan, save."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any
from uuid import UUID, uuid4

from django import forms
from django.contrib import messages
from django.core.files.uploadedfile import UploadedFile
from django.http import HttpRequest, HttpResponse, JsonResponse, QueryDict
from django.urls import reverse

from controlplane.accounts.access import Scope
from controlplane.accounts.models import Role
from controlplane.clusters.models import FLEET, Cluster
from controlplane.dashboard import drafts
from controlplane.dashboard.applications import UrlForm, at_planned_version, chart_defaults, name_for
from controlplane.dashboard.confirmations import Done, answering_repeats, once
from controlplane.dashboard.editing import Typing
from controlplane.dashboard.pages import (
    access_of,
    author_of,
    last_revision_or_404,
    page,
    revisions_of,
    user_of,
    visible_resources,
)
from controlplane.dashboard.receipts import earlier
from controlplane.dashboard.typed_secrets import TypedSecrets
from controlplane.diffing.merging import merged
from controlplane.documents.values import Object, canonical
from controlplane.engine.plan import plans
from controlplane.kinds.declarations import Kind
from controlplane.kinds.registry import AnyProvider, installed
from controlplane.store import authorisation, representation
from controlplane.store.errors import BadRequest, Forbidden, Invalid, NotFound, Refusal
from controlplane.store.installation import identity
from controlplane.store.models import Resource, Revision
from controlplane.store.origins import is_sourced
from controlplane.store.preconditions import Preconditions
from controlplane.store.revisions import diff_between
from controlplane.store.targets import Target
from controlplane.store.writes import Changes, Saved, changes

# Names the draft that has been saved, for editor.js to drop.
SAVED_COOKIE = "controlplane_saved"
_EDITED_SINCE = "Nothing was saved, because you changed something after the plan was shown. This is the new plan."
_OVERTAKEN = "Nothing was saved, because the resource changed after the plan was shown. This is the new plan."


class SavingForm(forms.Form):
    cluster = forms.ModelChoiceField(Cluster.objects.none(), to_field_name="name", empty_label=None)
    message = forms.CharField(
        label="Change message", required=False, max_length=2000, help_text="Why, for the history."
    )
    # The one that was opened.
    revision = forms.IntegerField(widget=forms.HiddenInput, min_value=0, max_value=2**62, initial=0)
    # A digest of what was last planned, and the revision that it was planned against.
    planned = forms.CharField(widget=forms.HiddenInput, required=False)
    draft = forms.UUIDField(widget=forms.HiddenInput, required=False, initial=uuid4)


@dataclass(frozen=True)
class _Subject:
    """As it is now. Something new has no target, and something deleted no resource."""

    kind: Kind[Any, Any]
    manifest: Object
    target: Target | None = None
    uid: UUID | None = None
    resource: Resource | None = None

    @property
    def revision(self) -> int:
        return self.resource.revision if self.resource else 0


def _scopes_for(request: HttpRequest, provider: AnyProvider, role: Role = Role.PLAN) -> list[Scope]:
    scopes, kind = access_of(request).scopes, provider.parent
    return [
        s for s in scopes if s.includes(Scope(role, FLEET if kind.clusterless else s.cluster, s.namespace, kind.name))
    ]


@answering_repeats
def add(request: HttpRequest) -> HttpResponse:
    offered = [one for one in installed().all() if not one.parent.internal and _scopes_for(request, one)]
    if not offered:
        raise Forbidden("You need the role edit somewhere to add a resource, or the role plan to preview one.")
    applications = [one.parent for one in offered if one.parent.takes_source and not one.parent.clusterless]
    url_form = UrlForm(applications, request.GET if "url" in request.GET else None)
    provider = next((one for one in offered if one.parent.name == request.GET.get("kind")), None)
    if provider is None or url_form.errors:
        return page(request, "kinds", "Add a resource", kinds=[one.parent for one in offered], url_form=url_form)
    scope = (_scopes_for(request, provider, Role.EDIT) or _scopes_for(request, provider))[0]
    kind, source = provider.parent, url_form.is_bound and url_form.source()
    metadata = {"name": name_for(source) if source else "example"}
    metadata |= {"namespace": scope.namespace or "default"} if kind.namespaced else {}
    spec = {"source": source} if source else provider.example or {}
    starter = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, "spec": spec}
    return _Editor(request, _Subject(kind, starter), scope.role != Role.PLAN).respond()


@answering_repeats
def edit(request: HttpRequest, uid: UUID) -> HttpResponse:
    if resource := visible_resources(request).filter(pk=uid).first():
        target, manifest = Target.of(resource), representation.manifest(resource)
    else:
        last = last_revision_or_404(request, uid)
        cluster = access_of(request).place(last.cluster)
        if cluster is None or not last.group or last.erased_at:
            raise NotFound(f"{last.subject} is gone, and cannot be created again from here.")
        target = Target(cluster, last.group, last.kind, last.namespace, last.name)
        manifest = _manifest_in(last, target.provider.parent)
    authorisation.require(author_of(request), Role.PLAN, target)
    subject = _Subject(target.provider.parent, manifest, target, uid, resource)
    return _Editor(request, subject, _may_save(request, target)).respond()


def _may_save(request: HttpRequest, target: Target) -> bool:
    return access_of(request).allows(authorisation.scope_of(target, Role.EDIT))


def _manifest_in(revision: Revision, kind: Kind[Any, Any]) -> Object:
    content: Object = revision.content
    if is_sourced(kind, content["spec"]):
        return content | {"spec": {key: value for key, value in content["spec"].items() if key != "objects"}}
    return content


class _Editor:
    def __init__(self, request: HttpRequest, subject: _Subject, may_save: bool) -> None:
        self._request, self._subject, self._user = request, subject, user_of(request).pk
        self._shown: Object = {"may_save": may_save, "has_source": is_sourced(subject.kind, subject.manifest["spec"])}
        self._data = self._posted()
        self._secrets = TypedSecrets(subject.kind, self._user, self._data.get("secrets", "") if self._data else "")
        self._typing = Typing(subject.kind, not subject.target, lambda: self._opened or subject.manifest, self._secrets)
        self._saving = SavingForm(self._data, initial={"revision": subject.revision}, label_suffix="")
        if subject.target or subject.kind.clusterless:
            del self._saving.fields["cluster"]
        else:
            self._saving.fields["cluster"].queryset = access_of(request).clusters()  # type: ignore[attr-defined]

    def _posted(self) -> QueryDict | None:
        posted = self._request.POST
        if "restore" not in posted:
            return posted.copy() if self._request.method == "POST" else None
        if draft := drafts.unpacked(drafts.DRAFT, self._user, posted["restore"]):
            return _query_of(draft)
        self._shown["warning"] = "That draft can no longer be read."
        return None

    def respond(self) -> HttpResponse:
        if self._data is None:
            self._typing.start_from(self._request.GET.get("mode", ""), self._subject.manifest)
        elif "keep" in self._request.POST:
            return self._draft(self._data)
        elif done := self._submit(self._data):
            response = done.respond(self._request)
            draft = str(self._saving.cleaned_data["draft"])
            response.set_cookie(SAVED_COOKIE, draft, drafts.KEPT_FOR, path=self._request.path, samesite="Lax")
            return response
        return self._page()

    def _page(self) -> HttpResponse:
        subject, form, query = self._subject, self._typing.form_to_send(), self._request.GET
        title = f"Add a {subject.kind.name}"
        if target := subject.target:
            title = f"Edit {target}" if target.cluster.is_fleet else f"Edit {target} in {target.cluster}"
        values: Object = {
            "form": form,
            "saving": self._saving,
            "subject": subject,
            "kind": subject.kind,
            "notices": self._typing.notices,
            "faulty": [field for one in (self._saving, form) for field in one if field.errors],
            "secrets": self._secrets.to_carry(),
            "draft_key": identity().digest([self._user, self._request.path, query.get("kind"), query.get("url")]),
            "draft_ms": int(drafts.KEPT_FOR.total_seconds() * 1000),
        }
        return page(self._request, "editor", title, **values, **self._shown)

    def _draft(self, data: QueryDict) -> JsonResponse:
        """For editor.js. It asks before it sends a form, so that text which cannot be read never has to come back."""
        kept = {name: texts for name, texts in data.lists() if name not in ("keep", "csrfmiddlewaretoken", "planned")}
        answer: Object = {"draft": drafts.packed(drafts.DRAFT, self._user, kept), "faults": {}}
        if data["keep"] == "check":
            answer["faults"] = self._typing.unreadable_in(data)
        return JsonResponse(answer)

    def _submit(self, data: QueryDict) -> Done | None:
        upload, typing = self._request.FILES.get("upload"), self._typing
        was_planned, data["planned"] = data.get("planned", ""), ""
        if not (typing.read(data, upload if isinstance(upload, UploadedFile) else None) and self._saving.is_valid()):
            return None
        resources = typing.resources
        self._shown["has_source"] = is_sourced(self._subject.kind, resources[0].get("spec"))
        if "restore" in self._request.POST:
            typing.notices.append("This is your draft. Nothing of it is saved yet.")
            return None
        try:
            if "switch" in data:
                self._switch(data.get("switch", ""), resources)
            elif (to_write := self._merged(data, resources)) is None:
                return None
            elif "save" in data and was_planned in ("", self._digest(to_write)):
                return once(self._request, lambda: self._save(to_write))
            else:
                if "save" in data:
                    is_overtaken = not was_planned.endswith(f"/{self._subject.revision}")
                    self._shown["warning"] = _OVERTAKEN if is_overtaken else _EDITED_SINCE
                self._plan(data, to_write)
        except Invalid:
            self._shown.pop("warning", None)
        except Refusal as refusal:
            self._shown.pop("warning", None)
            typing.form.add_error(None, str(refusal))
        # The twin of a double click may have been saved meanwhile.
        return earlier(self._request)

    def _switch(self, mode: str, resources: list[Object]) -> None:
        if mode == self._typing.form.mode:
            return
        if len(resources) > 1:
            raise BadRequest(f"The form holds one resource, and this text has {len(resources)} documents.")
        self._typing.rewrite(mode, resources[0])

    @cached_property
    def _opened(self) -> Object:
        """What the person started from. Empty if it has been erased, so that every difference is a conflict."""
        subject = self._subject
        number = self._saving.cleaned_data["revision"] if self._saving.is_valid() else subject.revision
        if not subject.uid or number == subject.revision:
            return subject.manifest
        revision = revisions_of(self._request, subject.uid).filter(number=number, erased_at=None).first()
        return _manifest_in(revision, subject.kind) if revision else {}

    def _merged(self, data: QueryDict, resources: list[Object]) -> list[Object] | None:
        """The person's changes, made to the resource as it is now. None while a conflict waits for their choice."""
        subject, number = self._subject, self._saving.cleaned_data["revision"]
        if subject.target and len(resources) > 1:
            raise BadRequest(f"This page edits {subject.target} alone, and the text has {len(resources)} documents.")
        if subject.uid is None or number == subject.revision:
            return resources
        if subject.resource:
            missed = revisions_of(self._request, subject.uid).filter(number__gt=number)
            self._shown["missed"] = missed.defer("content")[:10]
        mine, theirs = merged(self._opened, resources[0], subject.manifest)
        if canonical(mine) == canonical(theirs):
            return [mine]
        # Both hold what was typed outside the conflicts.
        diff = diff_between(self._secrets.take(theirs).sealed, self._secrets.take(mine).sealed)
        # A choice holds for the conflicts that it was made about.
        about = identity().digest([[one["field"], one["from"]] for one in diff])
        side, sides = data.get("side", ""), {f"mine {about}": mine, f"theirs {about}": theirs}
        self._shown["conflict"] = {"diff": diff, "about": about, "side": side.removesuffix(f" {about}")}
        return [sides[side]] if side in sides else None

    def _plan(self, data: QueryDict, resources: list[Object]) -> None:
        author, is_single = author_of(self._request), len(resources) == 1
        if self._shown["has_source"] and is_single:
            self._shown["defaults"] = chart_defaults(author, self._target(resources[0], 0), resources[0])
        if "defaults" in data and self._shown.get("defaults"):
            return
        self._shown["plan"] = plan = plans.plan(author, lambda batch: self._write(batch, resources, compares=True))
        self._shown["may_save"] = all(_may_save(self._request, self._target(one, 0)) for one in resources)
        if is_single and (pinned := at_planned_version(resources[0], plan[0])):
            self._typing.rewrite(self._typing.form.mode, pinned)
            resources, data["revision"] = [pinned], str(self._subject.revision)
        data["planned"] = self._digest(resources)

    def _digest(self, resources: list[Object]) -> str:
        digest = identity().digest([resources, str(self._saving.cleaned_data.get("cluster"))])
        return f"{digest}/{self._subject.revision}"

    def _save(self, resources: list[Object]) -> Done:
        with changes(author_of(self._request), message=self._saving.cleaned_data["message"]) as batch:
            first, *others = self._write(batch, resources)
        if others:
            return Done(f"{len(resources)} resources created.", reverse("admin:resources"))
        home = reverse("admin:resource", args=[first.resource.uid])
        if first.result == "unchanged":
            return Done(f"Nothing was saved: {first.resource} already holds this.", home, messages.INFO)
        return Done(f"{first.resource} {first.result}.", home)

    def _target(self, document: Object, index: int) -> Target:
        if self._subject.target:
            return self._subject.target
        try:
            target = Target.named_by(document, self._saving.cleaned_data.get("cluster") or Cluster.fleet())
        except Invalid as invalid:
            self._typing.mark(invalid.causes, index)
            raise
        return Target.named_by(document, Cluster.fleet()) if target.provider.parent.clusterless else target

    def _write(self, batch: Changes, resources: list[Object], compares: bool = False) -> list[Saved]:
        targets, saved = [self._target(document, index) for index, document in enumerate(resources)], {}
        # In key order, so that two requests with the same resources cannot deadlock.
        for index in sorted(range(len(targets)), key=lambda index: targets[index].key):
            try:
                saved[index] = self._write_one(batch, targets[index], resources[index])
            except Invalid as invalid:
                self._typing.mark(invalid.causes, index)
                raise
        if compares and self._subject.resource:
            # Both sides are sealed by now.
            self._shown["diff"] = diff_between(self._subject.manifest, representation.manifest(saved[0].resource))
        return [saved[index] for index in sorted(saved)]

    def _write_one(self, batch: Changes, target: Target, document: Object) -> Saved:
        if resource := self._subject.resource:
            return batch.replace(target, document, Preconditions(uid=str(resource.uid), revision=resource.revision))
        return batch.create(target, document)


def _query_of(lists: dict[str, list[str]]) -> QueryDict:
    query = QueryDict(mutable=True)
    for name, texts in lists.items():
        query.setlist(name, texts)
    return query
