import threading
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from controlplane.clusters.client import ClusterClient
from controlplane.clusters.kubeconfig import read_kubeconfig
from controlplane.stack import sandbox
from controlplane.stack.home import Home
from controlplane.stack.simulator import Simulation, retry_pending_pods, simulators


class Command(BaseCommand):
    help = "Run by `up`: report the sandboxes' pods and the like ready. It can reach no other cluster."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--dir", type=Path, required=True)

    def handle(self, *args: Any, **options: Any) -> None:
        home = Home(options["dir"])
        for number in sandbox.numbers_in(home):
            _, endpoint = read_kubeconfig(sandbox.kubeconfig_of(home, number))
            client = ClusterClient(endpoint)
            threading.Thread(target=retry_pending_pods, args=[client, threading.Event()], daemon=True).start()
            for simulator in simulators(client):
                simulation = Simulation(client, simulator)
                threading.Thread(target=simulation.run, args=[threading.Event()], daemon=True).start()
        threading.Event().wait()
