"""Keys and certificates as people paste them, in the form that ssh, sops and TLS libraries want.

Each function raises ValueError, whose text quotes nothing of the input, and passes an empty text.
"""

import re
import ssl
from collections.abc import Iterator

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

_AGE_KEY = re.compile(r"(AGE-SECRET-KEY-(?:PQ-)?)1([02-9AC-HJ-NP-Z]{58})")
_BECH32_DIGITS = "QPZRY9X8GF2TVDW0S3JN54KHCE6MUA7L"
_BECH32_GENERATORS = (0x3B6A57B2, 0x26508E6D, 0x1EA119FA, 0x3D4233DD, 0x2A1462B3)
_KNOWN_HOST = re.compile(r"(?:@(?:cert-authority|revoked)\s+)?[^@\s]\S*\s+(\S+\s+\S+)(?:\s.*)?")
_HAS_PASSPHRASE = "must have no passphrase; `ssh-keygen -p -N '' -f FILE` removes it from a copy"


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """Numbered, without blanks and comments."""
    for number, line in enumerate(text.replace("\ufeff", "").splitlines(), 1):
        if line.strip() and not line.strip().startswith("#"):
            yield number, line.strip()


def _pem_blocks(text: str, label: str) -> list[str]:
    clean = "".join(f"{line}\n" for _, line in _lines(text))
    return [f"{block}\n" for block in re.findall(rf"-----BEGIN {label}-----\n.*?-----END {label}-----", clean, re.S)]


def one_line(text: str) -> str:
    text = text.removeprefix("\ufeff").strip()
    if not text.isprintable():
        raise ValueError("must be one line, without control characters")
    return text


def certificates(text: str) -> str:
    if not text.strip():
        return ""
    if "PRIVATE KEY" in text:
        raise ValueError("holds a private key; paste only certificates")
    blocks = _pem_blocks(text, "CERTIFICATE")
    if not blocks or len(blocks) != text.count("-----BEGIN"):
        raise ValueError("must be PEM text, each certificate from -----BEGIN CERTIFICATE----- to its END line")
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata="".join(blocks))
    except (ssl.SSLError, TypeError):
        raise ValueError("holds a damaged certificate") from None
    return "".join(blocks)


def ssh_key(text: str) -> str:
    if not text.strip():
        return ""
    blocks = _pem_blocks(text, "[A-Z ]*PRIVATE KEY")
    if len(blocks) != 1:
        raise ValueError("must be one private key, from its -----BEGIN line to its END line, and not the .pub file")
    [block] = blocks
    if re.search("BEGIN ENCRYPTED|Proc-Type: 4,ENCRYPTED", block):
        raise ValueError(_HAS_PASSPHRASE)
    try:
        if block.startswith("-----BEGIN OPENSSH"):
            serialization.load_ssh_private_key(block.encode(), None)
        elif isinstance(key := serialization.load_pem_private_key(block.encode(), None), Ed25519PrivateKey):
            # ssh reads this type in its own format only.
            form = serialization.PrivateFormat.OpenSSH
            return key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption()).decode()
    except TypeError:
        raise ValueError(_HAS_PASSPHRASE) from None
    except (ValueError, UnsupportedAlgorithm):
        raise ValueError("is damaged, or is no Ed25519, ECDSA or RSA key without a passphrase") from None
    return block


def known_hosts(text: str) -> str:
    for number, line in _lines(text):
        entry = _KNOWN_HOST.fullmatch(line)
        try:
            serialization.load_ssh_public_key(" ".join(entry[1].split()).encode() if entry else b"")
        except (ValueError, UnsupportedAlgorithm):
            raise ValueError(f"line {number} must be HOST TYPE KEY, as `ssh-keyscan HOST` prints it") from None
    return "".join(f"{line}\n" for _, line in _lines(text))


def age_keys(text: str) -> str:
    keys = ""
    for number, line in _lines(text):
        key = _AGE_KEY.fullmatch(line)
        if not key:
            raise ValueError(f"line {number} must be a whole private key, which starts with AGE-SECRET-KEY-1")
        if not _has_bech32_checksum(key[1].lower(), key[2]):
            raise ValueError(f"line {number} is damaged: its checksum is wrong")
        keys += f"{line}\n"
    if text.strip() and not keys:
        raise ValueError("holds only comments, and no line that starts with AGE-SECRET-KEY-1")
    return keys


def _has_bech32_checksum(label: str, digits: str) -> bool:
    """BIP 173. It finds a mistyped key now, and not when a file needs it."""
    codes, check = label.encode(), 1
    for value in (*(c >> 5 for c in codes), 0, *(c & 31 for c in codes), *map(_BECH32_DIGITS.index, digits)):
        top, check = check >> 25, (check & 0x1FFFFFF) << 5 ^ value
        for bit, generator in enumerate(_BECH32_GENERATORS):
            check ^= generator if top >> bit & 1 else 0
    return check == 1
