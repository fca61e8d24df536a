"""One pass's way to its clusters: as which user, and through which writer."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Literal, TypeVar

from controlplane.apply import diffs, quirks
from controlplane.apply.changes import Note, Notice
from controlplane.apply.manifests import secret_paths
from controlplane.clusters.client import ClusterClient
from controlplane.clusters.errors import ApiError, ClusterError, UnknownKind, Unreachable
from controlplane.clusters.models import Cluster
from controlplane.clusters.references import ObjectRef, ObjectType
from controlplane.db import release_connection
from controlplane.documents.values import Object
from controlplane.engine.reconcile.change_sets import Record
from controlplane.engine.reconcile.listings import Listings
from controlplane.engine.reconcile.subjects import Subject
from controlplane.kinds.signals import Stall
from controlplane.store.installation import identity

T = TypeVar("T")


class Clusters:
    """A cluster's name is empty for the resource's own."""

    def __init__(self, subject: Subject, user: str, record: Record) -> None:
        self.user = user
        self._subject = subject
        self._writer = subject.writer
        self._record = record
        self._entries = {"": subject.resource.cluster}
        self._clients: dict[str, ClusterClient] = {}
        self._listings = Listings(subject) if self._writer.is_dry_run else None
        self._routes: dict[tuple[str, ObjectType], bool | ClusterError] = {}

    def registered(self, name: str) -> Cluster:
        if name not in self._entries:
            if (found := Cluster.with_fleet.filter(name=name).first()) is None:
                raise Stall(f"no cluster is registered as {name!r}", "ClusterNotRegistered")
            self._entries[name] = found
        return self._entries[name]

    def reachable(self, name: str = "") -> Cluster:
        """Raises Unreachable at once if it is known to be down."""
        cluster = self.registered(name)
        if name:
            self._writer.admit(cluster)
        if cluster.is_down:
            raise Unreachable(cluster.health_message, cluster.health)
        return cluster

    def client(self, cluster: str = "") -> ClusterClient:
        """Fetch it anew for each request, so that no database connection waits on a slow cluster."""
        if cluster not in self._clients:
            own = self.reachable(cluster).client()
            self._clients[cluster] = own.variant(
                user=self.user,
                dry_run=self._writer.is_dry_run,
                on_warning=self._warn,
                overlaps=True,
                fence=partial(self.fenced, cluster),
            )
        release_connection()
        return self._clients[cluster]

    def fenced(self, cluster: str = "", is_removal: bool = False) -> ClusterClient:
        self._writer.fence(is_removal)
        return self.client(cluster)

    def for_real(self, work: Callable[[], T], otherwise: T) -> T:
        return self._writer.for_real(lambda lease: work(), otherwise)

    def explain(self, work: Callable[[], Iterable[T]]) -> Sequence[T]:
        return self._writer.explain(work)

    def diff(self, ref: ObjectRef, before: Object, after: Object) -> Sequence[Object]:
        def between() -> list[Object]:
            if self._writer.reason_not_to_try({}, before):
                return []
            secrets = self._subject.secrets
            secrets.learn(after)
            secret = secret_paths(self._subject.provider, ref.type)
            return diffs.between(before, after, secret, secrets.redactor, identity().digest)

        return self._writer.explain(between)

    def is_namespaced(self, ref: ObjectRef) -> bool:
        """Asked once per kind and pass, even if the answer is an error."""
        key = ref.cluster, ref.type
        if self._subject.inventory.get(ref):
            return bool(ref.namespace)
        if key not in self._routes:
            try:
                self._routes[key] = self.client(ref.cluster).discovery.route(ref.type).namespaced
            except (UnknownKind, ApiError) as error:
                self._routes[key] = error
        if isinstance(answer := self._routes[key], ClusterError):
            raise answer.with_traceback(None)
        return answer

    def read(self, ref: ObjectRef) -> Object | None:
        try:
            client = self.client(ref.cluster)
            live = (self._listings and self._listings.take(client, ref)) or client.get(ref)
        except ApiError as error:
            if not (error.code == 403 and self.state_of_namespace(ref) != "present"):
                raise
            return None
        return self.seen(ref.type, live) if live else None

    def seen(self, object_type: ObjectType, live: Object) -> Object:
        """Every object that the pass reads comes through here."""
        live = self._writer.sees(live, secret_paths(self._subject.provider, object_type))
        self._subject.secrets.learn(live)
        return live

    def read_and_follow(self, ref: ObjectRef) -> Object | None:
        """Also bring a pass when the object changes."""
        cluster = self.reachable(ref.cluster)
        found = self._subject.references.follow(cluster.pk, ref, "", lambda: list(filter(None, [self.read(ref)])))
        return found[0] if found else None

    def state_of_namespace(self, ref: ObjectRef) -> Literal["present", "terminating", "gone"]:
        """Rights within a namespace go with it, so only the installation's right to get the namespace can tell."""
        if ref.namespace:
            with suppress(ApiError):
                live = self.reachable(ref.cluster).client().get(ObjectRef(quirks.NAMESPACE, "", ref.namespace))
                if live is None or "deletionTimestamp" in live["metadata"]:
                    return "terminating" if live else "gone"
        return "present"

    def _warn(self, ref: ObjectRef, warning: str) -> None:
        self._record(Note(f"The server warns about {ref}: {warning}"))
        self._record(Notice("ServerWarning", f"{ref}: {warning}"))
