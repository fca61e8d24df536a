import secrets
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

from django.contrib.auth.models import User
from django.core.management import call_command
from django.core.management.base import CommandError, CommandParser
from django.utils import timezone

from controlplane.accounts.models import Token
from controlplane.administration import clusters, tokens
from controlplane.clusters.kubeconfig import read_kubeconfig
from controlplane.clusters.models import Cluster
from controlplane.commands import SelfCheckingCommand
from controlplane.stack import demo_source, sandbox
from controlplane.stack.home import WARNINGS, Home
from controlplane.store.errors import Conflict
from controlplane.store.revisions import OPERATOR


class Command(SelfCheckingCommand):
    help = "Run by `up`: migrate, create the first user and token, and register the clusters."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("cluster")
        parser.add_argument("--kubeconfig", type=Path, required=True)
        parser.add_argument("--sandbox", action="store_true")
        parser.add_argument("--demo", action="store_true")
        parser.add_argument("--git-port", type=int, required=True)
        parser.add_argument("--dir", type=Path, required=True)

    def handle(self, *args: Any, **options: Any) -> None:
        home = Home(options["dir"])
        call_command("upgrade")
        user = self._admin(home)
        token = Token.find(home.read("token").strip())
        if token is None or token.expires_at < timezone.now() + timedelta(days=90):
            home.write("token", tokens.issue(OPERATOR, user, tokens.TokenSpec(name="controlplane up", days=366))[1])
        files = {options["cluster"]: options["kubeconfig"]}
        numbers = sandbox.numbers_in(home) if options["sandbox"] else ()
        files |= {sandbox.name_of(number): sandbox.kubeconfig_of(home, number) for number in numbers[1:]}
        # Before any entry is made: a new database gives out the same ids again.
        labelled = set(Cluster.objects.filter(pk__in=home.read("run/labelled").split()).values_list("pk", flat=True))
        refusals = {name: self._register(home, name, file, options["sandbox"]) for name, file in files.items()}
        home.write(WARNINGS, "\n".join(filter(None, refusals.values())))
        self._label(home, [number for number in numbers if not refusals[sandbox.name_of(number)]], labelled)
        if options["demo"]:
            if refusal := refusals[sandbox.NAME]:
                raise CommandError(f"The examples have no sandbox to go to, so start without --demo. {refusal}")
            call_command("load_examples")
            demo_source.load(home, options["git_port"])
        demo_source.follow(home, options["git_port"])

    def _register(self, home: Home, name: str, kubeconfig: Path, is_sandbox: bool) -> str:
        """Returns why the registry refused it. That must not stop the start: only a running stack can mend it."""
        entry = Cluster.objects.filter(name=name).first()
        # A removed entry comes back, since its cluster has been started.
        # A restored one, which is paused, moves from the backup's sandbox to this one.
        is_confirmed = entry is None or bool(entry.paused and is_sandbox)
        try:
            clusters.register(OPERATOR, name, read_kubeconfig(kubeconfig)[1], is_confirmed=is_confirmed)
        except Conflict as refusal:
            confirm = home.command("register_cluster", name, f"--kubeconfig={kubeconfig}", f"--confirm={name}")
            return f"{name} was not registered. {refusal}" + (f" Run: {confirm}" if entry else "")
        return ""

    def _label(self, home: Home, numbers: Sequence[int], labelled: set[int]) -> None:
        """Each entry once, so that labels which someone has taken away stay away."""
        entries = {number: Cluster.objects.get(name=sandbox.name_of(number)) for number in numbers}
        for number, entry in entries.items():
            if not entry.labels and entry.pk not in labelled:
                clusters.register(OPERATOR, entry.name, entry.endpoint, labels=sandbox.first_labels(number))
        home.write("run/labelled", " ".join(map(str, labelled | {entry.pk for entry in entries.values()})))

    def _admin(self, home: Home) -> User:
        user = User.objects.filter(username="admin").first()
        if user is None:
            password = secrets.token_hex(12)
            home.write("password", password)
            return User.objects.create_superuser("admin", password=password)
        if not user.check_password(home.read("password")):
            (home.path / "password").unlink(missing_ok=True)
        return user
