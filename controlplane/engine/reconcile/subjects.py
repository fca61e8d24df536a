"""What a pass starts from: a resource, opened, with all that the database holds about it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from controlplane.apply.manifests import secret_paths
from controlplane.engine.inventory.generations import Generations
from controlplane.engine.inventory.items import Inventory
from controlplane.engine.inventory.lineage import Lives
from controlplane.engine.inventory.prune_policy import PrunePolicy
from controlplane.engine.inventory.references import WatchedReferences
from controlplane.engine.reconcile.results import PROGRESS_DEADLINE_SECONDS
from controlplane.engine.reconcile.secrets import Secrets
from controlplane.engine.writers import Writer
from controlplane.kinds.context import Parent
from controlplane.kinds.registry import AnyProvider, installed
from controlplane.kinds.signals import Stall
from controlplane.store import sealing
from controlplane.store.admission import parent_of
from controlplane.store.models import Resource
from controlplane.store.origins import Origin

PROVIDER_MISSING = "ProviderMissing"


@dataclass(frozen=True)
class Subject:
    resource: Resource
    provider: AnyProvider
    parent: Parent[Any]
    writer: Writer
    inventory: Inventory
    references: WatchedReferences
    secrets: Secrets
    lives: Lives
    prune_policy: PrunePolicy
    generations: Generations
    # The keys of `each` steps that the pass, and so the inventory, is confined to. None for a whole pass.
    only: frozenset[str] | None

    @property
    def deadline(self) -> float:
        """A kind of no cluster waits for resources, which have their own."""
        provider = self.provider
        if provider.parent.clusterless:
            return 0
        own = provider.progress_deadline(self.parent) if provider.progress_deadline else None
        return PROGRESS_DEADLINE_SECONDS if own is None else float(own)

    @property
    def awaits_render(self) -> bool:
        """Whether its objects are yet to follow an edit of its source."""
        origin = Origin.of(self.resource)
        return bool(origin and not origin.is_current)


def open_subject(
    resource: Resource,
    writer: Writer,
    inventory: Inventory,
    references: WatchedReferences,
    only: frozenset[str] | None = None,
) -> Subject:
    """Raises Stall if no pass can run."""
    if (provider := resource.provider) is None:
        missing = "; ".join([f"No installed plug-in serves {resource.kind}", *installed().failures])
        raise Stall(f"{missing}. Its children are left alone.", PROVIDER_MISSING)
    secrets = Secrets(resource, provider, writer)
    secrets.redactor.spare(_names(resource, inventory))
    parent = _parent(resource, provider, secrets)
    types = {item.type for item in inventory.items()}
    if secrets.redactor.knows_any or any(secret_paths(provider, object_type) for object_type in types):
        secrets.recall()
    stored = inventory, references, secrets, Lives(resource), PrunePolicy(resource)
    return Subject(resource, provider, parent, writer, *stored, Generations(resource, secrets.redactor), only)


def _parent(resource: Resource, provider: AnyProvider, secrets: Secrets) -> Parent[Any]:
    try:
        return parent_of(resource, provider, secrets.redactor)
    except ValidationError as error:
        needs_spec = provider.releases or any(step.delete for step in provider.walk())
        if needs_spec or not resource.deleted_at:
            raise Stall(secrets.redactor.message(f"The stored spec no longer fits its kind: {error}")) from None
    names = resource.cluster.name, resource.namespace, resource.name
    return Parent(*names, resource.labels, {}, provider.parent.spec.model_construct(), {}, lambda ref: None)


def _names(resource: Resource, inventory: Inventory) -> Iterator[str]:
    yield from sealing.public_names(resource)
    for item in inventory.items():
        yield from (item.kind, item.namespace, item.name)
