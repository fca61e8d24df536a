"""`limit` and `continue`. A token holds the sort key of the last item, so pages never skip or repeat."""

import base64
from collections.abc import Sequence
from typing import Any

import orjson
from django.db.models import Q

from controlplane.documents.values import UNSTORABLE
from controlplane.store.errors import BadRequest

LARGEST_PAGE = 10_000


def page_size(asked: int, default: int) -> int:
    return min(asked, LARGEST_PAGE) or default


def token_for(key: Sequence[Any]) -> str:
    return base64.urlsafe_b64encode(orjson.dumps([str(part) for part in key])).decode().rstrip("=")


def bad_token() -> BadRequest:
    return BadRequest("continue must be the token that the previous page gave.")


def key_in(token: str, length: int) -> list[str]:
    try:
        key = orjson.loads(base64.urlsafe_b64decode(token + "=="))
    except ValueError:
        raise bad_token() from None
    if not isinstance(key, list) or len(key) != length:
        raise bad_token()
    if not all(isinstance(part, str) and not UNSTORABLE.search(part) for part in key):
        raise bad_token()
    return key


def beyond(fields: Sequence[str], key: Sequence[Any], comparison: str) -> Q:
    """Rows whose fields, compared in order, are greater ("gt") or less ("lt") than the key."""
    further = Q((f"{fields[0]}__{comparison}", key[0]))
    if len(fields) == 1:
        return further
    return further | (Q((fields[0], key[0])) & beyond(fields[1:], key[1:], comparison))
