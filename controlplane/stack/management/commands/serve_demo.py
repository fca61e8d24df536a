from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from controlplane.stack import demo
from controlplane.stack.home import Home


class Command(BaseCommand):
    help = "Run by `up`: serve the demo's Git repository on loopback."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--dir", type=Path, required=True)
        parser.add_argument("--port", type=int, required=True)

    def handle(self, *args: Any, **options: Any) -> None:
        demo.serve(Home(options["dir"]), options["port"])
