"""Which resource a request or a document means."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from django.db.models import QuerySet

from controlplane.clusters.models import Cluster
from controlplane.documents.values import Object, dig
from controlplane.kinds.declarations import Kind
from controlplane.kinds.registry import AnyProvider, installed
from controlplane.kinds.schema import NoStatus
from controlplane.kinds.signals import FieldError
from controlplane.store import paging
from controlplane.store.errors import BadRequest, Invalid, NotFound
from controlplane.store.models import ANNOTATIONS, SPEC, Resource, describe


@dataclass(frozen=True)
class Target:
    cluster: Cluster
    group: str
    kind: str
    namespace: str
    name: str

    @classmethod
    def of(cls, resource: Resource) -> Self:
        return cls(resource.cluster, resource.group, resource.kind, resource.namespace, resource.name)

    @classmethod
    def named_by(cls, document: Object, cluster: Cluster, default_namespace: str = "default") -> Self:
        kind = _provider_for(document).parent
        namespace = _metadata_text(document, "namespace") or default_namespace
        name = _metadata_text(document, "name")
        return cls(cluster, kind.group, kind.name, namespace if kind.namespaced else "", name)

    def __str__(self) -> str:
        return describe(self.kind, self.namespace, self.name)

    @property
    def provider(self) -> AnyProvider:
        if provider := installed().get(self.group, self.kind):
            return provider
        raise BadRequest(f"No installed provider serves {self.kind} in {self.group}, so it cannot be edited.")

    @property
    def key(self) -> tuple[str, str, str, str]:
        return self.group, self.kind, self.namespace, self.name

    @property
    def details(self) -> Object:
        return {"group": self.group, "kind": self.kind, "name": self.name}

    def rows(self) -> QuerySet[Resource]:
        return self.cluster.resources.filter(group=self.group, kind=self.kind, namespace=self.namespace, name=self.name)

    def get(self, parts: Mapping[str, str] | None = None) -> Resource:
        """`parts` is as for a Pager."""
        for resource in paging.load(self.rows(), [SPEC, ANNOTATIONS], parts) if parts else self.rows():
            return resource
        raise self.not_found()

    def not_found(self) -> NotFound:
        return NotFound(f"{self} not found in cluster {self.cluster}", self.details)

    def addressed(self, document: Object) -> Object:
        """The document with its namespace filled in. Refuses one that names another resource."""
        named = self.named_by(document, self.cluster, self.namespace)
        if named.key != self.key and (named.name or named.key[:3] != self.key[:3]):
            raise BadRequest(f"The document describes {named}, but the request is for {self}.")
        metadata = document.get("metadata") or {}
        if not isinstance(metadata, dict):
            return document
        # kubectl likewise ignores a namespace on a cluster-scoped object.
        namespace = self.namespace if metadata.get("namespace") in (None, "") else metadata["namespace"]
        namespace = namespace if self.namespace else None
        return document | {"metadata": metadata | {"namespace": namespace}}


def orphaned_kind(group: str, plural: str) -> Kind[Any, Any] | None:
    """What stored resources tell of a kind whose plug-in is gone, so that they can still be read and abandoned."""
    row = Resource.objects.filter(group=group, plural=plural).only("version", "kind", "namespace").first()
    if row is None:
        return None
    return Kind(
        group=group,
        version=row.version,
        name=row.kind,
        plural=plural,
        namespaced=bool(row.namespace),
        spec=NoStatus,
        status=NoStatus,
    )


def _metadata_text(document: Object, key: str) -> str:
    """Empty where the value is not text, which admission then reports by name."""
    value = dig(document, "metadata", key)
    return value if isinstance(value, str) else ""


def _provider_for(document: Object) -> AnyProvider:
    if missing := [key for key in ("apiVersion", "kind") if not document.get(key)]:
        raise Invalid("The document", [FieldError(key, "is required", "FieldValueRequired") for key in missing])
    kinds = {(p.parent.api_version, p.parent.name): p for p in installed().all()}
    api_version, kind = str(document["apiVersion"])[:300], str(document["kind"])[:100]
    if provider := kinds.get((api_version, kind)):
        return provider
    served = ", ".join(f"{name} ({version})" for version, name in kinds)
    field = "apiVersion" if kind in {name for _, name in kinds} else "kind"
    problem = f"{kind} ({api_version}) is not served; the kinds are {served}"
    raise Invalid("The document", [FieldError(field, problem, "FieldValueNotSupported")])
