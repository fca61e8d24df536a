"""This installation's identity and its keyed digests."""

import hashlib
import secrets
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from controlplane import crypto
from controlplane.documents.values import canonical
from controlplane.store.models import Installation


@dataclass(frozen=True)
class Identity:
    uid: str
    digest_key: bytes = field(repr=False)

    def digest(self, value: Any) -> str:
        """Keyed, so that someone who reads the database cannot test guesses at a secret."""
        return hashlib.blake2b(canonical(value), key=self.digest_key, digest_size=12).hexdigest()


@cache
def identity() -> Identity:
    row = Installation.objects.get()
    return Identity(str(row.uid), crypto.decrypt(row.encrypted_digest_key))


def create_installation(**signal_arguments: Any) -> None:
    key = crypto.encrypt(secrets.token_bytes(32))
    Installation.objects.bulk_create([Installation(encrypted_digest_key=key)], ignore_conflicts=True)
