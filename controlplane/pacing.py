"""Bounds the cost of periodic searches that grow with the installation."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

LONGEST_PAUSE_SECONDS = 20


class Pace:
    """Keeps a search to a hundredth of the time, by skipping its turns. A quick one skips none."""

    def __init__(self) -> None:
        self._due_at = 0.0

    def run(self, search: Callable[..., T], *arguments: object) -> T | None:
        if (started := time.monotonic()) < self._due_at:
            return None
        result = search(*arguments)
        self._due_at = started + min(100 * (time.monotonic() - started), LONGEST_PAUSE_SECONDS)
        return result
