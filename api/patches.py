"""The three kinds of PATCH body."""

from collections.abc import Callable
from typing import Any

import jsonpatch
from jsonpointer import JsonPointerException

from controlplane.documents import limits
from controlplane.documents.reading import read_list, read_object
from controlplane.documents.values import Object, canonical
from controlplane.kinds.signals import FieldError
from controlplane.store.errors import BadRequest, Invalid, TooLarge, UnsupportedMediaType
from controlplane.store.targets import Target
from controlplane.store.writes import Changes, Saved

MERGE, JSON, APPLY = "application/merge-patch+json", "application/json-patch+json", "application/apply-patch+yaml"
MOST_OPERATIONS = 1000
MOST_COPIES = 10


def read(content_type: str, body: bytes) -> Callable[[Changes, Target], Saved]:
    """Any other type counts as a merge patch, since curl labels a body as a form."""
    if "strategic-merge-patch" in content_type:
        raise UnsupportedMediaType(
            f"As for any custom resource, send one of {MERGE}, {JSON} or {APPLY} (kubectl: --type merge)."
        )
    if content_type.startswith(JSON):
        operations = read_list(body)
        copies = sum(isinstance(operation, dict) and operation.get("op") == "copy" for operation in operations)
        if len(operations) > MOST_OPERATIONS or copies > MOST_COPIES:
            raise TooLarge(f"A JSON patch holds at most {MOST_OPERATIONS} operations, {MOST_COPIES} of them copies.")
        return lambda batch, target: batch.transform(target, lambda stored: _patched(stored, operations))
    sent = read_object(body)
    if content_type.startswith(APPLY):
        return lambda batch, target: batch.apply(target, sent)
    return lambda batch, target: batch.patch(target, sent)


def _patched(document: Any, operations: list[Any]) -> Object:
    for index, operation in enumerate(operations):
        try:
            document = jsonpatch.JsonPatch([operation]).apply(document, in_place=True)
        except jsonpatch.JsonPatchTestFailed:
            raise Invalid("The patch", [FieldError(f"[{index}]", "the test failed")]) from None
        except (jsonpatch.JsonPatchException, JsonPointerException, TypeError, LookupError, RecursionError):
            # The library's own words quote values.
            raise Invalid("The patch", [FieldError(f"[{index}]", "is malformed, or its path does not exist")]) from None
        if operation["op"] == "copy" and len(_serialised(document)) > limits.MAX_BODY_BYTES:
            raise TooLarge(limits.BODY_TOO_LARGE)
    # Read again, so that the result keeps to the limits of any other body.
    return read_object(_serialised(document))


def _serialised(document: Any) -> bytes:
    try:
        return canonical(document)
    except TypeError:
        raise BadRequest(f"After the patch, {limits.TOO_DEEP}.") from None
