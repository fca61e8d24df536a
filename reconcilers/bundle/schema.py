"""The spec and status of Bundles and ClusterBundles."""

from typing import Any

from pydantic import Field

from reconcilers import (
    DnsLabel,
    DnsSubdomain,
    Duration,
    FieldPath,
    HealthChecks,
    Model,
    PruneLimit,
    Source,
    SourceStatus,
    Staged,
)

GROUP = "controlplane.internal"


class IgnoredFields(Model):
    kind: str | None = None
    """Only in objects of this kind."""
    name: str | None = None
    """Only in objects of this name."""
    paths: list[FieldPath] = Field(min_length=1)
    """Such as spec.replicas or webhooks[*].clientConfig.caBundle."""


class Dependency(Model):
    kind: str | None = None
    """One of our kinds; by default this resource's own."""
    namespace: DnsLabel | None = None
    """By default this resource's own."""
    name: DnsSubdomain


class BundleSpec(Model):
    objects: list[dict[str, Any]] = []
    """Kubernetes objects, in any order. The values of Secrets are sealed."""
    source: Source | None = None
    """In place of objects: a Git folder or a chart to take them from."""
    depends_on: list[Dependency] = Field([], max_length=100)
    """Resources of this cluster that must be Ready before anything is applied."""
    ignore_fields: list[IgnoredFields] = Field([], max_length=1000)
    """Fields that are set on creation and then left to others."""
    health_check_exprs: HealthChecks | None = None
    """Your own rules in CEL for when the objects of a kind are healthy."""
    allow_empty: bool = False
    """Whether a save may take every object away."""
    max_prune: PruneLimit | None = None
    """A number or a percentage, by default 50%. An edit that would delete more, and over ten, waits for confirm."""
    progress_deadline: Duration | None = None
    """How long it may make no progress before it is Stalled. By default 10m; 0s for no limit."""


class ClusterBundleSpec(BundleSpec):
    namespace: DnsLabel = "default"
    """For namespaced objects that name none."""


class BundleStatus(Staged):
    objects: int = 0
    source: SourceStatus | None = None
