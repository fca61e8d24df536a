"""How far a Fleet has come. It is stored before any member is written, so a crash repeats and skips nothing."""

from dataclasses import dataclass, field
from enum import StrEnum

from pydantic import TypeAdapter

from controlplane.documents.values import Object
from controlplane.fleets.schema import Phase


class Health(StrEnum):
    """Of a cluster, for the content of one generation."""

    # It does not hold that content.
    PENDING = "Pending"
    PROGRESSING = "Progressing"
    # Not Ready only because an autoscaler has added pods.
    SCALING = "Scaling"
    READY = "Ready"
    FAILED = "Failed"
    # Unreachable or paused, so its health says nothing of the content.
    UNAVAILABLE = "Unavailable"
    # The content cannot be written there: a label, a right or the name is lacking.
    REFUSED = "Refused"


@dataclass
class WaveProgress:
    """Generations are the Fleet's, and 0 is none."""

    phase: Phase = Phase.PENDING
    # The one that the phase is about, the last that passed, and the one that passed before that.
    target: int = 0
    passed: int = 0
    before: int = 0
    # The clusters that it had when the target reached it.
    cohort: list[str] = field(default_factory=list)
    # Whether the target displaced one that was under way. It is then not displaced in turn.
    has_overtaken: bool = False
    # Whether any of its clusters has changed since it last passed.
    needs_soak: bool = False
    soaking_since: float = 0
    lost_soaks: int = 0
    # Since when each cluster has been expected to become Ready.
    awaited: dict[str, float] = field(default_factory=dict)
    retried_at: float = 0
    approved: list[int] = field(default_factory=list)
    failure: str = ""

    @property
    def is_under_way(self) -> bool:
        return self.phase in (Phase.PROGRESSING, Phase.SOAKING)

    @property
    def is_stopped(self) -> bool:
        return self.phase in (Phase.HALTED, Phase.UNDONE)


@dataclass(frozen=True)
class Variant:
    """What a generation gives a cluster: digests of its labels and of the manifest, or why there is none."""

    labels: str
    manifest: str = ""
    problem: str = ""


@dataclass
class Written:
    """What a cluster's member was last given."""

    generation: int
    # Its kind, namespace and name.
    member: tuple[str, str, str]
    # A digest. It is empty from before a write until after it.
    manifest: str = ""
    # For the last few manifests before it, the member's revision that held each.
    earlier: dict[str, int] = field(default_factory=dict)
    # When it last became Ready, since when it has been so but for scaling, and its workloads' sizes then.
    last_ready: float = 0
    steady_since: float = 0
    scaling_mark: int | None = None


@dataclass
class Retirement:
    confirmed: list[str] = field(default_factory=list)
    # The wave whose members are being deleted, and when the last of them went.
    wave: str = ""
    emptied_at: float = 0


@dataclass
class Progress:
    waves: dict[str, WaveProgress] = field(default_factory=dict)
    # By cluster: its wave, the generation that it is to hold, and the last one for which it is not waited for.
    placed: dict[str, str] = field(default_factory=dict)
    assigned: dict[str, int] = field(default_factory=dict)
    skipped: dict[str, int] = field(default_factory=dict)
    written: dict[str, Written] = field(default_factory=dict)
    variants: dict[str, dict[int, Variant]] = field(default_factory=dict)
    # Why the last try to write a cluster's member failed, with the generation that it was for.
    refused: dict[str, tuple[int, str]] = field(default_factory=dict)
    # The generations on which each cluster has failed and not recovered. They hold later waves.
    fallen: dict[str, list[int]] = field(default_factory=dict)
    # The last rollback's generation. It overtakes whatever is under way.
    rolled_back_at: int = 0
    # The last revision whose decision, if any, has been taken into account.
    revision: int = 0
    retirement: Retirement = field(default_factory=Retirement)

    @staticmethod
    def of(memory: Object) -> "Progress":
        return _ADAPTER.validate_python(memory)

    def to_memory(self) -> Object:
        memory: Object = _ADAPTER.dump_python(self, mode="json")
        return memory


_ADAPTER = TypeAdapter(Progress)
