"""The part of a source that says where to look. A kind that pins its children's sources follows these."""

import posixpath
from typing import Self

from pydantic import ValidationError

from controlplane.documents.values import Object, dig
from controlplane.kinds.schema import Model
from controlplane.kinds.source import ChartSource, Directory, GitSource, Source


def addresses_in(source: Object) -> dict[tuple[str, str], str]:
    """For each field that can move, the key of its pin."""
    git, chart, found = source.get("git"), source.get("chart"), {}
    if git:
        found["git", "ref"] = f"{dig(git, 'url')} {dig(git, 'ref') or 'HEAD'}"
    if chart:
        found["chart", "version"] = f"{dig(chart, 'repository')} {dig(chart, 'name')} {dig(chart, 'version') or '*'}"
    return found


class Followed(Model):
    git: GitSource | None = None
    chart: ChartSource | None = None
    directory: Directory | None = None
    # Those of the Git repository that it names, from the top. A render may lead from them to others.
    paths: list[str] = []
    interval: str

    @classmethod
    def of(cls, written: Object) -> Self | None:
        """None if it is no valid source."""
        try:
            source = Source.from_document(written)
        except ValidationError:
            return None
        git, helm, kustomize = source.git, source.helm, source.kustomize
        named = [*((helm and helm.values_files) or []), *((kustomize and kustomize.components) or [])]
        named += [] if source.chart else ["."]
        paths = [posixpath.normpath(posixpath.join("/", git.folder, path)).lstrip("/") for path in named] if git else []
        return cls(git=git, chart=source.chart, directory=source.directory, paths=paths, interval=source.interval)

    @property
    def addresses(self) -> dict[str, str]:
        """By `git` and `chart`."""
        return {section: address for (section, _), address in addresses_in(self.to_document()).items()}
