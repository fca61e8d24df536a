"""Puts a chart together in one folder, with each dependency unpacked in `charts/`, so that helm fetches nothing."""

import posixpath
import time
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from pydantic import ValidationError

from controlplane.kinds.source import ChartSource
from controlplane.sources.errors import Reason, SourceError, first_problem
from controlplane.sources.fetching import archives, limits
from controlplane.sources.helm import ignoring
from controlplane.sources.helm.files import Reader
from controlplane.sources.helm.metadata import Dependency, Metadata
from controlplane.sources.rendering.request import Request

MAX_CHARTS = 500
MAX_DEPTH = 10
MAX_FILES = 50_000
MAX_SECONDS = 300
MAX_BYTES = 256 * 1024 * 1024


@dataclass(frozen=True)
class Part:
    """The chart, or one of its subcharts."""

    folder: Path
    # What messages call it. For a folder of the Git repository, its path there.
    place: str
    is_in_git: bool


def _path_of(dependency: Dependency, part: Part) -> str | None:
    if not dependency.repository.startswith("file://"):
        return None
    return posixpath.normpath(posixpath.join(part.place, dependency.repository.removeprefix("file://")))


class Assembly:
    def __init__(self, request: Request, scratch: Path, reader: Reader) -> None:
        self.parts: list[Part] = []
        self.reads: set[str] = set()
        self._request = request
        self._scratch = scratch
        self._reader = reader
        self._numbers = count()
        self._bytes = 0
        self._files = 0
        self._deadline = time.monotonic() + MAX_SECONDS

    def build(self, into: Path) -> Part:
        request = self._request
        if request.chart:
            top = self._unpacked(request.chart.archive(), into, request.chart.name)
        else:
            assert request.source.git
            top = self._exported(request.source.git.folder or ".", into)
        self._complete(top, 0)
        # What it names is gone already, or was packed on purpose.
        ignoring.remove(into / ignoring.FILE)
        return top

    def _complete(self, part: Part, depth: int) -> None:
        if depth > MAX_DEPTH:
            problem = f"dependencies nest deeper than the limit of {MAX_DEPTH} levels; does a chart depend on itself?"
            raise SourceError(Reason.LIMIT_EXCEEDED, f"{part.place}: {problem}")
        self.parts.append(part)
        metadata = Metadata(part.folder, part.place, self._reader)
        vendored = {one: Metadata(one.folder, one.place, self._reader) for one in self._vendored(part)}
        used, missing = set(), []
        for dependency in dict.fromkeys(metadata.dependencies):
            # Helm takes any version that it finds. In Git that may be a leftover, if there is another to be had.
            is_final = not (part.is_in_git and dependency.repository)
            namesakes = {one: found.version for one, found in vendored.items() if found.name == dependency.name}
            fitting = {
                one
                for one, version in namesakes.items()
                if is_final or one.place == _path_of(dependency, part) or dependency.allows(version)
            }
            used |= fitting
            missing += [] if fitting else [dependency]
        for one, found in list(vendored.items()):
            if one not in used and any(found.name == dependency.name for dependency in missing):
                ignoring.remove(one.folder)
                del vendored[one]
        for subchart in [*vendored, *self._added(part, metadata, missing)]:
            self._complete(subchart, depth + 1)

    def _vendored(self, part: Part) -> list[Part]:
        charts, found = part.folder / "charts", []
        for path in sorted(charts.iterdir()) if charts.is_dir() else []:
            place = posixpath.join(part.place, "charts", path.name)
            if path.name.startswith(("_", ".")):
                continue
            if path.is_dir():
                self._count_chart()
                found.append(Part(path, place, part.is_in_git))
            elif path.suffix == ".tgz":
                try:
                    found.append(self._unpacked(path.read_bytes(), self._room_in(part), place))
                except SourceError as error:
                    raise SourceError(error.reason, f"{place}: {error}") from None
                path.unlink()
        return found

    def _added(self, part: Part, metadata: Metadata, missing: list[Dependency]) -> list[Part]:
        locked = metadata.locked_versions() if missing else {}
        added: dict[tuple[str, str], Part] = {}
        for dependency in missing:
            try:
                subchart = self._fetched(part, dependency, locked.get(dependency) or dependency.version or "*")
            except SourceError as error:
                raise SourceError(error.reason, f"{metadata.file}: dependency {dependency.name}: {error}") from None
            found = Metadata(subchart.folder, subchart.place, self._reader)
            if found.name != dependency.name or not dependency.allows(found.version):
                raise SourceError(
                    Reason.RENDER_FAILED,
                    f"{metadata.file} asks for {dependency.name} {dependency.version}, "
                    f"but {dependency.repository} holds {found.name} {found.version}.",
                )
            # Two aliases with different ranges may come to the same chart.
            if added.setdefault((found.name, found.version), subchart) is not subchart:
                ignoring.remove(subchart.folder)
        return list(added.values())

    def _fetched(self, part: Part, dependency: Dependency, version: str) -> Part:
        if not dependency.repository:
            raise SourceError(Reason.RENDER_FAILED, "it names no repository, and is not in charts/.")
        if dependency.names_an_alias:
            problem = f"{dependency.repository} is a name from `helm repo add`; write the repository's URL instead."
            raise SourceError(Reason.RENDER_FAILED, problem)
        if path := _path_of(dependency, part):
            if not part.is_in_git or path.split("/")[0] in ("", ".."):
                problem = f"{dependency.repository} is outside the {'repository' if part.is_in_git else 'archive'}."
                raise SourceError(Reason.RENDER_FAILED, problem)
            return self._exported(path, self._room_in(part))
        try:
            source = ChartSource(repository=dependency.repository, name=dependency.name, version=version)
        except ValidationError as error:
            raise SourceError(Reason.RENDER_FAILED, f"{first_problem(error)}.") from None
        chart = self._request.fetcher.chart(source.repository, source.name, source.version)
        return self._unpacked(chart.archive(), self._room_in(part), f"{chart.name}-{chart.version}")

    def _exported(self, path: str, into: Path) -> Part:
        snapshot, place = self._request.snapshot, "" if path == "." else path
        assert snapshot
        if not snapshot.is_file(posixpath.join(place, "Chart.yaml")):
            raise SourceError(Reason.NOT_FOUND, f"the repository has no {posixpath.join(place, 'Chart.yaml')}.")
        self.reads.add(path)
        staging = self._staging()
        snapshot.export([path], staging, ignoring.rules_of(snapshot, place))
        self._move(staging / path, into)
        return Part(into, place, is_in_git=True)

    def _unpacked(self, archive: bytes, into: Path, place: str) -> Part:
        self._move(archives.unpack(archive, self._staging()), into)
        return Part(into, place, is_in_git=False)

    def _staging(self) -> Path:
        folder = self._scratch / f"staging-{self._count_chart()}"
        folder.mkdir()
        return folder

    def _room_in(self, part: Part) -> Path:
        """Helm knows a subchart by its Chart.yaml, whatever its folder is called."""
        charts = part.folder / "charts"
        if charts.is_file():
            raise SourceError(Reason.RENDER_FAILED, f"{posixpath.join(part.place, 'charts')} must be a folder.")
        charts.mkdir(exist_ok=True)
        return next(path for number in count(1) if not (path := charts / f"dependency-{number}").exists())

    def _count_chart(self) -> int:
        if time.monotonic() > self._deadline:
            raise limits.too_slow("Fetching the chart's dependencies", MAX_SECONDS)
        if (number := next(self._numbers)) >= MAX_CHARTS:
            raise SourceError(Reason.LIMIT_EXCEEDED, f"the chart has more than the limit of {MAX_CHARTS} subcharts.")
        return number

    def _move(self, folder: Path, into: Path) -> None:
        sizes = [path.stat().st_size for path in folder.rglob("*")]
        self._bytes += sum(sizes)
        self._files += len(sizes)
        if self._bytes > MAX_BYTES or self._files > MAX_FILES:
            limit = f"{MAX_FILES:,} files or {MAX_BYTES // 2**20} MiB"
            raise SourceError(Reason.LIMIT_EXCEEDED, f"the chart and its dependencies are past the limit of {limit}.")
        folder.rename(into)
