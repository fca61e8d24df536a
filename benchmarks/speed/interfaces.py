"""Each thing that people do to a bundle or a Fleet, timed once through each way in, for each file of manifests."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from benchmarks.git_server import GitServer
from benchmarks.lab import Lab
from benchmarks.speed import ways_in
from benchmarks.speed.gitops import FromGit
from benchmarks.speed.growth import config_map, noise
from benchmarks.speed.measures import Figures, timed
from benchmarks.speed.subjects import Fleet, Pushed, Sourced
from controlplane.documents.reading import read_documents

FEATURES = ("create", "plan", "edit", "no change", "read", "list", "history", "rollback", "approve", "delete")
_WAYS = (ways_in.rest, ways_in.kubectl, ways_in.client, ways_in.dashboard)
_WEB = ("web", "web-https")


class _Table:
    """A row for each subject and way in, a column for each feature, and in each cell the seconds of every input."""

    def __init__(self) -> None:
        self._rows = defaultdict[str, dict[str, list[float]]](lambda: defaultdict(list))

    def add(self, row: str, feature: str, seconds: float) -> None:
        self._rows[row][feature].append(seconds)

    def show(self, title: str) -> None:
        print(f"\n| {title} | {' | '.join(FEATURES)} |\n|{'---|' * (1 + len(FEATURES))}")
        for row, found in self._rows.items():
            cells = (" / ".join(f"{1000 * seconds:,.0f}" for seconds in found[feature]) for feature in FEATURES)
            print(f"| {row} | {' | '.join(cells)} |", flush=True)


def interfaces(files: Sequence[Path]) -> Figures:
    """It prints two tables, and yields the slowest of each life. Without files, it takes ConfigMaps of 25 kB.

    The namespace for the first input is `input-0`, and so on.
    """
    inputs = {file.name: [one.content for one in read_documents(file.read_bytes())] for file in files}
    inputs = inputs or {
        f"{count} ConfigMaps": [config_map(f"bulk-{n}", noise(n, 25_000)) for n in range(count)] for count in (3, 200)
    }
    elapsed, cpu = _Table(), _Table()
    with Lab(clusters=2) as lab, GitServer() as server:
        product = FromGit(lab, server)
        lab.sign_in()
        for number, (label, objects) in enumerate(inputs.items()):
            given = lab, f"input-{number}", objects
            for sandbox in lab.stack.sandboxes:
                lab.create_namespace(given[1], sandbox=sandbox)
            for subject in (Pushed(*given), Sourced(*given, server.repository()), Fleet(*given)):
                slowest = 0.0
                for life in _WAYS:
                    for way, feature, work in life(subject):
                        product.until_quiet()
                        before, seconds, row = lab.cpu_seconds(*_WEB), timed(work), f"{subject.label}: {way}"
                        cpu.add(row, feature, lab.cpu_seconds(*_WEB) - before)
                        elapsed.add(row, feature, seconds)
                        slowest = max(slowest, seconds)
                    subject.until_gone()
                yield f"interfaces: {label}, {subject.label}, the slowest, ms", 1000 * slowest
    elapsed.show(f"Elapsed ms, for {' / '.join(inputs)}")
    cpu.show("Of that, CPU ms of the web processes")
