"""The pages of the repository registry."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from controlplane.administration import repositories
from controlplane.dashboard.pages import author_of, page
from controlplane.dashboard.schema_form import SchemaForm
from controlplane.documents.values import Object
from controlplane.kinds.json_schema import schema_of
from controlplane.repositories import checks
from controlplane.store.errors import BadRequest, Invalid, Refusal


def show_all(request: HttpRequest) -> HttpResponse:
    return page(
        request,
        "repositories",
        "Repositories",
        repositories=list(map(repositories.document, repositories.managed_by(author_of(request)))),
    )


def show(request: HttpRequest, name: str) -> HttpResponse:
    """Posting to it checks the connection."""
    repository = repositories.find(author_of(request), name)
    values: Object = {"repository": repositories.document(repository), "url": request.POST.get("url", repository.url)}
    if request.method == "POST":
        try:
            values["report"] = checks.check(repository, values["url"])
        except BadRequest as refusal:
            values["problem"] = str(refusal)
    return page(request, "manage/repository", f"Repository {repository}", **values)


def edit(request: HttpRequest, name: str = "") -> HttpResponse:
    author = author_of(request)
    repositories.require_manager(author)
    base = repositories.document(repositories.find(author, name)) if name else {"metadata": {}, "spec": {}}
    whole = schema_of(repositories.RepositoryDocument)
    parts = {part: whole["properties"][part] for part in (["spec"] if name else ["metadata", "spec"])}
    form = SchemaForm(whole | {"properties": parts}, base, request.POST or None)
    removed = [key for key in repositories.SECRETS if key in request.POST.getlist("remove")]
    if (sent := form.document()) is not None:
        sent["spec"] = dict.fromkeys(removed, "") | sent.get("spec", {})
        try:
            saved, _, warning = (
                repositories.change(author, name, sent) if name else repositories.REGISTRY.add(author, sent)
            )
        except Invalid as invalid:
            form.show(invalid.causes)
        except Refusal as refusal:
            form.add_error(None, str(refusal))
        else:
            messages.success(request, f"Saved the repository {saved}.")
            if warning:
                messages.warning(request, warning)
            return redirect("admin:repository", saved.name)
    title = f"Edit repository {name}" if name else "Register a repository"
    return page(request, "manage/repository_form", title, form=form, repository=base, removed=removed)


def remove(request: HttpRequest, name: str) -> HttpResponse:
    repository = repositories.find(author_of(request), name)
    if request.method == "POST":
        repositories.remove(author_of(request), name)
        messages.success(request, f"Removed the repository {name}.")
        return redirect("admin:repositories")
    effect = "Its secrets are deleted. Bundles that need it keep what they last rendered, and get no more updates."
    action = {"label": "Remove", "effect": effect, "is_final": True}
    return page(request, "confirm", f"Remove repository {repository}", form=forms.Form(), action=action)
