"""The one way in for YAML and JSON, from REST bodies, admin forms and files."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from controlplane.documents import limits
from controlplane.documents.errors import UnreadableError
from controlplane.documents.json_reader import JsonReader
from controlplane.documents.values import Object
from controlplane.documents.yaml_reader import YamlReader


@dataclass(frozen=True)
class Document:
    content: Object
    place: str


def read_documents(source: bytes | str) -> list[Document]:
    """Every object in the source. Empty documents are skipped and a `List` gives its items."""
    documents: list[Document] = []
    for whole in _parse(text_of(source)):
        items = whole.content.get("items")
        if not (str(whole.content.get("kind")).endswith("List") and isinstance(items, list)):
            documents.append(whole)
        elif all(isinstance(item, dict) for item in items):
            documents += (Document(item, f"{whole.place}, item {n}") for n, item in enumerate(items, 1))
        else:
            raise UnreadableError(f"{whole.place}: every item of a List must be an object")
    if len(documents) > limits.MAX_DOCUMENTS:
        raise UnreadableError(limits.TOO_MANY_DOCUMENTS)
    return documents


def read_object(source: bytes | str) -> Object:
    """The source's only object; an empty source gives an empty one."""
    documents = _parse(text_of(source))
    if len(documents) > 1:
        raise UnreadableError(f"expected one document and found {len(documents)}; `apply` takes many")
    return documents[0].content if documents else {}


def read_value(source: str) -> Any:
    """One YAML value of any type."""
    values = [value for _, value in YamlReader(text_of(source)).documents()]
    if len(values) > 1:
        raise UnreadableError(f"expected one document and found {len(values)}")
    return values[0] if values else None


def read_list(source: bytes) -> list[Any]:
    """The source's only value, which is a JSON array."""
    try:
        values = [value for _, value in JsonReader(text_of(source)).documents()]
    except json.JSONDecodeError as error:
        raise UnreadableError(error.msg, line=error.lineno) from None
    if len(values) != 1 or not isinstance(values[0], list):
        raise UnreadableError("expected one JSON array")
    return values[0]


def text_of(source: bytes | str) -> str:
    if isinstance(source, bytes):
        try:
            source = source.decode(json.detect_encoding(source))
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise UnreadableError("the text is neither UTF-8 nor UTF-16; save it as UTF-8", line=line) from None
    # Files joined with `cat` keep their byte order marks, and kubectl ends every last line.
    return source.removeprefix("\ufeff").replace("\n\ufeff", "\n").removesuffix("\n") + "\n"


def _parse(text: str) -> list[Document]:
    if not re.match(r"\s*\{", text):
        return _objects(YamlReader(text).documents())
    try:
        return _objects(JsonReader(text).documents())
    except json.JSONDecodeError:
        # A brace also opens YAML's flow style.
        return _objects(YamlReader(text).documents())


def _objects(values: Iterable[tuple[int, Any]]) -> list[Document]:
    documents = []
    for number, (line, value) in enumerate(values, 1):
        if number > limits.MAX_DOCUMENTS:
            raise UnreadableError(limits.TOO_MANY_DOCUMENTS)
        if isinstance(value, dict):
            documents.append(Document(value, f"document {number}, line {line}"))
        elif value is not None:
            raise UnreadableError("expected an object with keys", document=number, line=line)
    return documents
