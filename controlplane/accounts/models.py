import hashlib
import secrets
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.contrib.auth.models import Group, User
from django.db import models, transaction
from django.db.models import Q, QuerySet
from django.db.models.functions import Now
from django.utils import timezone

from controlplane import db
from controlplane.clusters.models import Cluster

# So that a token in constant use costs one write in this time.
LAST_USE_PRECISION = timedelta(minutes=5)
TOKEN_EXPIRY_NOTICE = timedelta(days=14)


class Role(models.TextChoices):
    """Each includes the one before it."""

    VIEW = "view"
    PLAN = "plan"
    EDIT = "edit"
    ADMIN = "admin"


class Scoped(models.Model):
    """A role, and where it holds. An empty cluster, namespace or kind means all."""

    role = models.CharField(max_length=10, choices=Role)
    cluster = models.ForeignKey(Cluster, models.CASCADE, null=True, related_name="+")
    namespace = models.TextField(blank=True)
    kind = models.TextField(blank=True)
    trusted = models.BooleanField(default=False)
    created_at = models.DateTimeField(db_default=Now())

    class Meta:
        abstract = True


class Grant(Scoped):
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, null=True, related_name="grants")
    group = models.ForeignKey(Group, models.CASCADE, null=True, related_name="grants")

    class Meta:
        constraints = [
            models.CheckConstraint(condition=Q(user=None) ^ Q(group=None), name="to_a_user_or_a_group"),
        ]

    def __str__(self) -> str:
        return f"{self.role} for {self.user or f'group {self.group}'}"


class MappedMembership(models.Model):
    """That a user is in a group on the identity provider's word, and when it last said so."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="mapped_memberships")
    group = models.ForeignKey(Group, models.CASCADE, related_name="+")
    confirmed_at = models.DateTimeField(db_default=Now())

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "group"], name="one_mapped_membership")]

    def __str__(self) -> str:
        return f"{self.user} in {self.group}"

    @classmethod
    def lapsed(cls) -> "QuerySet[MappedMembership]":
        return cls.objects.filter(confirmed_at__lt=Now() - timedelta(days=settings.OIDC_GROUPS_DAYS))


def _digest(secret: str) -> str:
    # The secret is 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode()).hexdigest()


class Token(Scoped):
    """A bearer token, of which only a hash is stored. Its scope narrows what its user may do."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="tokens")
    name = models.CharField(max_length=100)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    expires_at = models.DateTimeField()
    last_used_at = models.DateTimeField(null=True)
    issuer = models.ForeignKey("self", models.CASCADE, null=True, related_name="issued")

    def __str__(self) -> str:
        return f"{self.name} ({self.user})"

    @property
    def state(self) -> str:
        left = self.expires_at - timezone.now()
        return "Expired" if left <= timedelta() else "Expiring" if left <= TOKEN_EXPIRY_NOTICE else "Active"

    def note_use(self) -> None:
        """It never waits for another request with the same token."""
        if self.last_used_at is None or timezone.now() - self.last_used_at > LAST_USE_PRECISION:
            free = Token.objects.filter(pk=self.pk).select_for_update(no_key=True, skip_locked=True)
            with transaction.atomic():
                Token.objects.filter(pk__in=free).update(last_used_at=Now())

    def new_secret(self) -> str:
        secret = f"cp_{secrets.token_urlsafe(32)}"
        self.digest = _digest(secret)
        return secret

    @classmethod
    def find(cls, secret: str) -> "Token | None":
        return cls.valid("digest = %(digest)s", {"digest": _digest(secret)})

    def as_it_is_now(self) -> "Token | None":
        return self.valid("id = %(id)s", {"id": self.pk})

    @classmethod
    def valid(cls, condition: str, parameters: Mapping[str, Any]) -> "Token | None":
        for token in db.fetch(cls, f"{condition} AND expires_at > now()", parameters):
            if users := db.fetch(User, "id = %(id)s AND is_active", {"id": token.user_id}):
                token.user = users[0]
                return token
        return None
