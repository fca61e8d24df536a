"""The pages of the repository registry."""

from collections.abc import Mapping

from django.contrib import admin
from django.http import HttpRequest, HttpResponse

from controlplane.administration import repositories
from controlplane.administration.dependents import with_cluster
from controlplane.dashboard.confirmations import answering_repeats
from controlplane.dashboard.manage import lists, registries
from controlplane.dashboard.pages import author_of, page
from controlplane.documents.values import Object
from controlplane.repositories import checks
from controlplane.repositories.models import Repository
from controlplane.store.errors import BadRequest


class Repositories(registries.RegistryListing):
    model, registry, row_page = Repository, repositories.REGISTRY, "repository"
    list_display = ["name", "covers", "secrets_set", "in_clusters", "in_namespaces"]
    search_fields = ["name", "url"]
    search_help_text = "Name or URL"
    when_empty = "None yet. A public repository over HTTPS needs no entry."

    def buttons(self, request: HttpRequest) -> Mapping[str, str]:
        return {"Add a repository": "admin:add_repository"}

    @admin.display(ordering="url")
    def covers(self, repository: Repository) -> str:
        return repository.url

    @admin.display(description="Secrets")
    def secrets_set(self, repository: Repository) -> str:
        return lists.listed(self.statuses[repository.name]["secrets"], "none")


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
    removed = [key for key in repositories.SECRETS if key in request.POST.getlist("remove")]
    return registries.edit(request, repositories.REGISTRY, name, "repositories", removed, "repository_form")


@answering_repeats
def remove(request: HttpRequest, name: str) -> HttpResponse:
    def affected(repository: Repository) -> Object:
        return {"These have a source under its URL": list(map(with_cluster, repositories.users_of(repository)))}

    effect = "Its secrets are deleted. Bundles that need it keep what they last rendered, and get no more updates."
    return registries.remove(request, repositories.REGISTRY, name, "repositories", effect, affected)
