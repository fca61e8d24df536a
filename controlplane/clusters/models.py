import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from django.db import models
from django.db.models.functions import Now
from django.utils import timezone

from controlplane import crypto
from controlplane.clusters.client import ClusterClient
from controlplane.clusters.endpoint import Credentials, Endpoint
from controlplane.clusters.errors import Unreachable
from controlplane.db import JsonField
from controlplane.documents.values import timestamp

# The entry that holds the resources of no cluster. No cluster can have such a name.
FLEET = "(fleet)"
GLANCES_AT_ONCE = 4
GLANCE_SECONDS = 4
EXPIRY_NOTICE = timedelta(days=30)

_glances: dict[int, threading.Semaphore] = {}
_clients: dict[int, tuple[int, ClusterClient]] = {}
_clients_lock = threading.Lock()


class Reachability(models.TextChoices):
    UNKNOWN = "Unknown"
    REACHABLE = "Reachable"
    UNREACHABLE = "Unreachable"
    UNAUTHORIZED = "Unauthorized"


class RealClusters(models.Manager["Cluster"]):
    def get_queryset(self) -> "models.QuerySet[Cluster]":
        return super().get_queryset().exclude(name=FLEET)


class Cluster(models.Model):
    name = models.CharField(max_length=63, unique=True)
    labels = JsonField(default=dict, blank=True)
    server = models.TextField()
    certificate_authority = models.TextField(blank=True)
    tls_server_name = models.TextField(blank=True)
    encrypted_credentials = models.TextField()
    # Goes up with every change to the four fields above, so that all processes reconnect.
    endpoint_version = models.PositiveIntegerField(default=0)
    identity = models.TextField(blank=True, help_text="The uid of the kube-system namespace.")
    wrong_identity = models.TextField(
        blank=True, default="", db_default="", help_text="The last one read, if it was not this entry's."
    )
    paused = models.TextField(blank=True, help_text="Why nothing may be written to it.")

    health = models.CharField(max_length=20, choices=Reachability, default=Reachability.UNKNOWN)
    health_message = models.TextField(blank=True)
    health_since = models.DateTimeField(db_default=Now())
    # When the message last changed while the health stayed the same.
    cause_changed_at = models.DateTimeField(null=True, blank=True)
    credentials_expire_at = models.DateTimeField(null=True, blank=True)
    kubernetes_version = models.TextField(blank=True)
    next_probe_at = models.DateTimeField(db_default=Now())

    objects = RealClusters()
    with_fleet = models.Manager["Cluster"]()

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @classmethod
    def fleet(cls) -> "Cluster":
        fields = {"health": Reachability.REACHABLE, "next_probe_at": datetime(9999, 1, 1, tzinfo=UTC)}
        return cls.with_fleet.get_or_create(name=FLEET, defaults=fields)[0]

    @property
    def is_fleet(self) -> bool:
        return self.name == FLEET

    @property
    def is_down(self) -> bool:
        return self.health in (Reachability.UNREACHABLE, Reachability.UNAUTHORIZED)

    @property
    def warning(self) -> str:
        end, now = self.credentials_expire_at, timezone.now()
        if end is None or end - now > EXPIRY_NOTICE:
            return ""
        return f"its credentials {'expire' if end > now else 'expired'} at {timestamp(end)}; give it new ones"

    @property
    def endpoint(self) -> Endpoint:
        credentials = crypto.decrypt_fields(Credentials, self.encrypted_credentials)
        return Endpoint(self.server, self.certificate_authority, self.tls_server_name, credentials)

    def set_endpoint(self, endpoint: Endpoint) -> None:
        self.server = endpoint.server
        self.certificate_authority = endpoint.certificate_authority
        self.tls_server_name = endpoint.tls_server_name
        self.encrypted_credentials = crypto.encrypt_fields(endpoint.credentials)
        self.endpoint_version += 1

    def client(self) -> ClusterClient:
        """This process's shared client for the cluster."""
        if self.is_fleet:
            raise Unreachable("a resource under /fleet has no cluster of its own")
        with _clients_lock:
            if self.pk not in _clients or _clients[self.pk][0] != self.endpoint_version:
                _clients[self.pk] = (self.endpoint_version, ClusterClient(self.endpoint, self.name))
            return _clients[self.pk][1]

    @contextmanager
    def glance(self) -> Iterator[ClusterClient]:
        """For a read during a save, which holds a database connection: few at once, and each gives up soon."""
        if self.is_down:
            raise Unreachable(self.health_message, self.health)
        places = _glances.setdefault(self.pk, threading.Semaphore(GLANCES_AT_ONCE))
        if not places.acquire(timeout=1):
            raise Unreachable(f"{self.server} is slow to answer")
        try:
            yield self.client().variant(read_seconds=GLANCE_SECONDS)
        finally:
            places.release()
