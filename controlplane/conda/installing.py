"""Each set of packages is installed once, into a cache that all stacks share."""

import fcntl
import hashlib
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path


class InstallError(Exception):
    """The message says what to do about it."""


def installed(packages: Sequence[str], cache: Path, announce: Callable[[str], None]) -> Path:
    """The folder that holds the packages' programs. If they are not there yet, `announce` is told their names."""
    digest = hashlib.sha256(" ".join(packages).encode()).hexdigest()[:8]
    prefix = cache / f"{packages[0].split()[0]}-{digest}"
    finished = prefix / "installed"
    if finished.exists():
        return prefix / "bin"

    names = ", ".join(package.split()[0] for package in packages)
    announce(names)
    try:
        _make_public(cache)
        with (cache / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not finished.exists():
                _install(packages, names, prefix)
                finished.touch()
    except OSError as error:
        raise InstallError(f"Cannot write to the cache {cache}: {error.strerror}. Set XDG_CACHE_HOME.") from None
    return prefix / "bin"


def _make_public(folder: Path) -> None:
    """Whatever the umask, which other threads share: PostgreSQL may run under another account."""
    if not folder.is_dir():
        _make_public(folder.parent)
        folder.mkdir(exist_ok=True)
        folder.chmod(0o755)


def _install(packages: Sequence[str], names: str, prefix: Path) -> None:
    # In a process of its own: the installer's threads would make later forks unsafe.
    command = [sys.executable, "-P", "-m", "controlplane.conda.download", str(prefix), *packages]
    result = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False, umask=0o022)
    if result.returncode:
        raise InstallError(f"Cannot install {names}. {result.stdout.strip()}")
