"""The `controlplane` command, which is also `manage.py`."""

import atexit
import gc
import os
import sys

from controlplane.client import SUMMARIES


def main() -> None:
    # Or the collector takes every module apart at exit, which is a fifth of a short command's time.
    atexit.register(gc.freeze)
    # Each side imports only its own: Django alone takes longer to load than the client may.
    match sys.argv[1:]:
        case [command, *arguments] if command in SUMMARIES:
            _run_client(command, arguments)
        case ["help", command] if command in SUMMARIES:
            _run_client(command, ["--help"])
        case [] | ["help" | "--help" | "-h"]:
            print("From anywhere, with a kubeconfig:\n", *(f"    {n:<8}{s}" for n, s in SUMMARIES.items()), sep="\n")
    from django.core.management import execute_from_command_line

    os.environ["DJANGO_SETTINGS_MODULE"] = "controlplane.settings"
    execute_from_command_line(["controlplane", *sys.argv[1:]])


def _run_client(command: str, arguments: list[str]) -> None:
    from controlplane.client.commands import run

    sys.exit(run(command, arguments))
