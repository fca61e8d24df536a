from importlib import import_module
from typing import Any

from django.conf import settings
from django.core.management.base import CommandParser
from django.core.wsgi import get_wsgi_application
from gunicorn.app.base import BaseApplication

from controlplane import lifecycle
from controlplane.commands import ServingCommand


class _Server(BaseApplication):  # type: ignore[misc]
    def __init__(self, options: dict[str, Any]) -> None:
        self._options = options
        super().__init__()

    def load_config(self) -> None:
        for name, value in self._options.items():
            self.cfg.set(name, value)

    def load(self) -> Any:
        # Or the first request would wait for every page to be imported.
        import_module(settings.ROOT_URLCONF)
        lifecycle.warm_up()
        return get_wsgi_application()


class Command(ServingCommand):
    help = "Serve the admin and the REST API with gunicorn."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--bind", default="127.0.0.1:8000", metavar="HOST:PORT", help="default: %(default)s")
        parser.add_argument("--processes", type=int, default=1, metavar="N", help="default: %(default)s")
        parser.add_argument("--certificate", metavar="FILE", help="serve HTTPS with this PEM file")
        parser.add_argument("--key", metavar="FILE", help="the certificate's private key")

    def handle(self, *args: Any, **options: Any) -> None:
        server = {
            "bind": options["bind"],
            "workers": options["processes"],
            "worker_class": "gthread",
            # They start on demand. An open watch has one, and no database connection.
            "threads": lifecycle.MOST_WATCHES + 32,
            "worker_connections": 2 * lifecycle.MOST_WATCHES + 1000,
            "certfile": options["certificate"],
            "keyfile": options["key"],
            "post_worker_init": lambda worker: setattr(lifecycle, "is_serving", lambda: worker.alive),
            "keepalive": 75,
            "loglevel": "warning",
            "graceful_timeout": 8,
            "control_socket_disable": True,
        }
        _Server(server).run()
