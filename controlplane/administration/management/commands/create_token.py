from typing import Any

from django.contrib.auth.models import User
from django.core.management.base import CommandError, CommandParser
from django.db import transaction

from controlplane.administration import directory, grants, tokens
from controlplane.administration.scopes import ScopeSpec
from controlplane.commands import ConfiguredCommand
from controlplane.store.revisions import OPERATOR
from controlplane.store.validation import parsed


class Command(ConfiguredCommand):
    help = "Print a new bearer token for a user. It cannot be shown again."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("user")
        parser.add_argument(
            "--new-account",
            action="store_true",
            help="first create the user, as a service account, and grant it what --role and the other limits say",
        )
        parser.add_argument("--kubeconfig", action="store_true", help="print a kubeconfig that holds the token")
        parser.add_argument("--name", default="command line", help="what the token is for")
        parser.add_argument("--days", type=int, help="default: 90")
        for limit in ("role", "cluster", "namespace", "kind"):
            parser.add_argument(f"--{limit}", help=f"narrow the token to this {limit}")
        parser.add_argument("--trusted", action="store_true", help="as for a grant on a namespace")

    def handle(self, *args: Any, **options: Any) -> str:
        spec = parsed(
            tokens.TokenSpec, {field: options[field] for field in tokens.TokenSpec.model_fields if field != "user"}
        )
        with transaction.atomic():
            if options["new_account"]:
                _create_account(options["user"], {field: options[field] for field in ScopeSpec.model_fields})
            user = User.objects.filter(username=options["user"], is_active=True).first()
            if user is None:
                raise CommandError(f"There is no active user named {options['user']!r}.")
            if options["kubeconfig"]:
                return tokens.issue_kubeconfig(OPERATOR, user, spec)
            return tokens.issue(OPERATOR, user, spec)[1]


def _create_account(name: str, scope: dict[str, Any]) -> None:
    directory.add_user(OPERATOR, {"metadata": {"name": name}})
    if scope["role"]:
        grants.give(OPERATOR, parsed(grants.GrantSpec, scope | {"user": name}))
    elif any(scope.values()):
        raise CommandError("Give --role too, for the new account's grant.")
