"""The spec and status of a Fleet."""

import re
from collections.abc import Mapping
from enum import StrEnum
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from controlplane.documents.durations import seconds_in
from controlplane.kinds.schema import DnsLabel, Duration, LabelSelector, Model
from controlplane.kinds.source import SourceStatus

GROUP, KIND = "controlplane.internal", "Fleet"
# Of the wave of the clusters that no other selects. No wave of the spec can have such a name.
REST = "(rest)"


def _share(limit: Any) -> Any:
    if (type(limit) is int and limit > 0) or (isinstance(limit, str) and re.fullmatch("(100|[1-9][0-9]?)%", limit)):
        return limit
    raise ValueError("must be a number of clusters, or a percentage such as 25%")


class Override(Model):
    cluster_selector: LabelSelector
    patch: dict[str, Any]
    """A JSON merge patch of the template. A list replaces the template's, and null removes a field."""


class Wave(Model):
    name: DnsLabel
    cluster_selector: LabelSelector | None = None
    """Among the clusters that no earlier wave has. By default, all of those."""
    soak: Duration | None = None
    """How long its members must stay Ready before the next wave starts."""
    max_concurrent: Annotated[int | str, BeforeValidator(_share)] | None = None
    """How many of its clusters may be changing at once: a number or a percentage. By default, all."""
    approval: Literal["None", "Required", "ByAnother"] | None = None
    """ByAnother: by someone who is no author of the change."""

    @property
    def soak_seconds(self) -> float:
        return seconds_in(self.soak or "0")

    @property
    def needs_approval(self) -> bool:
        return self.approval in ("Required", "ByAnother")

    def at_once(self, size: int) -> int:
        limit = self.max_concurrent or size
        return max(1, size * int(limit[:-1]) // 100) if isinstance(limit, str) else limit


class FleetSpec(Model):
    cluster_selector: LabelSelector
    """The clusters that get a member. An empty selector means all."""
    template: dict[str, Any]
    """A resource of any kind. Its text may hold ${cluster.name} and ${cluster.labels.KEY}."""
    overrides: list[Override] = Field([], max_length=1000)
    """Applied in order, to the clusters that each selects."""
    waves: list[Wave] = Field([], max_length=100)
    """A cluster is in the first that selects it. The rest form a last wave."""
    progress_deadline: Duration = "10m"
    """How long a member may take to become Ready."""
    on_failure: Literal["Halt", "Undo"] = "Halt"
    """Undo takes every cluster that the rollout changed back."""
    on_deselect: Literal["Keep", "Delete"] = "Keep"
    """What becomes of a member whose cluster is no longer selected, or whose Fleet is deleted."""

    @property
    def all_waves(self) -> list[Wave]:
        is_complete = any(wave.cluster_selector is None for wave in self.waves)
        return self.waves if is_complete else [*self.waves, Wave.model_construct(name=REST)]

    def waves_of(self, clusters: Mapping[str, Mapping[str, str]]) -> dict[str, str]:
        """From clusters' labels, the wave of each that is selected."""
        selects = self.cluster_selector.matcher()
        waves = [(wave.name, (wave.cluster_selector or LabelSelector()).matcher()) for wave in self.all_waves]
        return {
            cluster: next(name for name, holds in waves if holds(labels))
            for cluster, labels in sorted(clusters.items())
            if selects(labels)
        }


class Phase(StrEnum):
    """Of a wave."""

    PENDING = "Pending"
    AWAITING_APPROVAL = "AwaitingApproval"
    PROGRESSING = "Progressing"
    SOAKING = "Soaking"
    PASSED = "Passed"
    HALTED = "Halted"
    UNDONE = "Undone"


class MemberStatus(Model):
    name: str
    """The cluster's."""
    state: str
    """Pending, Progressing, Ready, Failed, Unavailable, Refused or Leaving."""
    generation: int | None = None
    """The Fleet's generation whose content it holds."""
    message: str | None = None
    skipped: bool | None = None


class WaveStatus(Model):
    name: str
    phase: str
    """Pending, AwaitingApproval, Progressing, Soaking, Passed, Halted or Undone."""
    generation: int | None = None
    """The one that the phase is about, and that an approval names."""
    passed_generation: int | None = None
    message: str | None = None
    soak_ends: str | None = None
    held_by: list[str] | None = None
    """Clusters of earlier waves in which its generation has failed since it passed them."""
    clusters: list[MemberStatus] = []


class FleetStatus(Model):
    clusters: int = 0
    updated: int = 0
    """Of those, how many hold the newest content."""
    ready: int = 0
    waves: list[WaveStatus] = []
    source: SourceStatus | None = None
