from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from controlplane.administration import backups
from controlplane.commands import ConfiguredCommand


class Command(ConfiguredCommand):
    help = "Write everything in the database to one file. Secrets stay encrypted, so keep the keys too."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, *args: Any, **options: Any) -> str:
        backups.back_up(options["file"])
        return f"Wrote {options['file']}. To restore it you also need CONTROLPLANE_ENCRYPTION_KEYS."
