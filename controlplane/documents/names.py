"""Kubernetes' rules for names and labels. Each check returns its text or raises ValueError."""

import hashlib
import re

_DNS_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_LABEL_WORD = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]*[A-Za-z0-9])?"
_ENDS = "starting and ending with a letter or digit"


def _fits(text: str, pattern: str, longest: int) -> bool:
    return len(text) <= longest and re.fullmatch(pattern, text) is not None


def _is_subdomain(text: str) -> bool:
    return _fits(text, rf"{_DNS_LABEL}(?:\.{_DNS_LABEL})*", 253)


def dns_label(text: str) -> str:
    if not _fits(text, _DNS_LABEL, 63):
        raise ValueError(f"must be 1 to 63 lower-case letters, digits or '-', {_ENDS}")
    return text


def dns_subdomain(text: str) -> str:
    if not _is_subdomain(text):
        raise ValueError(f"must be 1 to 253 lower-case letters, digits, '-' or '.', {_ENDS}")
    return text


def label_key(text: str) -> str:
    prefix, slash, name = text.rpartition("/")
    if not _fits(name, _LABEL_WORD, 63) or (slash and not _is_subdomain(prefix)):
        raise ValueError(
            f"must be 1 to 63 letters, digits, '-', '_' or '.', {_ENDS}, after an optional prefix such as example.com/"
        )
    return text


def label_value(text: str) -> str:
    if text and not _fits(text, _LABEL_WORD, 63):
        raise ValueError(f"must be at most 63 letters, digits, '-', '_' or '.', {_ENDS}")
    return text


def _hashed(name: str, room: int) -> str:
    stem = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")
    if not stem[:1].isalpha():
        stem = f"x{stem}"
    return f"{stem[: room - 9].rstrip('-')}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def as_service_name(name: str, suffix: str = "") -> str:
    """`name + suffix` where a Service may be called that; otherwise a valid name with a hash of `name`."""
    if name[:1].isalpha() and _fits(name + suffix, _DNS_LABEL, 63):
        return name + suffix
    return _hashed(name, 63 - len(suffix)) + suffix


def as_label_value(name: str) -> str:
    """`name` where a label can hold it; otherwise a valid value with a hash of `name`."""
    return name if _fits(name, _LABEL_WORD, 63) else _hashed(name, 63)


def as_object_name(name: str) -> str:
    """`name` unless it is too long for an object; then its start with a hash."""
    return name if len(name) <= 253 else _hashed(name, 253)
