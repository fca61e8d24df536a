"""Folders on disk that threads and processes share. The kernel drops a killed process's locks."""

import fcntl
import hashlib
import os
import shutil
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import astuple, replace
from pathlib import Path

from controlplane.sources.access import Access
from controlplane.sources.errors import Reason, SourceError
from controlplane.sources.fetching import limits
from controlplane.sources.programs import folders

_SWEEP_SECONDS = 60


def identity(access: Access) -> str:
    """Equal for two that fetch alike."""
    return hashlib.sha256(ascii(astuple(replace(access, age_key=""))).encode()).hexdigest()


def place(url: str, access: Access, *more: str) -> Path:
    """What one set of credentials fetched is never served to another."""
    return folders.cache("fetched") / hashlib.sha256(ascii((url, identity(access), more)).encode()).hexdigest()


@contextmanager
def using(folder: Path) -> Iterator[None]:
    """The folder exists, and nobody discards it meanwhile."""
    try:
        while True:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with _locked(folder, fcntl.LOCK_SH) as is_held:
                if is_held:
                    os.utime(folder)
                    yield
                    return
    except OSError as error:
        raise SourceError(Reason.FETCH_FAILED, f"The cache on disk failed: {error.strerror}.") from error


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    """One writer at a time, within `using`. Readers go on."""
    sweep(folder.parent)
    with (folder / "writer").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        for left_by_a_kill in folder.glob("tmp_*"):
            left_by_a_kill.unlink()
        yield


def store(file: Path, content: bytes) -> None:
    """Whole or not at all."""
    with tempfile.NamedTemporaryFile(dir=file.parent, prefix="tmp_", delete=False) as partial:
        partial.write(content)
        partial.flush()
        os.fsync(partial.fileno())
    Path(partial.name).replace(file)


def discard(folder: Path) -> bool:
    """Unless it is in use."""
    with _locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB) as is_held:
        if is_held:
            # Renamed first, so that a kill leaves no half of it in use.
            shutil.rmtree(folder.rename(folder.with_name(f"discarded-{uuid.uuid4().hex}")), ignore_errors=True)
        return is_held


def size_of(folder: Path) -> int:
    size = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                size += Path(parent, name).lstat().st_size
    return size


def sweep(root: Path) -> None:
    """Discards what has long been idle, then the least recently used until the rest fits."""
    mark, now = root / "swept", time.time()
    if mark.exists() and abs(now - mark.stat().st_mtime) < _SWEEP_SECONDS:
        return
    mark.touch()
    found = []
    for folder in root.iterdir():
        with suppress(FileNotFoundError):
            if folder != mark:
                found.append((0 if folder.name.startswith("discarded-") else folder.stat().st_mtime, folder))
    kept = 0
    for used, folder in sorted(found, reverse=True):
        size = size_of(folder)
        is_unwanted = now - used > limits.MAX_CACHE_IDLE_SECONDS or kept + size > limits.MAX_CACHE_BYTES
        if not (is_unwanted and discard(folder)):
            kept += size


@contextmanager
def _locked(folder: Path, mode: int) -> Iterator[bool]:
    try:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except FileNotFoundError:
        yield False
        return
    try:
        is_held = False
        with suppress(BlockingIOError, FileNotFoundError):
            fcntl.flock(descriptor, mode)
            # It may have been discarded while we waited.
            is_held = os.path.samestat(os.fstat(descriptor), folder.stat())
        yield is_held
    finally:
        os.close(descriptor)
