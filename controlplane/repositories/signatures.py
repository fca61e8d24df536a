"""Whether a webhook's sender knows the secret.

A replay only causes a poll, and most senders sign no time, so none is checked.
"""

import base64
import hmac
from collections.abc import Iterator, Mapping
from contextlib import suppress

# GitHub, Bitbucket, Gitea and Forgejo, with what each puts before the hex HMAC.
_HEX_HEADERS = {
    "X-Hub-Signature-256": "sha256=",
    "X-Hub-Signature": "sha256=",
    "X-Gitea-Signature": "",
    "X-Forgejo-Signature": "",
}


def is_signed(secret: str, headers: Mapping[str, str], body: bytes) -> bool:
    # All are compared, also without a secret, so that the time says nothing of which repositories have one.
    matches = [hmac.compare_digest(_raw(sent), expected) for sent, expected in _proofs(secret.encode(), headers, body)]
    return bool(secret) and any(matches)


def _proofs(secret: bytes, headers: Mapping[str, str], body: bytes) -> Iterator[tuple[str, bytes]]:
    """Each as it was sent, and as it should be."""
    digest = hmac.digest(secret, body, "sha256").hex()
    for name, label in _HEX_HEADERS.items():
        yield headers.get(name, ""), f"{label}{digest}".encode()
    yield headers.get("X-Gitlab-Token", ""), secret
    if signatures := headers.get("Webhook-Signature", "").split():
        signed = _raw(f"{headers.get('Webhook-Id', '')}.{headers.get('Webhook-Timestamp', '')}.") + body
        expected = b"v1," + base64.b64encode(hmac.digest(_signing_key(secret), signed, "sha256"))
        yield from ((signature, expected) for signature in signatures)


def _signing_key(secret: bytes) -> bytes:
    """GitLab's signing tokens follow Standard Webhooks: whsec_, then the key in base64."""
    if secret.startswith(b"whsec_"):
        with suppress(ValueError):
            return base64.b64decode(secret.removeprefix(b"whsec_"), validate=True) or secret
    return secret


def _raw(header: str) -> bytes:
    """WSGI decodes headers as Latin-1."""
    return header.encode("latin-1", "replace")
