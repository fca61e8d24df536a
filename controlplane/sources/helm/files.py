"""Reads the YAML and JSON of one render as Helm reads it. A message names places, and never a value."""

import json
from typing import Any

from controlplane.documents.errors import UnreadableError
from controlplane.documents.json_reader import JsonReader
from controlplane.documents.reading import text_of
from controlplane.documents.values import Object
from controlplane.documents.yaml_reader import YamlReader
from controlplane.sources.errors import Reason, SourceError
from controlplane.sources.rendering.growth import Growth


def as_text(name: str, content: bytes) -> str:
    """With a last line break, without which helm loses a last line of 4096 bytes."""
    try:
        return text_of(content)
    except UnreadableError as error:
        raise SourceError(Reason.RENDER_FAILED, f"{name}: {error}") from None


class Reader:
    def __init__(self) -> None:
        self._growth = Growth("the chart's values and output")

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
        try:
            documents = list(syntax(as_text(name, content), last_key_wins=True).documents())
        except json.JSONDecodeError as error:
            raise SourceError(Reason.RENDER_FAILED, f"{name}: line {error.lineno}: {error.msg}") from None
        except UnreadableError as error:
            raise SourceError(Reason.RENDER_FAILED, f"{name}: {error}") from None
        self._growth.add([value for _, value in documents], len(content))
        return documents
