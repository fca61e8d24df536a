"""The one way in for YAML and JSON, from REST bodies, admin forms and files."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from controlplane.documents import limits, slips
from controlplane.documents.errors import UnreadableError
from controlplane.documents.json_reader import JsonReader
from controlplane.documents.objects import is_list
from controlplane.documents.values import Object
from controlplane.documents.yaml_reader import YamlReader


@dataclass(frozen=True)
class Document:
    content: Object
    place: str


def read_documents(source: bytes | str) -> list[Document]:
    """Every object in the source. Empty documents are skipped and a `List` gives its items."""
    documents = [document for whole in _parse(text_of(source)) for document in unlisted(whole)]
    if len(documents) > limits.MAX_DOCUMENTS:
        raise UnreadableError(limits.TOO_MANY_DOCUMENTS)
    return documents


def unlisted(whole: Document) -> Iterator[Document]:
    if not is_list(whole.content):
        yield whole
        return
    # The API server leaves the type out of the items of a SecretList and its like.
    kind = whole.content["kind"].removesuffix("List")
    implied = {"apiVersion": whole.content.get("apiVersion"), "kind": kind} if kind else {}
    for number, item in enumerate(whole.content["items"] or [], 1):
        if not isinstance(item, dict):
            raise UnreadableError(f"{whole.place}: every item of a List must be an object")
        yield from unlisted(Document(implied | item, f"{whole.place}, item {number}"))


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
    text = source.removeprefix("\ufeff").replace("\n\ufeff", "\n")
    return text if text.endswith("\n") else f"{text}\n"


def _parse(text: str) -> list[Document]:
    if re.match(r"\s*\{", text):
        try:
            return _objects(text, JsonReader(text).documents())
        except json.JSONDecodeError as error:
            if slip := slips.in_json(text, error.pos):
                raise UnreadableError(slip, line=error.lineno) from None
    # A brace also opens YAML's flow style.
    return _objects(text, YamlReader(text).documents())


def _objects(text: str, values: Iterable[tuple[int, Any]]) -> list[Document]:
    documents = []
    for number, (line, value) in enumerate(values, 1):
        if number > limits.MAX_DOCUMENTS:
            raise UnreadableError(limits.TOO_MANY_DOCUMENTS)
        if isinstance(value, dict):
            documents.append(Document(value, f"document {number}, line {line}"))
        elif value is not None:
            _, slip = slips.in_broken_lines(text, [line]) or (line, "expected an object with keys")
            raise UnreadableError(slip, document=number, line=line)
    return documents
