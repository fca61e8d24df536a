"""Unpacks a chart's .tgz, which anybody may have made."""

import gzip
import io
import itertools
import tarfile
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from controlplane.sources.errors import Reason, SourceError
from controlplane.sources.fetching import limits
from controlplane.sources.fetching.wording import shown

_ARCHIVE = "The chart's archive"
_MAX_HEADER_BYTES = 16 * 1024
_SECONDS = 30


class _Member(tarfile.TarInfo):
    def _proc_member(self, archive: tarfile.TarFile) -> Any:
        """tarfile's hook for subclasses. Older Pythons take quadratic time for a long extended header."""
        if self.size < 0 or (self.size > _MAX_HEADER_BYTES and not self.isreg()):
            raise tarfile.ReadError
        return super()._proc_member(archive)  # type: ignore[misc]


def unpack(archive: bytes, into: Path) -> Path:
    """The chart's folder, which is a new one in `into`."""
    try:
        files = dict(_files(archive))
    except (tarfile.TarError, OSError, EOFError, zlib.error, ValueError, IndexError, RecursionError):
        raise SourceError(Reason.RENDER_FAILED, f"{_ARCHIVE} is damaged, or is not a .tgz file.") from None
    top = next((parts[0] for parts in files if parts[1:] == ("Chart.yaml",)), None)
    if top is None:
        raise SourceError(Reason.RENDER_FAILED, f"{_ARCHIVE} holds no folder with a Chart.yaml.")
    try:
        names = itertools.chain([top], (f"{top}-{number}" for number in itertools.count(2)))
        folder = next(into / name for name in names if not (into / name).exists())
        # Like Helm, it drops each path's first part, whatever that is.
        for parts, content in files.items():
            file = folder.joinpath(*parts[1:])
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
    except (FileExistsError, NotADirectoryError, IsADirectoryError):
        raise SourceError(Reason.RENDER_FAILED, f"{_ARCHIVE} holds a file and a folder of one name.") from None
    except OSError as error:
        raise SourceError(Reason.FETCH_FAILED, f"{_ARCHIVE} could not be unpacked: {error.strerror}.") from None
    return folder


def _files(archive: bytes) -> Iterator[tuple[tuple[str, ...], bytes]]:
    unpacked = gzip.GzipFile(fileobj=io.BytesIO(archive)).read(limits.MAX_USED_BYTES + 1)
    if len(unpacked) > limits.MAX_USED_BYTES:
        raise limits.too_large("The unpacked chart", limits.MAX_USED_BYTES)
    deadline, size = time.monotonic() + _SECONDS, 0
    with tarfile.open(fileobj=io.BytesIO(unpacked), mode="r:", tarinfo=_Member) as members:
        for number, member in enumerate(members):
            if number >= limits.MAX_USED_FILES or time.monotonic() > deadline:
                raise limits.too_many(_ARCHIVE, limits.MAX_USED_FILES, "files")
            if member.isdir():
                continue
            # Charts are packed on Windows too.
            name = member.name.replace("\\", "/")
            parts = tuple(part for part in name.split("/") if part not in ("", "."))
            if name.startswith("/") or ".." in parts or "\0" in name or len(parts) > limits.MAX_DEPTH:
                raise SourceError(Reason.RENDER_FAILED, f"{_ARCHIVE} holds a path that cannot be used: {shown(name)}")
            if not member.isreg() or member.issparse():
                raise SourceError(Reason.RENDER_FAILED, f"{_ARCHIVE} holds {shown(name)}, which is not a plain file.")
            size += member.size
            if member.size < 0 or max(size, member.offset_data + member.size) > len(unpacked):
                raise tarfile.ReadError
            if len(parts) > 1:
                yield parts, unpacked[member.offset_data : member.offset_data + member.size]
