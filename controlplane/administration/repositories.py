"""Registering, changing and removing repositories."""

from dataclasses import asdict, fields, replace
from typing import Any

from django.conf import settings
from django.db import IntegrityError, transaction
from django.db.models import QuerySet
from pydantic.alias_generators import to_camel

from controlplane.administration import audit
from controlplane.administration.registries import Metadata, Registry, Saved
from controlplane.documents.values import Object, merge_patch
from controlplane.kinds.schema import Model
from controlplane.queue import subscriptions
from controlplane.repositories.models import Repository, Secrets
from controlplane.repositories.spec import RepositorySpec
from controlplane.sources.urls import locate
from controlplane.store.errors import AlreadyExists, BadRequest, NotFound
from controlplane.store.models import Operation, Resource
from controlplane.store.revisions import Author
from controlplane.store.validation import parsed

# By their names in a document.
SECRETS = {to_camel(field.name): field.name for field in fields(Secrets)}


class RepositoryDocument(Model):
    api_version: str = audit.API_VERSION
    kind: str = "Repository"
    metadata: Metadata
    spec: RepositorySpec
    status: Any = None


def document(repository: Repository) -> Object:
    secrets = repository.secrets
    return {
        "apiVersion": audit.API_VERSION,
        "kind": "Repository",
        "metadata": {"name": repository.name},
        "spec": {
            "url": repository.url,
            "username": repository.username,
            "knownHosts": repository.known_hosts,
            "certificateAuthority": repository.certificate_authority,
            "clusters": repository.clusters,
            "namespaces": repository.namespaces,
        },
        "status": {
            "secrets": [name for name, field in SECRETS.items() if getattr(secrets, field)],
            "webhookUrl": f"{settings.URL}/repositories/{repository.name}/webhook",
        },
    }


def require_manager(author: Author) -> None:
    audit.require_superuser(author, "see or change repositories")


def managed_by(author: Author) -> QuerySet[Repository]:
    require_manager(author)
    return Repository.objects.all()


def find(author: Author, name: str, *, lock: bool = False) -> Repository:
    require_manager(author)
    rows = Repository.objects.select_for_update() if lock else Repository.objects.all()
    if repository := rows.filter(name=name).first():
        return repository
    raise NotFound(f"There is no repository {name[:100]!r}.")


def users_of(repository: Repository) -> list[Resource]:
    """The resources with a source that it covers and admits."""
    keys = subscriptions.resources_with(repository.covers)
    rows = (
        Resource.objects.filter(pk__in=keys)
        .select_related("cluster")
        .only("kind", "namespace", "name", "cluster__name")
    )
    rows = rows.order_by("cluster__name", "kind", "namespace", "name")
    return [row for row in rows if row.cluster.is_fleet or repository.admits(row.cluster.name, row.namespace)]


def register(author: Author, sent: Object) -> Repository:
    require_manager(author)
    wanted = parsed(RepositoryDocument, sent)
    repository = _row(wanted, Secrets())
    with transaction.atomic():
        try:
            repository.save()
        except IntegrityError:
            raise AlreadyExists(f"A repository is already registered as {repository}.") from None
        note = _changes(Secrets(), repository.secrets)
        audit.record(author, Operation.CREATE, repository.pk, document(repository), note)
        subscriptions.look_now(repository.covers)
    return repository


@transaction.atomic
def change(author: Author, name: str, sent: Object, *, is_patch: bool = False) -> Saved:
    """With a warning if it lost secrets that it was not told to remove."""
    stored = find(author, name, lock=True)
    wanted = parsed(RepositoryDocument, _patched(stored, sent) if is_patch else sent)
    if wanted.metadata.name != name:
        raise BadRequest("A repository's name cannot change.")
    before = stored.secrets
    has_moved = locate(wanted.spec.url).origin != stored.prefix.origin
    repository = _row(wanted, Secrets() if has_moved else before, stored.pk)
    note = _changes(before, repository.secrets)
    if note or document(repository) != document(stored):
        repository.save()
        audit.record(author, Operation.UPDATE, repository.pk, document(repository), note)
        subscriptions.look_now(lambda url: stored.covers(url) or repository.covers(url))
    left_out = [key for key, field in SECRETS.items() if getattr(before, field) and getattr(wanted.spec, field) is None]
    if has_moved and left_out:
        warning = f"Secrets do not follow the URL to another server. Set these again: {', '.join(left_out)}."
        return Saved(repository, warning=warning)
    return Saved(repository)


@transaction.atomic
def remove(author: Author, name: str) -> Object:
    """Its bundles keep what they last rendered."""
    repository = find(author, name, lock=True)
    audit.record(author, Operation.DELETE, repository.pk, document(repository))
    Repository.objects.filter(pk=repository.pk).delete()
    subscriptions.look_now(repository.covers)
    return document(repository)


def _patched(stored: Repository, patch: Object) -> Any:
    """The document holds no secret for a null to remove, so the null becomes an empty one."""
    if isinstance(spec := patch.get("spec"), dict):
        patch = patch | {"spec": spec | {key: "" for key in SECRETS if spec.get(key, "") is None}}
    return merge_patch(document(stored), patch)


def _row(wanted: RepositoryDocument, kept: Secrets, pk: int | None = None) -> Repository:
    secret_fields = set(SECRETS.values())
    repository = Repository(pk=pk, name=wanted.metadata.name, **wanted.spec.model_dump(exclude=secret_fields))
    repository.set_secrets(replace(kept, **wanted.spec.model_dump(include=secret_fields, exclude_none=True)))
    return repository


def _changes(before: Secrets, after: Secrets) -> str:
    """For the history, which shows no secret in a diff."""
    return ", ".join(
        f"{to_camel(field)} {'set' if value else 'removed'}"
        for field, value in asdict(after).items()
        if value != getattr(before, field)
    )


REGISTRY = Registry(
    "repository",
    RepositoryDocument,
    managed_by,
    find,
    documents=lambda rows: list(map(document, rows)),
    add=lambda author, sent: Saved(register(author, sent)),
    change=change,
    remove=remove,
    require_manager=require_manager,
)
