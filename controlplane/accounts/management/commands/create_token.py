from typing import Any

from django.contrib.auth.models import User
from django.core.management.base import CommandError, CommandParser

from controlplane.accounts.models import Token
from controlplane.commands import ConfiguredCommand


class Command(ConfiguredCommand):
    help = "Print a new bearer token for a user. It cannot be shown again."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("username")
        parser.add_argument("--name", default="command line", help="what the token is for")

    def handle(self, *args: Any, **options: Any) -> str:
        user = User.objects.filter(username=options["username"]).first()
        if user is None:
            raise CommandError(f"There is no user named {options['username']!r}.")
        return Token.issue(user, options["name"][:100])
