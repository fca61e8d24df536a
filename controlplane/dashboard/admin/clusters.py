from django.contrib import admin
from django.utils import timezone

from controlplane.clusters.models import Cluster
from controlplane.dashboard.admin.base import ReadOnlyAdmin, badge
from controlplane.engine.models import Watch


@admin.register(Cluster)
class ClusterAdmin(ReadOnlyAdmin):
    list_display = [
        "name",
        "server",
        "state",
        "health_since",
        "health_message",
        "kubernetes_version",
    ]

    def state(self, cluster: Cluster) -> str:
        return badge(cluster.health)


@admin.register(Watch)
class WatchAdmin(ReadOnlyAdmin):
    list_display = ["kind", "api_version", "cluster", "holder", "age", "lists", "problem"]
    list_select_related = ["cluster"]
    ordering = ["cluster", "kind"]

    @admin.display(description="Last heard from the server")
    def age(self, watch: Watch) -> str:
        return f"{(timezone.now() - watch.heard_at).total_seconds():.0f} s ago" if watch.heard_at else "not yet"
