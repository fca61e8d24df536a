"""Keys that guard nothing."""

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

_KEY = Ed25519PrivateKey.generate()
SSH_KEY = _KEY.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()).decode()
PKCS8_KEY = _KEY.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()
PUBLIC_KEY = _KEY.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()
KNOWN_HOSTS = f"git.example {PUBLIC_KEY}\n"
AGE_KEY = "AGE-SECRET-KEY-1U3X9MHJM6RD6KSXJGFLCRKXPYSSF52VSSGX6499Z56Z6VFJHZWRSD7MKSK\n"
SECRETS = {"password": "deploy-password", "sshKey": SSH_KEY, "ageKey": AGE_KEY, "webhookSecret": "signing-words"}


def repository(name="team", url="https://git.example/team", **spec):
    return {"metadata": {"name": name}, "spec": {"url": url, **spec}}
