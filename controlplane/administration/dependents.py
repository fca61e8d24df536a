"""What the removal of a cluster ends, and what it leaves behind."""

from dataclasses import dataclass

from django.db.models import Q

from controlplane.accounts.models import Grant, Token
from controlplane.clusters.models import Cluster
from controlplane.engine.models import InventoryItem
from controlplane.notifications.models import Notifier
from controlplane.repositories.models import Repository
from controlplane.store.models import Resource, describe


@dataclass(frozen=True)
class Dependents:
    tokens: list[Token]
    grants: list[Grant]
    repositories: list[Repository]
    notifiers: list[Notifier]
    # Those that we made there. Nobody withdraws them once their resources are forgotten.
    bindings: list[str]
    # Fleets and other resources that are not in the cluster, and have a member or an object there.
    outsiders: list[str]


def of(cluster: Cluster) -> Dependents:
    items = InventoryItem.objects.filter(cluster=cluster)
    bindings = items.filter(group="rbac.authorization.k8s.io", kind__in=["ClusterRoleBinding", "RoleBinding"])
    owning = Q(pk__in=items.exclude(remote="").values("owner")) | Q(pk__in=cluster.resources.values("owner"))
    outsiders = Resource.objects.filter(owning).exclude(cluster=cluster).select_related("cluster")
    return Dependents(
        list(Token.objects.filter(cluster=cluster).select_related("user", "cluster").order_by("pk")),
        list(Grant.objects.filter(cluster=cluster).select_related("user", "group", "cluster").order_by("pk")),
        list(Repository.objects.filter(clusters__contains=[cluster.name])),
        list(Notifier.objects.filter(clusters__contains=[cluster.name])),
        sorted(describe(*names) for names in bindings.values_list("kind", "namespace", "name")),
        sorted(map(with_cluster, outsiders.only("kind", "namespace", "name", "cluster__name"))),
    )


def with_cluster(resource: Resource) -> str:
    return str(resource) if resource.cluster.is_fleet else f"{resource} in {resource.cluster}"
