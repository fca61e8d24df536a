"""What a browser keeps for the editor. It is encrypted, and opens only for the person who typed it."""

import time
import zlib
from datetime import timedelta
from typing import Any

import orjson
from django.core.exceptions import ImproperlyConfigured

from controlplane import crypto

KEPT_FOR = timedelta(days=7)
DRAFT, SECRETS = "draft", "secrets"


def packed(purpose: str, user: int, value: Any) -> str:
    return crypto.encrypt(_label(purpose, user) + zlib.compress(orjson.dumps([time.time(), value]), 1))


def unpacked(purpose: str, user: int, text: str) -> Any:
    """None if it is too old, damaged, or not this person's."""
    try:
        plain = crypto.decrypt(text) if text and text.isascii() else b""
    except ImproperlyConfigured:
        return None
    if not plain.startswith(label := _label(purpose, user)):
        return None
    made, value = orjson.loads(zlib.decompress(plain.removeprefix(label)))
    return value if time.time() - made < KEPT_FOR.total_seconds() else None


def _label(purpose: str, user: int) -> bytes:
    return f"editor {purpose} of {user}\0".encode()
