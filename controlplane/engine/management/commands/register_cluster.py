from pathlib import Path
from typing import Any

from django.core.management.base import CommandError, CommandParser

from controlplane.clusters.kubeconfig import KubeconfigError, read_kubeconfig
from controlplane.commands import ConfiguredCommand
from controlplane.engine.registration import register
from controlplane.store.errors import Refusal


class Command(ConfiguredCommand):
    help = "Register a cluster from a kubeconfig file, or give a registered one new credentials."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name")
        parser.add_argument("--kubeconfig", type=Path, required=True, metavar="FILE")
        parser.add_argument("--context", help="default: the file's current context")
        parser.add_argument("--repoint", action="store_true", help="confirm that it is a different cluster")

    def handle(self, *args: Any, **options: Any) -> str:
        try:
            _, endpoint = read_kubeconfig(options["kubeconfig"], options["context"])
            cluster = register(options["name"], endpoint, may_repoint=options["repoint"])
        except (KubeconfigError, Refusal) as error:
            raise CommandError(error) from None
        return f"{cluster} at {cluster.server}: {cluster.health}. {cluster.health_message}".strip()
