"""The spec and status of a GitSync."""

from typing import Any, Literal

from controlplane.kinds.schema import Counted, DnsLabel, Model, PruneLimit
from controlplane.kinds.source import Source, SourceStatus

GROUP, KIND = "controlplane.internal", "GitSync"


class GitSyncSpec(Model):
    source: Source | None
    """The Git folder that holds the documents, as plain files or a kustomization."""
    cluster: DnsLabel | None = None
    """For the documents that belong to a cluster. Without it, the folder may hold only Fleets and GitSyncs."""
    objects: list[dict[str, Any]] = []
    """The documents that the source gave."""
    allow_empty: bool = False
    """Whether a commit may take every document away."""
    max_prune: PruneLimit | None = None
    """A number or a percentage, by default 50%. A commit that would delete more waits for confirm."""
    on_delete: Literal["Keep", "Delete"] = "Keep"
    """What becomes of its resources when the GitSync is deleted."""


class GitSyncStatus(Counted):
    resources: int = 0
    left_out: str | None = None
    """Why one of the folder's documents is not applied."""
    source: SourceStatus | None = None
