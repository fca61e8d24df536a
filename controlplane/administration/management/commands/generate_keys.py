import secrets
from typing import Any

from cryptography.fernet import Fernet
from django.core.management.base import BaseCommand


class Command(BaseCommand):
    help = "Print new keys and passwords, as lines for an env file."
    requires_system_checks = []

    def handle(self, *args: Any, **options: Any) -> str:
        values = {
            "CONTROLPLANE_SECRET_KEY": secrets.token_hex(32),
            "CONTROLPLANE_ENCRYPTION_KEYS": Fernet.generate_key().decode(),
            "POSTGRES_PASSWORD": secrets.token_hex(24),
            "REDIS_PASSWORD": secrets.token_hex(24),
        }
        return "\n".join(f"{name}={value}" for name, value in values.items())
