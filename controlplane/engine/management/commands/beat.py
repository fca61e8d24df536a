from typing import Any

from controlplane.celery_app import app
from controlplane.commands import ConfiguredCommand
from controlplane.engine import vitals


class Command(ConfiguredCommand):
    help = "Run Celery beat, which starts retries, resyncs and cluster probes. A second one is harmless."

    def handle(self, *args: Any, **options: Any) -> None:
        vitals.keep_reporting("beat")
        app.start(["--quiet", "beat"])
