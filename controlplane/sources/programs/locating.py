"""Where a program is: on PATH or, under `controlplane up`, installed on first need."""

import shutil
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from typing import Literal

import structlog
from django.conf import settings

from controlplane.conda.installing import InstallError, installed
from controlplane.sources.errors import Reason, SourceError

Program = Literal["git", "ssh", "helm", "kustomize", "sops"]

PACKAGES: dict[Program, str] = {
    "git": "git",
    "ssh": "openssh",
    "helm": "kubernetes-helm 4.*",
    "kustomize": "kustomize 5.*",
    "sops": "go-sops 3.*",
}

progress: ContextVar[Callable[[str], None]] = ContextVar("progress", default=lambda message: None)

log = structlog.get_logger(__name__)


def path_of(program: Program) -> Path:
    found = shutil.which(program)
    if settings.PROGRAMS_DIR and not (found and program in ("git", "ssh")):
        return _installed(program)
    if not found:
        raise SourceError(Reason.PROGRAM_MISSING, f"This source needs {program}, which is not on the server's PATH.")
    return Path(found).absolute()


def _installed(program: Program) -> Path:
    def announce(names: str) -> None:
        progress.get()(f"Installing {program} (first use only) …")

    try:
        return installed([PACKAGES[program]], Path(settings.PROGRAMS_DIR).absolute(), announce) / program
    except InstallError as error:
        log.error("program_not_installed", program=program, error=str(error))
        raise SourceError(
            Reason.PROGRAM_MISSING, f"Cannot install {program} from conda-forge. The server's log says why."
        ) from None
