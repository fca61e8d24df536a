from dataclasses import dataclass
from functools import cached_property

from django.db import models

from controlplane import crypto
from controlplane.db import JsonField
from controlplane.sources.urls import Location, locate


@dataclass(frozen=True, repr=False)
class Secrets:
    password: str = ""
    ssh_key: str = ""
    age_key: str = ""
    webhook_secret: str = ""


class Repository(models.Model):
    name = models.CharField(max_length=63, unique=True)
    url = models.TextField(help_text="A prefix of the URLs that it covers.")
    username = models.TextField(blank=True)
    known_hosts = models.TextField(blank=True)
    certificate_authority = models.TextField(blank=True)
    encrypted_secrets = models.TextField()
    # Names, not keys: a list that lost its last cluster would admit them all.
    clusters = JsonField(default=list, blank=True)
    namespaces = JsonField(default=list, blank=True)

    class Meta:
        ordering = ["name"]
        verbose_name_plural = "repositories"

    def __str__(self) -> str:
        return self.name

    @cached_property
    def prefix(self) -> Location:
        return locate(self.url)

    @property
    def secrets(self) -> Secrets:
        return crypto.decrypt_fields(Secrets, self.encrypted_secrets)

    def set_secrets(self, secrets: Secrets) -> None:
        self.encrypted_secrets = crypto.encrypt_fields(secrets)

    def covers(self, url: str) -> bool:
        try:
            return self.prefix.covers(locate(url))
        except ValueError:
            return False

    def admits(self, cluster: str, namespace: str) -> bool:
        """A ClusterBundle has no namespace, so a list of namespaces shuts it out."""
        return (not self.clusters or cluster in self.clusters) and (not self.namespaces or namespace in self.namespaces)
