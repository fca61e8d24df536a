import os
import shlex
import signal
import time
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from controlplane.sources.programs import confinement, locating
from controlplane.stack import demo, sandbox
from controlplane.stack.errors import StackError
from controlplane.stack.home import LOOPBACK, WARNINGS, default_directory
from controlplane.stack.launcher import Stack, require_free_ports
from controlplane.stack.notices import Notices

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Command(BaseCommand):
    help = "Run the whole product on this machine, with its own PostgreSQL, Redis and Kubernetes API server."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--dir", type=Path, default=default_directory(), help="default: %(default)s")
        parser.add_argument("--port", type=int, default=8000, help="HTTP, and HTTPS on the next; default: %(default)s")
        parser.add_argument("--demo", action="store_true", help="load the examples into the sandbox")
        parser.add_argument("--clusters", type=int, metavar="N", help="sandboxes; default: as many as before, or 1")
        parser.add_argument("--kubeconfig", type=Path, metavar="FILE", help="manage this cluster, not a sandbox")
        parser.add_argument("--restore", type=Path, metavar="FILE", help="start from this backup, in a new folder")

    def handle(self, *args: Any, **options: Any) -> None:
        if options["demo"] and options["kubeconfig"]:
            raise CommandError("--demo is for the sandbox only, so it cannot go with --kubeconfig.")
        if (count := options["clusters"]) is not None and options["kubeconfig"]:
            raise CommandError("--clusters counts sandboxes, so it cannot go with --kubeconfig.")
        if count is not None and not 1 <= count <= sandbox.MOST:
            raise CommandError(f"--clusters must be between 1 and {sandbox.MOST}, not {count}.")
        if options["restore"] and not options["restore"].is_file():
            raise CommandError(f"There is no file {options['restore']} to restore.")
        for number in STOP_SIGNALS:
            # nohup's choice stands; a shell's `&` also ignores SIGINT, which should still stop us.
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, signal.default_int_handler)
        try:
            stack = Stack(options["dir"], os.environ, options["kubeconfig"], options["port"], count)
            self._run(stack, options["demo"], options["restore"])
        except StackError as error:
            raise CommandError(error) from None
        except KeyboardInterrupt:
            self._say("Stopped.")

    def _run(self, stack: Stack, with_demo: bool, backup: Path | None) -> None:
        try:
            require_free_ports(stack.port)
            self._say(f"Starting in {stack.home.path} ...")
            stack.start_servers()
            if backup:
                stack.restore(backup)
                self._say(f"Restored {backup}. Every cluster is paused: read its plan, then resume it.")
            notices = Notices(Path(stack.settings["CONTROLPLANE_CACHE_DIR"]).expanduser() / locating.NOTICES)
            stack.start_product(with_demo)
            self._say(_welcome(stack, with_demo))
            while True:
                stack.supervisor.restart_dead()
                for line in notices.new_lines():
                    self._say(line)
                time.sleep(0.2)
        finally:
            # A second Ctrl-C must not leave servers behind.
            for number in STOP_SIGNALS:
                signal.signal(number, signal.SIG_IGN)
            stack.stop()

    def _say(self, text: str) -> None:
        self.stdout.write(text)
        self.stdout.flush()


def _welcome(stack: Stack, with_demo: bool) -> str:
    folder = stack.home.path
    password = stack.home.read("password").strip()
    rows = {
        "URL": f"http://{LOOPBACK}:{stack.port}/ (HTTPS on {stack.port + 1})",
        "Login": f"admin / {password}" if password else "admin, with the password that you set",
        "API token": str(folder / "token"),
        "Cluster": stack.cluster_name,
        "Logs": str(folder / "logs"),
    }
    contexts = ["controlplane is our API", "controlplane-fleet has the Fleets"]
    if len(stack.sandboxes) > 1:
        rows["Cluster"] = ", ".join(one.name for one in stack.sandboxes)
        rows["Cluster"] += " (real API servers without nodes; a simulator reports their pods ready)"
        contexts[0] = "each cluster has its name; controlplane, controlplane-sandbox-2 and so on are our API for each"
    elif stack.sandbox:
        rows["Cluster"] += " (a real API server without nodes; a simulator reports its pods ready)"
        contexts.insert(0, "sandbox is the cluster")
    if stack.sandbox:
        rows["kubectl"] = shlex.join([str(folder / "bin/kubectl"), "--kubeconfig", str(folder / "kubeconfig")])
    rows["Contexts"] = f"{'; '.join(contexts)} (in {folder / 'kubeconfig'})"
    grant = ["--role", "plan", "--cluster", stack.cluster_name]
    rows["CI token"] = stack.home.command("create_token", "ci", "--new-account", *grant, "--kubeconfig")
    if with_demo:
        rows["Rollout"] = "the Fleets ask for approval of each change; see the Overview"
    if (repository := demo.repository_in(stack.home)).exists():
        rows["Demo"] = f"commit in {repository}, and the bundle guestbook follows"
    elif with_demo:
        rows["Demo"] = "the examples from Git and a chart are left out, since git could not be installed"
    if not confinement.is_available():
        rows["Sources"] = "this system cannot confine git, helm, kustomize and sops; use only sources that you trust"
    lines = [f"  {name + ':':<11}{value}" for name, value in rows.items()]
    lines += (f"Warning: {line}" for line in stack.home.read(WARNINGS).splitlines())
    return "\n".join(["controlplane is ready.", *lines, "Press Ctrl-C to stop."])
