"""Where sources keep files. Both kinds of folder lie on one file system, so a rename moves between them."""

import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from django.conf import settings

from controlplane.sources.errors import Reason, SourceError

# A younger folder may be about to be locked by the process that made it.
ABANDONED_SECONDS = 60

_next_sweep: dict[Path, float] = {}


def cache(name: str) -> Path:
    """Private, lasting, and shared by this installation's processes on the machine."""
    root = Path(settings.CACHE_DIR).expanduser().absolute()
    with _writing():
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        (root / name).mkdir(mode=0o700, parents=True, exist_ok=True)
    return (root / name).resolve()


@contextmanager
def scratch() -> Iterator[Path]:
    """Private, and removed afterwards. Its lock shows other processes that it is in use."""
    parent = cache("scratch")
    if time.monotonic() >= _next_sweep.get(parent, 0):
        _next_sweep[parent] = time.monotonic() + ABANDONED_SECONDS
        sweep()
    with _writing():
        folder = Path(tempfile.mkdtemp(dir=parent))
    with _locked(folder, fcntl.LOCK_SH):
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def sweep() -> None:
    """Removes the scratch folders of processes that crashed, which may hold decrypted files."""
    for folder in cache("scratch").iterdir():
        with suppress(OSError):
            if time.time() - folder.stat().st_mtime > ABANDONED_SECONDS:
                with _locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
                    shutil.rmtree(folder)


@contextmanager
def _locked(folder: Path, how: int) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, how)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SourceError(
            Reason.FETCH_FAILED, f"The server cannot write to its cache, CONTROLPLANE_CACHE_DIR: {error.strerror}."
        ) from None
