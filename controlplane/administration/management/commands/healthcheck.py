from typing import Any

from django.core.management.base import CommandError, CommandParser

from controlplane.commands import ConfiguredCommand
from controlplane.engine import vitals


class Command(ConfiguredCommand):
    help = "Fail unless a process of this role on this host has reported to the database in the last 30 s."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("role", choices=["worker", "watch", "beat"])

    def handle(self, *args: Any, **options: Any) -> None:
        if not vitals.is_alive_here(options["role"]):
            raise CommandError(f"No {options['role']} on this host has reported lately.")
