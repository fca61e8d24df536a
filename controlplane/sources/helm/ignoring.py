"""`.helmignore`. Helm would apply the top chart's to its dependencies too, and a dependency's own to nothing."""

import shutil
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from controlplane.sources.errors import Reason, SourceError

FILE = ".helmignore"
MAX_RULES = 1000


@dataclass(frozen=True)
class _Rule:
    text: str

    def ignores(self, parts: tuple[str, ...], is_folder: bool) -> bool:
        """In Helm, `!` does not bring a file back: it ignores all others."""
        pattern = self.text.removeprefix("!").removesuffix("/").replace("[^", "[!")
        wanted = pattern.removeprefix("/").split("/")
        names = parts if "/" in pattern else parts[-1:]
        matches = len(names) == len(wanted) and all(map(fnmatchcase, names, wanted))
        return (matches and (is_folder or not self.text.endswith("/"))) != self.text.startswith("!")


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
