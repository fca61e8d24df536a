import uuid
from typing import Any

from django.contrib.postgres.fields import ArrayField
from django.contrib.postgres.indexes import GinIndex, HashIndex
from django.db import models
from django.db.models.functions import MD5, Now

from controlplane.clusters.models import Cluster
from controlplane.db import JsonField
from controlplane.documents.values import Object
from controlplane.kinds.embedded import LAST_APPLIED
from controlplane.kinds.registry import AnyProvider, installed
from controlplane.store.annotations import Pause, pause_of
from controlplane.store.packing import PackedField

PRUNE_NEEDS_CONFIRMATION = "PruneNeedsConfirmation"


def describe(kind: str, namespace: str, name: str) -> str:
    return f"{kind} {namespace}/{name}" if namespace else f"{kind} {name}"


class Installation(models.Model):
    """The one row that tells this control plane's children from another's."""

    id = models.PositiveSmallIntegerField(primary_key=True, default=1)
    uid = models.UUIDField(default=uuid.uuid4)
    # Stored rather than derived from an encryption key, so that digests outlive a key rotation.
    encrypted_digest_key = models.TextField()

    def __str__(self) -> str:
        return str(self.uid)


class State(models.TextChoices):
    """The conditions in one word, for lists and filters."""

    READY = "Ready"
    RECONCILING = "Reconciling"
    FAILING = "Failing"
    STALLED = "Stalled"
    PAUSED = "Paused"
    TERMINATING = "Terminating"
    UNKNOWN = "Unknown"


class Resource(models.Model):
    """Saved only by `controlplane.store.rows`."""

    uid = models.UUIDField(primary_key=True, default=uuid.uuid4)
    cluster = models.ForeignKey(Cluster, models.PROTECT, related_name="resources", db_index=False)
    group = models.TextField()
    version = models.TextField()
    kind = models.TextField()
    # Kept so that the resource still has its URL if its plug-in is removed.
    plural = models.TextField()
    # Byte order, so that lists and their pages sort as in Kubernetes whatever the database's locale.
    namespace = models.TextField(blank=True, db_collation="C")
    name = models.TextField(db_collation="C")

    labels = JsonField(default=dict)
    annotations = PackedField(default=dict, paths=[(LAST_APPLIED,)])
    finalizers = JsonField(default=list)
    spec = PackedField(default=dict, db_column="packed_spec", paths=[("objects",), ("template", "spec", "objects")])
    status = JsonField(default=dict)
    state = models.CharField(max_length=20, choices=State)
    memory = JsonField(default=dict)

    # An owner that is gone has released it. No constraint, so that abandoning locks one resource only.
    owner = models.ForeignKey("self", models.DO_NOTHING, null=True, db_constraint=False, related_name="owned")
    # The owner that kept it and let it go.
    released_by = models.UUIDField(null=True)
    # Made by the installation for those that need it, and deleted with the last of them.
    is_provided = models.BooleanField(default=False, db_default=False)
    # Of a resource with many children: what a pass over only some of them needs to know of the rest.
    last_pass = JsonField(null=True)
    # Of one with a source: an `origins.Origin`.
    origin = JsonField(null=True)
    # Of one that belongs to no cluster: the person with whose rights its children are written.
    authority = JsonField(null=True)

    generation = models.PositiveBigIntegerField(default=1)
    revision = models.PositiveBigIntegerField(default=0)
    resource_version = models.PositiveBigIntegerField(default=0)
    created_at = models.DateTimeField(db_default=Now())
    deleted_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint("cluster", "group", "kind", "namespace", "name", name="one_resource_per_name")
        ]

    def __str__(self) -> str:
        return describe(self.kind, self.namespace, self.name)

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}"

    @property
    def provider(self) -> AnyProvider | None:
        return installed().get(self.group, self.kind)

    @property
    def pause(self) -> Pause | None:
        return pause_of(self.annotations)

    @property
    def is_held(self) -> bool:
        """By its own pause or its cluster's."""
        return bool(self.pause or self.cluster.paused)

    @property
    def is_ready(self) -> bool:
        ready = self.condition("Ready")
        return (ready.get("status"), ready.get("observedGeneration")) == ("True", self.generation)

    @property
    def needs_confirmation(self) -> bool:
        ready = self.condition("Ready")
        return (ready.get("reason"), ready.get("observedGeneration")) == (PRUNE_NEEDS_CONFIRMATION, self.generation)

    def condition(self, condition_type: str) -> Object:
        return next((c for c in self.status.get("conditions", []) if c["type"] == condition_type), {})


class FeedEntry(models.Model):
    """One step of the change feed, written by a trigger at commit. Versions have no gaps and follow commit order."""

    version = models.PositiveBigIntegerField(primary_key=True)
    time = models.DateTimeField(db_default=Now())
    type = models.TextField()
    resource_uid = models.UUIDField(db_index=True)
    revision = models.PositiveBigIntegerField()
    # What the revision does not hold, and what a watch selects by.
    row = JsonField()

    class Meta:
        # The trigger names it.
        db_table = "store_change"

    def __str__(self) -> str:
        return f"change {self.version}"


class Dependency(models.Model):
    """A `Needs` of a resource. It names what is needed, which may not exist yet."""

    resource = models.ForeignKey(Resource, models.CASCADE, related_name="dependencies")
    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="+", db_index=False)
    kind = models.TextField()
    namespace = models.TextField(blank=True)
    name = models.TextField()
    field = models.TextField()
    provided = models.BooleanField()

    class Meta:
        indexes = [models.Index(fields=["name", "namespace", "kind", "cluster"], name="dependents")]

    def __str__(self) -> str:
        return describe(self.kind, self.namespace, self.name)


class SealedValue(models.Model):
    """Kept as long as the revisions that refer to it."""

    reference = models.TextField(primary_key=True)
    scope = models.TextField(db_index=True)
    encrypted = models.TextField()

    def __str__(self) -> str:
        return self.reference


class Blob(models.Model):
    """An object of a spec or a piece of a long text, as compressed JSON. Only `controlplane.store.blobs` uses it."""

    digest = models.TextField(primary_key=True, db_collation="C")
    body = models.BinaryField()

    def __str__(self) -> str:
        return self.digest


class BlobList(models.Model):
    """Blobs that follow each other. Resources and revisions name these."""

    digest = models.TextField(primary_key=True, db_collation="C")
    members = ArrayField(models.TextField())
    # Of the objects among them.
    names = ArrayField(models.TextField())

    class Meta:
        indexes = [GinIndex(fields=["members"], name="lists_by_member", fastupdate=False)]

    def __str__(self) -> str:
        return self.digest


class SealedScope(models.Model):
    """One for each scope that has values. A trigger draws a new stamp whenever one comes or goes."""

    scope = models.TextField(primary_key=True)
    stamp = models.UUIDField()

    def __str__(self) -> str:
        return self.scope


class Record(models.Model):
    """A piece of history. It names its resource in text, and so outlives it."""

    resource_uid = models.UUIDField()
    cluster = models.TextField()
    group = models.TextField()
    kind = models.TextField()
    namespace = models.TextField(blank=True)
    name = models.TextField()
    time = models.DateTimeField(db_default=Now(), db_index=True)

    class Meta:
        abstract = True

    @property
    def subject(self) -> str:
        return describe(self.kind, self.namespace, self.name)

    @staticmethod
    def about(resource: Resource) -> dict[str, Any]:
        return {
            "resource_uid": resource.uid,
            "cluster": resource.cluster.name,
            "group": resource.group,
            "kind": resource.kind,
            "namespace": resource.namespace,
            "name": resource.name,
        }


class Operation(models.TextChoices):
    CREATE = "create"
    UPDATE = "update"
    RENDER = "render"
    ROLLBACK = "rollback"
    RESTORE = "restore"
    PAUSE = "pause"
    RESUME = "resume"
    CONFIRM = "confirm"
    APPROVE = "approve"
    RETRY = "retry"
    SKIP = "skip"
    UNDO = "undo"
    DELETE = "delete"
    ABANDON = "abandon"
    ERASE = "erase"


class Revision(Record):
    """One accepted change. A database trigger refuses updates, but for those of an erasure."""

    number = models.PositiveBigIntegerField()
    operation = models.CharField(max_length=20, choices=Operation)
    generation = models.PositiveBigIntegerField()
    content = PackedField(
        db_column="packed_content",
        paths=[("spec", "objects"), ("spec", "template", "spec", "objects"), ("metadata", "annotations", LAST_APPLIED)],
    )
    # From the revision before it, so that a timeline need not load any content.
    diff = JsonField(default=list)
    origin = JsonField(null=True)
    # Of a decision, such as an approval: what it is about.
    details = JsonField(null=True)
    author = models.TextField()
    channel = models.TextField()
    # The token's name, which outlives it.
    token = models.TextField(blank=True, db_default="")
    message = models.TextField(blank=True)
    # Once erased, its content is an empty object.
    erased_at = models.DateTimeField(null=True)
    erased_by = models.TextField(blank=True, db_default="")

    class Meta:
        constraints = [models.UniqueConstraint("resource_uid", "number", name="one_revision_per_number")]
        indexes = [
            models.Index(fields=["name", "namespace", "kind"], name="revision_by_name"),
            # A commit's author may be too long for a B-tree.
            models.Index(MD5("author"), models.F("time"), models.F("id"), name="revision_by_author"),
            models.Index(fields=["token", "time", "id"], name="revision_by_token", condition=~models.Q(token="")),
        ]

    def __str__(self) -> str:
        return f"{self.subject}, revision {self.number}"


class Work(models.Model):
    """What the engine owes one resource. Its row lock also guards that resource's inventory."""

    resource = models.OneToOneField(Resource, models.CASCADE, primary_key=True, related_name="work")
    cluster = models.ForeignKey(Cluster, models.PROTECT, related_name="+", db_index=False)
    # Its namespace and kind. The flows of a cluster take turns.
    flow = models.TextField(db_default="", db_collation="C")
    due_at = models.DateTimeField(null=True)
    priority = models.SmallIntegerField(default=0)
    # Causes move from `triggers` to `claimed_triggers` on a claim, so any left behind mean one more pass.
    triggers = ArrayField(models.TextField(), default=list)
    claimed_triggers = ArrayField(models.TextField(), default=list)
    failures = models.PositiveIntegerField(default=0)
    lease = models.UUIDField(null=True)
    lease_until = models.DateTimeField(null=True)
    passes = models.PositiveBigIntegerField(default=0)
    passed_at = models.DateTimeField(null=True)
    passed_by = models.TextField(db_default="", help_text="The versions of the code that ran the last pass.")
    verified_at = models.DateTimeField(db_default=Now())

    class Meta:
        indexes = [
            models.Index(
                fields=["cluster", "priority", "due_at"],
                name="work_owed",
                condition=models.Q(due_at__isnull=False),
            ),
            models.Index(
                fields=["cluster", "flow", "priority", "due_at"],
                name="work_owed_by_flow",
                condition=models.Q(due_at__isnull=False),
            ),
        ]

    def __str__(self) -> str:
        return f"work for {self.resource_id}"


class Subscription(models.Model):
    """When a resource's source is next looked at. Only `controlplane.queue.subscriptions` uses it."""

    resource = models.OneToOneField(Resource, models.CASCADE, primary_key=True, related_name="+")
    # A Git URL and ref, or a chart repository.
    address = models.TextField()
    urls = ArrayField(models.TextField())
    seconds = models.FloatField()
    due_at = models.DateTimeField(null=True)
    seen = models.TextField()
    failures = models.PositiveIntegerField()
    lease = models.UUIDField(null=True)
    lease_until = models.DateTimeField(null=True)

    class Meta:
        # An address may be too long for a B-tree.
        indexes = [HashIndex(fields=["address"], name="subscriptions_by_address")]

    def __str__(self) -> str:
        return self.address


SPEC = Resource._meta.get_field("spec")
ANNOTATIONS = Resource._meta.get_field("annotations")
CONTENT = Revision._meta.get_field("content")
