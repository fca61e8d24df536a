"""What a chart says of itself and its dependencies: Chart.yaml and Chart.lock, or the requirements files of v1."""

import posixpath
from dataclasses import dataclass
from pathlib import Path

from controlplane.documents.values import Object
from controlplane.sources.errors import Reason, SourceError
from controlplane.sources.fetching import versions
from controlplane.sources.fetching.wording import shown_url
from controlplane.sources.helm.files import Reader

MAX_DEPENDENCIES = 500


@dataclass(frozen=True)
class Dependency:
    name: str
    version: str
    repository: str

    def allows(self, version: str) -> bool:
        return self.version in ("", version) or versions.satisfies(version, self.version)

    def is_locked_by(self, entry: "Dependency") -> bool:
        same_repository = entry.repository.rstrip("/") == self.repository.rstrip("/")
        return entry.name == self.name and (same_repository or self.names_an_alias) and self.allows(entry.version)

    @property
    def names_an_alias(self) -> bool:
        """Of a repository that someone gave to `helm repo add`."""
        return self.repository.startswith(("@", "alias:"))


class Metadata:
    def __init__(self, folder: Path, place: str, reader: Reader) -> None:
        """`place` is what messages call the folder."""
        self._folder, self._place, self._reader = folder, place, reader
        chart, requirements = self._read("Chart.yaml"), self._read("requirements.yaml")
        self.name, self.version = _text(chart, "name"), _text(chart, "version")
        file = "requirements.yaml" if "dependencies" in requirements else "Chart.yaml"
        self.file = posixpath.join(place, file)
        self.dependencies = self._dependencies_in(file, chart | requirements)

    def locked_versions(self) -> dict[Dependency, str]:
        """Empty without a lock file."""
        file = next((name for name in ("requirements.lock", "Chart.lock") if (self._folder / name).is_file()), None)
        if file is None:
            return {}
        entries, locked = self._dependencies_in(file, self._read(file)), {}
        for dependency in self.dependencies:
            entry = next(filter(dependency.is_locked_by, entries), None)
            if entry is None:
                wanted = f"{dependency.name} {dependency.version}".strip()
                raise self._stale(
                    file, f"it does not hold {wanted} from {shown_url(dependency.repository) or 'charts/'}"
                )
            entries.remove(entry)
            locked[dependency] = entry.version
        if entries:
            raise self._stale(file, f"it still holds {entries[0].name} {entries[0].version}")
        return locked

    def _stale(self, file: str, why: str) -> SourceError:
        return SourceError(
            Reason.RENDER_FAILED,
            f"{posixpath.join(self._place, file)} is out of sync with {posixpath.basename(self.file)}: {why}. "
            "Run `helm dependency update` and commit the result.",
        )

    def _read(self, file: str) -> Object:
        path = self._folder / file
        found = self._reader.mappings(posixpath.join(self._place, file), path.read_bytes()) if path.is_file() else []
        return found[0] if found else {}

    def _dependencies_in(self, file: str, content: Object) -> list[Dependency]:
        items, place = content.get("dependencies") or [], posixpath.join(self._place, file)
        if not isinstance(items, list) or not all(isinstance(item, dict) and item.get("name") for item in items):
            raise SourceError(Reason.RENDER_FAILED, f"{place}: dependencies must be a list of items with a name.")
        if len(items) > MAX_DEPENDENCIES:
            raise SourceError(
                Reason.LIMIT_EXCEEDED, f"{place}: more than the limit of {MAX_DEPENDENCIES} dependencies."
            )
        return [Dependency(_text(item, "name"), _text(item, "version"), _text(item, "repository")) for item in items]


def _text(mapping: Object, key: str) -> str:
    return "" if mapping.get(key) is None else str(mapping[key]).strip()
