"""Work for someone who may plan but not edit. They choose its input, so no stored secret value may meet it.

Masking is not enough: a mask that appears, or a change that does not, would confirm a guess.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from controlplane.documents.values import canonical

# A placeholder is valid base64, so that it passes for a Secret's data.
_PREFIX, _REFERENCE_PREFIX = "sealed00", "sealed:"
PLACEHOLDER = _PREFIX + "0" * 24
_PLACEHOLDER = re.compile(rf"{_PREFIX}([0-9a-f]{{24}})")
_EITHER = re.compile(rf"(?:{_PREFIX}|{_REFERENCE_PREFIX})[0-9a-f]{{24}}".encode())
_is_on = ContextVar("withholding", default=False)


@contextmanager
def secrets(withheld: bool) -> Iterator[None]:
    """A thread that is started within needs a copy of the context."""
    token = _is_on.set(withheld)
    try:
        yield
    finally:
        _is_on.reset(token)


def is_on() -> bool:
    return _is_on.get()


def scope(real: str) -> str:
    """Meanwhile, values are sealed and recalled in a scope in which none is ever committed."""
    return f"{real}:withheld" if is_on() else real


def placeholder_for(reference: str) -> str:
    return _PREFIX + reference.removeprefix(_REFERENCE_PREFIX)


def reference_behind(value: Any) -> str | None:
    match = is_on() and isinstance(value, str) and _PLACEHOLDER.fullmatch(value)
    return _REFERENCE_PREFIX + match[1] if match else None


def is_incomplete(value: Any) -> bool:
    """Whether a placeholder or a reference stands anywhere in it."""
    return _EITHER.search(canonical(value)) is not None
