from typing import Any

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models.expressions import RawSQL
from django.db.models.functions import Coalesce, Now

from controlplane.apply.changes import Applied
from controlplane.clusters.models import Cluster
from controlplane.clusters.references import ObjectRef, ObjectType
from controlplane.db import JsonField
from controlplane.kinds.context import Child
from controlplane.store.models import Record, Resource

# Among the criteria of an object that a hook's run made: whose hook it is.
HOOK = "hook"


class ClusterKind(models.Model):
    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="+", db_index=False)
    group = models.TextField(blank=True)
    api_version = models.TextField()
    kind = models.TextField()

    class Meta:
        abstract = True

    @property
    def type(self) -> ObjectType:
        return ObjectType(self.api_version, self.kind)


class Standing(models.TextChoices):
    """What stored state says of a child. All but a stale one are as we applied them."""

    SETTLED = "settled"
    UNREADY = "unready"
    FAILED = "failed"
    STALE = "stale"


class InventoryItem(ClusterKind):
    """One object that we own. The row is written before the object is."""

    namespace = models.TextField(blank=True)
    name = models.TextField()
    owner = models.ForeignKey(Resource, models.CASCADE, related_name="inventory", db_index=False)
    # The cluster's name, if it is not the owner's.
    remote = models.TextField(blank=True)
    # One of our own resources, and so in no cluster.
    is_stored = models.BooleanField(default=False, db_default=False)
    step = models.TextField()
    # The key under which a step with `each` rendered it.
    scope = models.TextField(blank=True)
    # Empty while a creation is under way; only then do the object's labels count as proof that it is ours.
    uid = models.TextField(blank=True)

    # A digest of the manifest last applied, and of our fields as the server then stored them.
    applied_manifest = models.TextField(blank=True)
    applied_fingerprint = models.TextField(blank=True)
    applied_fields = JsonField(default=dict)
    # Digests of our entries in lists that others add to as well.
    applied_entries = JsonField(default=list)
    autoscaled = models.BooleanField(default=False)

    # What its health is judged by, beside the object itself.
    criteria = JsonField(default=dict, db_default={})
    # Its last observed state, or null for an absent object. `observations` counts the watcher's writes to it.
    observed = JsonField(null=True)
    observations = models.PositiveBigIntegerField(default=0)
    standing = models.TextField(choices=Standing, default=Standing.STALE.value, db_default=Standing.STALE.value)
    last_failure = models.TextField(blank=True, help_text="Why it is no success, should it have removed itself.")
    drift = JsonField(null=True)
    # Heals in quick succession, which mean that someone keeps undoing them.
    heals = models.PositiveIntegerField(default=0)
    healed_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint("cluster", "group", "kind", "name", "namespace", name="one_owner_per_object")
        ]
        indexes = [
            models.Index(fields=["owner", "scope"], name="items_by_scope"),
            models.Index(
                fields=["owner", "standing", "id"], name="unsettled_items", condition=~models.Q(standing="settled")
            ),
        ]

    def __str__(self) -> str:
        return str(self.ref)

    @property
    def ref(self) -> ObjectRef:
        return ObjectRef(self.type, self.namespace, self.name, self.remote)

    @property
    def key(self) -> tuple[str, ...]:
        """That of its `ref`, without building one."""
        return self.remote, self.group, self.kind, self.namespace, self.name

    @property
    def is_hook(self) -> bool:
        """Then it is ours to delete, but no child to heal."""
        return HOOK in self.criteria

    @property
    def applied(self) -> Applied:
        digests = self.applied_manifest, self.applied_fingerprint, self.applied_fields, self.applied_entries
        return Applied(*digests, self.autoscaled)

    def as_child(self) -> Child:
        if self.observed is None:
            return Child.missing(self.ref)
        return Child(self.ref, self.observed["health"], self.observed["message"], self.observed["status"])


class Orphan(ClusterKind):
    """An object that a watch saw with our labels and without an inventory row."""

    namespace = models.TextField(blank=True)
    name = models.TextField()
    # The resource that its label names, which may be long gone.
    owner = models.UUIDField(null=True)
    since = models.DateTimeField(db_default=Now())
    is_reported = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint("cluster", "group", "kind", "name", "namespace", name="one_orphan")]

    def __str__(self) -> str:
        return str(self.ref)

    @property
    def ref(self) -> ObjectRef:
        return ObjectRef(self.type, self.namespace, self.name)


class WatchedReference(ClusterKind):
    """Objects that a resource read but does not own. An empty namespace, name or selector means any."""

    resource = models.ForeignKey(Resource, models.CASCADE, related_name="references")
    namespace = models.TextField(blank=True)
    name = models.TextField(blank=True)
    selector = models.TextField(blank=True)
    # ObservedMetadata by "namespace/name". Null until a read has come back undisturbed; any event then counts.
    observed = JsonField(null=True)
    observations = models.PositiveBigIntegerField(default=0)

    class Meta:
        indexes = [models.Index(fields=["cluster", "kind", "namespace", "name"], name="references_by_name")]

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}"


WATCHER_LEASE_SECONDS = 5
# The order lets it use an index. The engine's penalty for a table scan would drown every other cost in the plan.
LIVE_WATCHERS = f"""SELECT uid FROM engine_watcher WHERE renewed_at > now() - interval '{WATCHER_LEASE_SECONDS}s'
    ORDER BY uid"""
# Of a watch. It has opened under a watcher that still runs, and that would have stored any problem since.
IS_HEARD = f"coalesce(heard_at IS NOT NULL AND watcher_id IN ({LIVE_WATCHERS}), false)"
# When it was last known to work.
LAST_HEARD = """CASE WHEN heard_at IS NULL OR problem <> '' THEN heard_at
    ELSE greatest(heard_at, (SELECT renewed_at FROM engine_watcher WHERE uid = watcher_id)) END"""
_IS_LIVE = RawSQL(f"{IS_HEARD} AND problem = ''", [], models.BooleanField())


class Watcher(models.Model):
    """A `watch` process. Rows that name one which is gone or has not renewed are free for the others."""

    uid = models.UUIDField(primary_key=True)
    name = models.TextField()
    renewed_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.name


class ClusterLease(models.Model):
    """Who watches a cluster. No constraints, so that removing a cluster never waits for a watcher."""

    cluster = models.OneToOneField(Cluster, models.DO_NOTHING, primary_key=True, db_constraint=False, related_name="+")
    watcher = models.ForeignKey(Watcher, models.DO_NOTHING, db_constraint=False, related_name="+")
    token = models.UUIDField()
    endpoint_version = models.PositiveIntegerField()
    # What the cluster answers to the watcher's probes, and when that last changed.
    health = models.TextField(blank=True)
    identity = models.TextField(blank=True)
    changed_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return f"lease of cluster {self.cluster_id}"


class WatchQuerySet(models.QuerySet["Watch"]):
    def live(self) -> "WatchQuerySet":
        """Those that follow all that they should."""
        return self.filter(_IS_LIVE)

    def described(self) -> Any:
        """With `is_live`, `last_heard` and `holder`."""
        holder = Coalesce("watcher__name", models.Value(""), output_field=models.TextField())
        return self.annotate(is_live=_IS_LIVE, last_heard=RawSQL(LAST_HEARD, [], models.DateTimeField()), holder=holder)


class Watch(ClusterKind):
    """One kind to follow in one cluster, and who follows it."""

    everything = models.BooleanField(default=False, help_text="All objects, for references; otherwise our children.")
    namespaces = ArrayField(
        models.TextField(), null=True, help_text="Those being followed, if we may not list the whole cluster."
    )
    # Copied from the cluster's lease by the watcher that has taken the watch up.
    watcher = models.ForeignKey(
        Watcher, models.DO_NOTHING, null=True, db_constraint=False, db_index=False, related_name="+"
    )
    lease = models.UUIDField(null=True)
    # Written only when it opens or fails.
    heard_at = models.DateTimeField(null=True)
    lists = models.PositiveBigIntegerField(default=0, help_text="How often the kind was listed in full.")
    problem = models.TextField(blank=True)
    needless_since = models.DateTimeField(null=True, help_text="When its last child went.")

    objects = WatchQuerySet.as_manager()

    class Meta:
        verbose_name_plural = "watches"
        constraints = [models.UniqueConstraint("cluster", "group", "kind", "everything", name="one_watch_per_kind")]

    def __str__(self) -> str:
        return f"{self.type} in {self.cluster}"


class Run(Record):
    """A pass that did or found something."""

    generation = models.PositiveBigIntegerField()
    log_id = models.TextField(help_text="The value of `run` in its log lines.")
    found_drift = models.BooleanField()
    triggers = ArrayField(models.TextField())
    outcome = models.TextField()
    message = models.TextField(blank=True)
    duration_ms = models.FloatField()
    steps = JsonField(default=list)
    actions = JsonField(default=list)

    class Meta:
        indexes = [models.Index(fields=["resource_uid", "-time"], name="run_by_resource")]

    def __str__(self) -> str:
        return f"{self.subject}, run {self.pk}"


class Event(Record):
    """As in Kubernetes: a repeat raises `count` and moves `time`."""

    type = models.TextField()
    reason = models.TextField()
    message = models.TextField()
    source = models.TextField()
    digest = models.TextField()
    count = models.PositiveBigIntegerField(default=1)
    first_time = models.DateTimeField(db_default=Now())

    class Meta:
        constraints = [models.UniqueConstraint("resource_uid", "digest", name="repeats_are_folded")]

    def __str__(self) -> str:
        return f"{self.subject}: {self.reason}"


class Counter(models.Model):
    """A counter that all processes add to, so that any web process can report it."""

    name = models.TextField()
    labels = JsonField()
    value = models.FloatField()

    class Meta:
        constraints = [models.UniqueConstraint("name", "labels", name="one_counter_per_series")]

    def __str__(self) -> str:
        return f"{self.name} {self.labels}"


class Heartbeat(models.Model):
    """When a host last ran a process of some role; or, for the role `sweep`, when beat last got through."""

    role = models.TextField()
    host = models.TextField()
    time = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint("role", "host", name="one_heartbeat_per_role_and_host")]

    def __str__(self) -> str:
        return f"{self.role} on {self.host}"
