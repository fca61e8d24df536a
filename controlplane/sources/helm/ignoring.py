"""`.helmignore`. Helm would apply the top chart's to its dependencies too, and a dependency's own to nothing."""

import shutil
from fnmatch import fnmatchcase
from pathlib import Path

from controlplane.sources.errors import Reason, SourceError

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


def remove_ignored(chart: Path, name: str) -> None:
    """Leaves what `helm package` would pack."""
    text = (chart / FILE).read_text("utf-8-sig", errors="replace") if (chart / FILE).is_file() else ""
    lines = [line for line in map(str.strip, text.splitlines()) if line and not line.startswith("#")]
    if len(lines) > MAX_RULES:
        raise SourceError(Reason.LIMIT_EXCEEDED, f"{name} holds more than the limit of {MAX_RULES:,} rules.")
    if any("**" in line for line in lines):
        raise SourceError(Reason.RENDER_FAILED, f"{name}: Helm does not support ** in a rule.")
    rules = [_Rule(line) for line in [*lines, "templates/.?*"]]
    folders = [chart]
    while folders:
        for path in list(folders.pop().iterdir()):
            parts, is_folder = path.relative_to(chart).parts, path.is_dir()
            if any(rule.ignores(parts, is_folder) for rule in rules):
                remove(path)
            elif is_folder:
                folders.append(path)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
