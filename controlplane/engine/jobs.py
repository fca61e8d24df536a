"""Runs a function for a thread that has no caller to raise to."""

from collections.abc import Callable

import structlog
from django.db import InterfaceError, OperationalError

from controlplane.db import release_connection

log = structlog.get_logger(__name__)


def run_job(function: Callable[..., object], *arguments: object) -> None:
    try:
        function(*arguments)
    except (OperationalError, InterfaceError) as error:
        log.warning("the database is unavailable", error=str(error))
    except Exception:
        log.exception("a job broke down")
    finally:
        release_connection()
