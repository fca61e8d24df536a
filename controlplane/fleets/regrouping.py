"""What clusters bring along to another wave, as when waves are renamed, added or split."""

from collections.abc import Callable, Mapping

from controlplane.fleets.progress import Progress, WaveProgress
from controlplane.fleets.schema import Phase


def regroup(progress: Progress, waves: Mapping[str, list[str]], would_change: Callable[[str, int], bool]) -> None:
    """Leaves the progress with just these waves, which are given with their clusters."""
    former, progress.waves = progress.waves, {}
    owes_soak = {name for name, wave in former.items() if wave.needs_soak}
    for name, clusters in waves.items():
        origins = {progress.placed.get(one, "") if one in progress.assigned else "" for one in clusters}
        wave = progress.waves[name] = former.get(name) or WaveProgress()
        wave.needs_soak |= not owes_soak.isdisjoint(origins)
        if name in former or not origins or not origins <= former.keys():
            continue
        # What all of its clusters have passed elsewhere is what an undo goes back to.
        wave.target = wave.passed = min(former[origin].passed for origin in origins)
        wave.phase = Phase.PASSED if wave.passed else Phase.PENDING
        # A new name is no reason to take back what a cluster already holds.
        progress.placed |= {one: name for one in clusters if not would_change(one, progress.assigned[one])}
