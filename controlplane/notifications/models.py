import uuid
from dataclasses import dataclass

from django.db import models
from django.db.models.functions import Now

from controlplane import crypto
from controlplane.db import JsonField
from controlplane.store.models import Record


@dataclass(frozen=True, repr=False)
class Secrets:
    url: str = ""
    # A webhook's signing key, or a forge's token.
    secret: str = ""


class Notifier(models.Model):
    name = models.CharField(max_length=63, unique=True)
    encrypted_secrets = models.TextField()
    receiver = models.TextField(help_text="As much of the URL as is no secret.")
    commit_status = models.TextField(blank=True, help_text="The forge, if it sets commit statuses.")
    certificate_authority = models.TextField(blank=True)
    # Names, not keys: a list that lost its last cluster would admit them all.
    clusters = JsonField(default=list, blank=True)
    namespaces = JsonField(default=list, blank=True)
    selector = JsonField(null=True, blank=True)
    events = JsonField(default=list, blank=True)
    is_trusted = models.BooleanField(help_text="A superuser gave the URL, so it may be a private address.")
    # Whose rights bound what it hears.
    authority = JsonField()

    failures = models.PositiveIntegerField(default=0)
    # A backoff's end, or that of the lease.
    free_at = models.DateTimeField(db_default=Now())
    lease = models.UUIDField(null=True)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @property
    def secrets(self) -> Secrets:
        return crypto.decrypt_fields(Secrets, self.encrypted_secrets)

    def set_secrets(self, secrets: Secrets) -> None:
        self.encrypted_secrets = crypto.encrypt_fields(secrets)


class OutboxEntry(models.Model):
    """An observation that has yet to be folded."""

    resource_uid = models.UUIDField()
    observation = JsonField()

    def __str__(self) -> str:
        return f"outbox entry {self.pk}"


class Thread(models.Model):
    """What has been told of one subject and topic: a `folding.Told`."""

    resource_uid = models.UUIDField()
    topic = models.TextField()
    told = JsonField()
    due_at = models.DateTimeField(null=True, db_index=True, help_text="When what it holds back is to be told.")
    time = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint("resource_uid", "topic", name="one_thread_per_topic")]

    def __str__(self) -> str:
        return f"{self.topic} of {self.resource_uid}"


class DeliveryState(models.TextChoices):
    PENDING = "Pending"
    DELIVERED = "Delivered"
    FAILED = "Failed"


class Delivery(Record):
    """One message for one notifier."""

    notifier = models.ForeignKey(Notifier, models.CASCADE, related_name="deliveries", db_index=False)
    # The same in every attempt, so that a receiver can tell a repeat.
    uid = models.UUIDField(default=uuid.uuid4)
    message = JsonField()
    state = models.CharField(max_length=20, choices=DeliveryState, default=DeliveryState.PENDING)
    attempts = models.PositiveIntegerField(default=0)
    attempted_at = models.DateTimeField(null=True)
    problem = models.TextField(blank=True)

    class Meta:
        verbose_name_plural = "deliveries"
        indexes = [
            models.Index(fields=["notifier", "id"], name="deliveries_by_notifier"),
            models.Index(fields=["notifier", "id"], name="pending_deliveries", condition=models.Q(state="Pending")),
        ]

    def __str__(self) -> str:
        return f"{self.subject} to {self.notifier_id}"

    @property
    def message_id(self) -> str:
        """As a receiver and the API see it."""
        return f"msg_{self.uid.hex}"
