"""`.helmignore`. Helm would apply the top chart's to its dependencies too, and a dependency's own to nothing."""

import posixpath
import shutil
from fnmatch import fnmatchcase
from pathlib import Path

from controlplane.sources.errors import Reason, SourceError
from controlplane.sources.fetching.snapshots import IsLeftOut, Snapshot

FILE = ".helmignore"
MAX_RULES = 500


class _Rule:
    def __init__(self, text: str) -> None:
        pattern = text.removeprefix("!").removesuffix("/").replace("[^", "[!")
        self._names = pattern.removeprefix("/").split("/")
        self._is_whole_path = "/" in pattern
        self._needs_folder = text.endswith("/")
        # In Helm, `!` does not bring a file back: it ignores all others.
        self._is_negated = text.startswith("!")

    def ignores(self, parts: tuple[str, ...], is_folder: bool) -> bool:
        names = parts if self._is_whole_path else parts[-1:]
        matches = len(names) == len(self._names) and all(map(fnmatchcase, names, self._names))
        return (matches and (is_folder or not self._needs_folder)) != self._is_negated


def rules_of(snapshot: Snapshot, chart: str) -> IsLeftOut:
    """They leave what `helm package` would pack. The rest may be large, or such as cannot be read."""
    name = posixpath.join(chart, FILE)
    text = snapshot.read(name).decode("utf-8-sig", errors="replace") if snapshot.is_file(name) else ""
    lines = [line for line in map(str.strip, text.splitlines()) if line and not line.startswith("#")]
    if len(lines) > MAX_RULES:
        raise SourceError(Reason.LIMIT_EXCEEDED, f"{name} holds more than the limit of {MAX_RULES:,} rules.")
    if any("**" in line for line in lines):
        raise SourceError(Reason.RENDER_FAILED, f"{name}: Helm does not support ** in a rule.")
    rules = [_Rule(line) for line in [*lines, "templates/.?*"]]

    def is_ignored(path: str, is_folder: bool) -> bool:
        parts = tuple(path.removeprefix(chart).lstrip("/").split("/"))
        return any(rule.ignores(parts, is_folder) for rule in rules)

    return is_ignored


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
