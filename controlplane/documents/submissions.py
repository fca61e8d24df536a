"""What the client sends: documents from many files, each with the place that a refusal is to name."""

from collections.abc import Sequence

from controlplane.documents import limits
from controlplane.documents.errors import UnreadableError
from controlplane.documents.reading import Document
from controlplane.documents.values import Object, dig, storable

_TYPE = {"apiVersion": "controlplane.internal/v1", "kind": "Submission"}
LONGEST_PLACE = 500


def wrapped(documents: Sequence[Document]) -> Object:
    return _TYPE | {"documents": [{"place": storable(one.place), "content": one.content} for one in documents]}


def unwrapped(body: Sequence[Document]) -> list[Document] | None:
    """None for any other body."""
    if len(body) != 1 or any(body[0].content.get(key) != value for key, value in _TYPE.items()):
        return None
    sent = body[0].content.get("documents")
    if not isinstance(sent, list) or not all(isinstance(dig(one, "content"), dict) for one in sent):
        raise UnreadableError("a Submission's documents must be a list, each with its content")
    if len(sent) > limits.MAX_DOCUMENTS:
        raise UnreadableError(limits.TOO_MANY_DOCUMENTS)
    return [Document(one["content"], str(one.get("place"))[-LONGEST_PLACE:]) for one in sent]
