"""A chart's YAML and JSON files, read as Helm reads them."""

from typing import Any

from controlplane.documents.errors import UnreadableError
from controlplane.documents.reading import text_of
from controlplane.documents.values import Object
from controlplane.documents.yaml_reader import YamlReader
from controlplane.sources.errors import Reason, SourceError


def mappings_in(name: str, content: bytes) -> list[Object]:
    """Each document that is not empty. A message names places, and never a value."""
    try:
        documents: list[tuple[int, Any]] = list(YamlReader(text_of(content), last_key_wins=True).documents())
    except UnreadableError as error:
        raise SourceError(Reason.RENDER_FAILED, f"{name}: {error}") from None
    for line, value in documents:
        if not isinstance(value, dict | None):
            raise SourceError(Reason.RENDER_FAILED, f"{name}: line {line}: expected an object with keys")
    return [value for _, value in documents if value is not None]
