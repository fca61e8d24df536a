"""What many files come to once they are read. Each may be within the limits of a document, aliases included."""

from typing import Any

import orjson

from controlplane.sources.errors import Reason, SourceError

MAX_BYTES = 64 * 2**20
MAX_VALUES = 3_000_000


class Growth:
    def __init__(self, subject: str) -> None:
        self._subject = subject
        self._bytes = 0
        self._values = 0

    def add(self, value: Any, text_bytes: int = 0) -> None:
        """It counts as no smaller than its text."""
        self._bytes += max(text_bytes, len(orjson.dumps(value)))
        self._values += _count(value)
        if self._bytes > MAX_BYTES or self._values > MAX_VALUES:
            limit = f"{MAX_BYTES // 2**20} MiB or {MAX_VALUES:,} values"
            raise SourceError(Reason.LIMIT_EXCEEDED, f"{self._subject} are past the limit of {limit}.")


def _count(value: Any) -> int:
    if isinstance(value, dict):
        return 1 + sum(map(_count, value.values()))
    return 1 + sum(map(_count, value)) if isinstance(value, list) else 1
