"""Encryption at rest. The first configured key encrypts; any of them decrypts."""

from dataclasses import asdict
from typing import Any, TypeVar

import orjson
from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

T = TypeVar("T")


def _cipher() -> MultiFernet:
    if not settings.ENCRYPTION_KEYS:
        raise ImproperlyConfigured("CONTROLPLANE_ENCRYPTION_KEYS is not set.")
    try:
        return MultiFernet(Fernet(key) for key in settings.ENCRYPTION_KEYS)
    except ValueError:
        raise ImproperlyConfigured(
            "Each of CONTROLPLANE_ENCRYPTION_KEYS must be 32 bytes in URL-safe base64."
        ) from None


def encrypt(plain: bytes) -> str:
    return _cipher().encrypt(plain).decode()


def encrypt_fields(secrets: Any) -> str:
    """Those of a dataclass."""
    return encrypt(orjson.dumps(asdict(secrets)))


def decrypt_fields(dataclass: type[T], encrypted: str) -> T:
    return dataclass(**orjson.loads(decrypt(encrypted)))


def can_decrypt(encrypted: str) -> bool:
    try:
        decrypt(encrypted)
    except ImproperlyConfigured:
        return False
    return True


def decrypt(encrypted: str) -> bytes:
    try:
        return _cipher().decrypt(encrypted)
    except InvalidToken:
        raise ImproperlyConfigured(
            "The database was encrypted with a key that is not in CONTROLPLANE_ENCRYPTION_KEYS."
        ) from None
