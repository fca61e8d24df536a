"""Which members to delete now. They go wave by wave too, and many at once only after a confirmation."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from controlplane.fleets.progress import Retirement
from controlplane.fleets.schema import Wave


@dataclass(frozen=True)
class Leaver:
    uid: str
    cluster: str
    wave: str
    is_going: bool
    # Its cluster stays, with a member of another name. Those come a wave at a time, and so would never be many.
    is_replaced: bool = False
    is_skipped: bool = False


@dataclass(frozen=True)
class Removal:
    now: list[Leaver] = field(default_factory=list)
    unconfirmed: list[Leaver] = field(default_factory=list)
    not_before: float | None = None


def confirm(state: Retirement, leavers: Sequence[Leaver]) -> None:
    state.confirmed = [leaver.uid for leaver in leavers]


def next_removal(
    state: Retirement, leavers: Sequence[Leaver], members: int, waves: Sequence[Wave], now: float
) -> Removal:
    """`members` counts the leavers too."""
    present = {leaver.uid for leaver in leavers}
    state.confirmed = [uid for uid in state.confirmed if uid in present]
    fresh = [leaver for leaver in leavers if not leaver.is_going and leaver.uid not in state.confirmed]
    if fresh and (2 * len(leavers) > members or any(leaver.is_replaced for leaver in fresh)):
        return Removal([leaver for leaver in leavers if leaver.is_going], unconfirmed=fresh)
    order = {wave.name: index for index, wave in enumerate(waves)}
    skipped, awaited = [one for one in leavers if one.is_skipped], [one for one in leavers if not one.is_skipped]
    if not awaited:
        state.wave, state.emptied_at = "", 0
        return Removal(skipped)
    first = min(order.get(leaver.wave, len(waves) - 1) for leaver in awaited)
    if order.get(state.wave, first) < first:
        state.emptied_at = state.emptied_at or now
        if now < (end := state.emptied_at + waves[order[state.wave]].soak_seconds):
            return Removal(skipped, not_before=end)
    state.wave, state.emptied_at = waves[first].name, 0
    turn = [leaver for leaver in awaited if order.get(leaver.wave, len(waves) - 1) == first]
    turn.sort(key=lambda leaver: (not leaver.is_going, leaver.cluster))
    return Removal(skipped + turn[: max(waves[first].at_once(len(turn)), sum(one.is_going for one in turn))])
