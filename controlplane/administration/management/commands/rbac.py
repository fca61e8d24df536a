from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from controlplane.administration import permissions
from controlplane.documents.writing import to_yaml
from controlplane.store.errors import Refusal


class Command(BaseCommand):
    help = "Print a ServiceAccount with the least RBAC that these kinds need in a managed cluster."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("kinds", nargs="*", metavar="KIND", help="default: all")
        parser.add_argument("--name", default="controlplane", help="of the account, role and binding")
        parser.add_argument("--namespace", default="kube-system", help="of the account; default: %(default)s")
        parser.add_argument(
            "--bundles-in",
            action="append",
            default=[],
            metavar="NAMESPACE",
            help="impersonate these namespaces' users only; without it, any user",
        )

    def handle(self, *args: Any, **options: Any) -> str:
        try:
            rules = permissions.least_rules(options["kinds"], options["bundles_in"])
        except Refusal as refusal:
            raise CommandError(refusal) from None
        return "---\n".join(map(to_yaml, permissions.manifests(rules, options["name"], options["namespace"])))
