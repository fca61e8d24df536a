"""Reads the YAML and JSON of one render as Helm reads it. A message names places, and never a value."""

import json
from typing import Any

import orjson

from controlplane.documents.errors import UnreadableError
from controlplane.documents.json_reader import JsonReader
from controlplane.documents.reading import text_of
from controlplane.documents.values import Object
from controlplane.documents.yaml_reader import YamlReader
from controlplane.sources.errors import Reason, SourceError

# Of all files together, since a chart may have thousands that are each within the limits of a document.
MAX_BYTES = 64 * 1024 * 1024
MAX_VALUES = 3_000_000


def as_text(name: str, content: bytes) -> str:
    """With a last line break, without which helm loses a last line of 4096 bytes."""
    try:
        return text_of(content)
    except UnreadableError as error:
        raise SourceError(Reason.RENDER_FAILED, f"{name}: {error}") from None


class Reader:
    def __init__(self) -> None:
        self._bytes = 0
        self._values = 0

    def mappings(self, name: str, content: bytes) -> list[Object]:
        """Each YAML document that is not empty."""
        documents = self._documents(YamlReader, name, content)
        for line, value in documents:
            if not isinstance(value, dict | None):
                raise SourceError(Reason.RENDER_FAILED, f"{name}: line {line}: expected an object with keys")
        return [value for _, value in documents if value is not None]

    def json_values(self, name: str, content: bytes) -> list[Any]:
        return [value for _, value in self._documents(JsonReader, name, content)]

    def _documents(self, syntax: type[YamlReader | JsonReader], name: str, content: bytes) -> list[tuple[int, Any]]:
        self._charge(len(content), 0)
        try:
            documents = list(syntax(as_text(name, content), last_key_wins=True).documents())
        except json.JSONDecodeError as error:
            raise SourceError(Reason.RENDER_FAILED, f"{name}: line {error.lineno}: {error.msg}") from None
        except UnreadableError as error:
            raise SourceError(Reason.RENDER_FAILED, f"{name}: {error}") from None
        values = [value for _, value in documents]
        # Aliases can make it larger than its text.
        self._charge(max(0, len(orjson.dumps(values)) - len(content)), _count(values))
        return documents

    def _charge(self, size: int, values: int) -> None:
        self._bytes += size
        self._values += values
        if self._bytes > MAX_BYTES or self._values > MAX_VALUES:
            limit = f"{MAX_BYTES // 2**20} MiB or {MAX_VALUES:,} values"
            raise SourceError(Reason.LIMIT_EXCEEDED, f"the chart's values and output are past the limit of {limit}.")


def _count(value: Any) -> int:
    if isinstance(value, dict):
        return 1 + sum(map(_count, value.values()))
    return 1 + sum(map(_count, value)) if isinstance(value, list) else 1
