"""The operator's settings. docs/firewall.md lists them."""

import os


def text(name: str) -> str:
    return os.environ.get(f"FIREWALL_{name}", "")


def safety_backoff() -> float:
    return float(text("SAFETY_BACKOFF_SECONDS") or 10)


def progress_deadline() -> float:
    return float(text("PROGRESS_DEADLINE_SECONDS") or 15 * 60)


def shoot_access_secrets() -> list[str]:
    return [name.strip() for name in text("SHOOT_ACCESS_SECRETS").split(",") if name.strip()]
