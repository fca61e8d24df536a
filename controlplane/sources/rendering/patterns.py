"""`directory.include` and `exclude`, as Argo CD reads them: * also crosses folders, and {a,b} is either."""

import fnmatch
import re
from collections.abc import Sequence

from controlplane.sources.rendering.checkouts import past_limit

MAX_ALTERNATIVES = 1000
_BRACES = re.compile(r"\{([^{}]*)\}")


class Patterns:
    def __init__(self, patterns: Sequence[str]) -> None:
        spellings = []
        for pattern in _without_braces(patterns):
            whole = pattern.strip().removeprefix("./").strip("/")
            # A folder stands for what it holds, and **/ also for no folder at all.
            spellings += [one + tail for one in {whole, whole.replace("**/", "")} for tail in ("", "/*")]
        self._expressions = [re.compile(fnmatch.translate(one)) for one in spellings]

    def match(self, path: str) -> bool:
        return any(expression.match(path) for expression in self._expressions)


def _without_braces(patterns: Sequence[str]) -> list[str]:
    done, left = [], list(patterns)
    while left:
        pattern = left.pop()
        if braces := _BRACES.search(pattern):
            left += [pattern[: braces.start()] + one + pattern[braces.end() :] for one in braces[1].split(",")]
        else:
            done.append(pattern)
        if len(done) + len(left) > MAX_ALTERNATIVES:
            raise past_limit(f"directory's patterns have more than the limit of {MAX_ALTERNATIVES:,} alternatives")
    return done
