"""Everything that the parts of one pass share."""

from dataclasses import dataclass, field

from controlplane.clusters.client import ClusterClient
from controlplane.clusters.errors import Unreachable
from controlplane.clusters.references import ObjectRef, ObjectType
from controlplane.db import release_connection
from controlplane.documents.values import Object
from controlplane.engine.inventory import Inventory
from controlplane.engine.journal import Journal
from controlplane.engine.leases import Lease
from controlplane.engine.manifests import learn_secrets
from controlplane.kinds.registry import AnyProvider
from controlplane.store.models import Resource


@dataclass
class Workspace:
    """Also the `Services` behind a step's Context."""

    resource: Resource
    provider: AnyProvider
    lease: Lease
    inventory: Inventory
    journal: Journal
    again_in: float | None = None
    # What a paused pass would have written.
    withheld: list[str] = field(default_factory=list)

    @property
    def may_write(self) -> bool:
        return self.resource.pause is None

    def require_cluster(self) -> None:
        cluster = self.resource.cluster
        if cluster.is_down:
            raise Unreachable(cluster.health_message, cluster.health)

    def client(self) -> ClusterClient:
        """Fetch it anew for each request, so that no database connection waits on a slow cluster."""
        self.require_cluster()
        release_connection()
        return self.resource.cluster.client()

    def writer(self) -> ClusterClient:
        """The client, after checking that this pass may still write."""
        self.lease.permit_write()
        return self.client()

    def read(self, ref: ObjectRef) -> Object | None:
        if live := self.client().get(ref):
            learn_secrets(self.journal.redactor, self.provider, live)
        return live

    def find(self, object_type: ObjectType, namespace: str, selector: str) -> list[Object]:
        found = [
            live for page in self.client().pages(object_type, namespace, selector) for live in page["items"]
        ]
        for live in found:
            learn_secrets(self.journal.redactor, self.provider, live)
        return found

    def event(self, reason: str, message: str, warning: bool) -> None:
        self.journal.event(reason, message, warning)

    def call_again(self, seconds: float) -> None:
        self.again_in = seconds if self.again_in is None else min(self.again_in, seconds)
