"""Where a program is: on PATH or, under `controlplane up`, installed on first need."""

import re
import shutil
import subprocess
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path
from typing import Literal

import structlog
from django.conf import settings

from controlplane.conda.installing import InstallError, installed
from controlplane.sources.errors import Reason, SourceError
from controlplane.sources.programs import folders

Program = Literal["git", "ssh", "helm", "kustomize", "sops"]

PACKAGES: dict[Program, str] = {
    "git": "git >=2.37",
    "ssh": "openssh",
    "helm": "kubernetes-helm 4.*",
    "kustomize": "kustomize 5.*",
    "sops": "go-sops >=3.10,<4",
}
# The oldest that will do, and the arguments that print the version. An older git ignores a pinned address.
_OLDEST: dict[Program, tuple[tuple[int, int], list[str]]] = {
    "git": ((2, 37), ["version"]),
    "helm": ((4, 0), ["version", "--short"]),
    "kustomize": ((5, 0), ["version"]),
    "sops": ((3, 10), ["--version", "--disable-version-check"]),
}
# In the cache. `controlplane up` prints the lines that are added to it.
NOTICES = Path("programs/notices")

progress: ContextVar[Callable[[str], None]] = ContextVar("progress", default=lambda message: None)

log = structlog.get_logger(__name__)


def path_of(program: Program) -> Path:
    if not settings.PROGRAMS_DIR:
        return _on_path(program)
    if program in ("git", "ssh"):
        with suppress(SourceError):
            return _on_path(program)
    return _installed(program)


def _on_path(program: Program) -> Path:
    if not (found := shutil.which(program)):
        raise SourceError(Reason.PROGRAM_MISSING, f"This source needs {program}, which is not on the server's PATH.")
    path = Path(found).absolute()
    if program in _OLDEST:
        version, oldest = _version(program, path, path.stat().st_ctime_ns), _OLDEST[program][0]
        if version < oldest:
            raise SourceError(
                Reason.PROGRAM_MISSING,
                f"This source needs {program} {oldest[0]}.{oldest[1]} or later, "
                f"and the one on the server's PATH is {version[0]}.{version[1]}.",
            )
    return path


@lru_cache
def _version(program: Program, path: Path, changed: int) -> tuple[int, int]:
    """Asked again once the file has `changed`."""
    with suppress(OSError, subprocess.TimeoutExpired):
        answer = subprocess.run([path, *_OLDEST[program][1]], env={}, input=b"", capture_output=True, timeout=30)
        if match := re.search(rb"(\d+)\.(\d+)", answer.stdout):
            return int(match[1]), int(match[2])
    raise SourceError(Reason.PROGRAM_MISSING, f"The {program} on the server's PATH does not tell its version.")


def _installed(program: Program) -> Path:
    cache, was_missing = Path(settings.PROGRAMS_DIR).expanduser().absolute(), False

    def announce(names: str) -> None:
        nonlocal was_missing
        was_missing = True
        progress.get()(f"Installing {program} (first use only) …")
        _notify(f"Installing {program} into {cache} (first use only) ...")

    try:
        path = installed([PACKAGES[program]], cache, announce) / program
    except InstallError as error:
        _notify(str(error))
        raise SourceError(
            Reason.PROGRAM_MISSING, f"Cannot install {program} from conda-forge. The server's log says why."
        ) from None
    if was_missing:
        _notify(f"Installed {program}.")
    return path


def _notify(message: str) -> None:
    log.info(message)
    with (folders.cache(NOTICES.parent.name) / NOTICES.name).open("a") as notices:
        notices.write(f"{message}\n")
