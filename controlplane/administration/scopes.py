"""The fields that grants and tokens share."""

from typing import Literal

from controlplane.accounts.access import Access, Scope
from controlplane.accounts.models import Scoped
from controlplane.documents.values import Object
from controlplane.kinds.registry import installed
from controlplane.kinds.schema import DnsLabel, Model
from controlplane.kinds.signals import FieldError
from controlplane.store.errors import Invalid


class ScopeSpec(Model):
    role: Literal["view", "plan", "edit", "admin"]
    """view reads; plan also plans; edit also saves, pauses and deletes; admin also abandons and grants."""
    cluster: DnsLabel | None = None
    """Only in this cluster; by default in all."""
    namespace: DnsLabel | None = None
    """Only in this namespace, and only kinds that stay inside it; by default everywhere."""
    kind: str | None = None
    """Only this kind; by default all."""
    trusted: bool = False
    """With a namespace: allow Bundles there even if its pods are not contained."""

    def as_scope(self) -> Scope:
        return Scope(self.role, self.cluster or "", self.namespace or "", self.kind or "", self.trusted)

    def as_columns(self, access: Access) -> Object:
        cluster, causes = access.cluster(self.cluster or ""), []
        provider = installed().by_name(self.kind or "")
        if self.cluster and not cluster:
            causes.append(FieldError("cluster", "is not registered"))
        if self.kind and not provider:
            causes.append(FieldError("kind", f"must be one of {', '.join(p.parent.name for p in installed().all())}"))
        elif provider and self.namespace and not provider.is_confined:
            causes.append(FieldError("namespace", f"must be empty: a {self.kind} reaches beyond one namespace"))
        if causes:
            raise Invalid("The request", causes)
        return vars(self.as_scope()) | {"cluster": cluster}


def spec_of(row: Scoped) -> Object:
    return {field: value for field, value in vars(Scope.of(row)).items() if value}
