"""Reads the few texts of a review from protobuf, in which client-go sends Kubernetes' own kinds whatever we serve."""

from collections.abc import Iterator, Mapping

from controlplane.documents.errors import UnreadableError
from controlplane.documents.values import Object

MAGIC = b"k8s\0"
_VARINT, _DELIMITED = 0, 2
_ENVELOPE_CONTENT = 2

# By field number: the name of a text, or that of a message with its own layout.
Layout = Mapping[int, "str | tuple[str, Layout]"]


def read(body: bytes, layout: Layout) -> Object:
    """What the layout names, as it would be in JSON."""
    try:
        return _message(dict(_fields(body.removeprefix(MAGIC))).get(_ENVELOPE_CONTENT, b""), layout)
    except (ValueError, IndexError):
        raise UnreadableError("it is not valid protobuf") from None


def _message(data: bytes, layout: Layout) -> Object:
    found: Object = {}
    for number, value in _fields(data):
        match layout.get(number):
            case str(name):
                found[name] = value.decode()
            case (str(name), inner):
                found[name] = _message(value, inner)
    return found


def _fields(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Numbers and flags are passed over."""
    position = 0
    while position < len(data):
        tag, position = _varint(data, position)
        size, position = _varint(data, position)
        if tag & 7 == _DELIMITED and position + size <= len(data):
            yield tag >> 3, data[position : position + size]
            position += size
        elif tag & 7 != _VARINT:
            raise ValueError


def _varint(data: bytes, position: int) -> tuple[int, int]:
    value = 0
    for index in range(10):
        value |= (data[position + index] & 0x7F) << 7 * index
        if data[position + index] < 0x80:
            return value, position + index + 1
    raise ValueError
