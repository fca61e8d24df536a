import secrets
from datetime import timedelta
from pathlib import Path
from typing import Any

from django.contrib.auth.models import User
from django.core.management import call_command
from django.core.management.base import CommandParser
from django.utils import timezone

from controlplane.accounts.models import Token
from controlplane.administration import clusters, tokens
from controlplane.clusters.models import Cluster
from controlplane.commands import SelfCheckingCommand
from controlplane.stack import demo_source, sandbox
from controlplane.stack.home import Home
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
        self._register(options["cluster"], options["kubeconfig"], options["sandbox"])
        if options["sandbox"]:
            numbers = sandbox.numbers_in(home)
            for number in numbers[1:]:
                self._register(sandbox.name_of(number), sandbox.kubeconfig_of(home, number), is_sandbox=True)
            self._label(home, numbers)
        if options["demo"]:
            call_command("load_examples")
            demo_source.load(home, options["git_port"])
        demo_source.follow(home, options["git_port"])

    def _register(self, name: str, kubeconfig: Path, is_sandbox: bool) -> None:
        entry = Cluster.objects.filter(name=name).first()
        # A removed entry comes back, since its cluster has been started.
        # A restored one, which is paused, moves from the backup's sandbox to this one.
        confirm = [f"--confirm={name}"] if entry is None or (entry.paused and is_sandbox) else []
        call_command("register_cluster", name, f"--kubeconfig={kubeconfig}", *confirm)

    def _label(self, home: Home, numbers: range) -> None:
        """Each entry once, so that labels which someone has taken away stay away."""
        labelled = home.read("run/labelled").split()
        entries = {number: Cluster.objects.get(name=sandbox.name_of(number)) for number in numbers}
        for number, entry in entries.items():
            if not entry.labels and str(entry.pk) not in labelled:
                clusters.register(OPERATOR, entry.name, entry.endpoint, labels=sandbox.first_labels(number))
        home.write("run/labelled", " ".join(str(entry.pk) for entry in entries.values()))

    def _admin(self, home: Home) -> User:
        user = User.objects.filter(username="admin").first()
        if user is None:
            password = secrets.token_hex(12)
            home.write("password", password)
            return User.objects.create_superuser("admin", password=password)
        if not user.check_password(home.read("password")):
            (home.path / "password").unlink(missing_ok=True)
        return user
