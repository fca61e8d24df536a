"""Runs a program on untrusted content: confined, and bounded in time, memory and output."""

import os
import selectors
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen

from django.conf import settings

from controlplane.sources.errors import Reason, SourceError
from controlplane.sources.programs import folders, locating
from controlplane.sources.programs.confinement import Confinement, with_helpers
from controlplane.sources.programs.locating import Program

MIB = 1024 * 1024
MAX_OUTPUT_BYTES = 128 * MIB
MAX_FILE_BYTES = 1024 * MIB
KEPT_STDERR_BYTES = 64 * 1024

# Limits belong to a whole process, so a shell sets them between the fork and the program.
_LIMITED = '{ ulimit -c 0; ulimit -d "$1"; ulimit -f "$2"; } 2>/dev/null; shift 2; exec "$@"'
# git gives up on a configuration file that it may not read.
_DEFAULTS = {"LC_ALL": "C", "GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}


@dataclass(frozen=True)
class Finished:
    code: int
    stdout: bytes
    stderr: str


def run(
    program: Program,
    arguments: Sequence[str],
    *,
    folder: Path,
    given: bytes = b"",
    environment: Mapping[str, str] = {},
    readable: Sequence[Path] = (),
    writable: Sequence[Path] = (),
    ports: Sequence[int] = (),
    seconds: float = 60,
    output: Path | None = None,
) -> Finished:
    """It starts in `folder`, which it may read and write, and opens TCP connections to `ports` alone."""
    paths = [locating.path_of(program), *([locating.path_of("ssh")] if "GIT_SSH_COMMAND" in environment else [])]
    code = [part for path in paths for part in with_helpers(path)] if program == "git" else paths
    limits = [str(settings.PROGRAM_MEMORY_MIB * 1024), str(MAX_FILE_BYTES // 512)]
    with folders.scratch() as home, ExitStack() as stack:
        search_path = os.pathsep.join([*(str(path.parent) for path in paths), "/usr/bin", "/bin"])
        variables = {"PATH": search_path, "HOME": str(home), "TMPDIR": str(home), **_DEFAULTS, **environment}
        stdout = stack.enter_context(output.open("wb")) if output else PIPE
        with _process_group() as group:
            process = Confinement(code, readable, [folder, home, *writable], ports).call(
                lambda: Popen(
                    ["/bin/sh", "-c", _LIMITED, program, *limits, paths[0], *arguments],
                    cwd=folder,
                    env=variables,
                    stdin=PIPE,
                    stdout=stdout,
                    stderr=PIPE,
                    bufsize=0,
                    process_group=group,
                    umask=0o077,
                )
            )
            stack.enter_context(process)
            try:
                finished = _communicate(program, process, given, time.monotonic() + seconds)
            except subprocess.TimeoutExpired:
                raise SourceError(Reason.LIMIT_EXCEEDED, f"{program} did not finish within {seconds:g} s.") from None
    _raise_for_limits(program, finished)
    return finished


@contextmanager
def _process_group() -> Iterator[int]:
    """Killed afterwards, or by its leader when our end of the pipe closes: however this process ends."""
    command = ["/bin/sh", "-c", "read -r line; kill -s KILL 0"]
    with Popen(command, env={}, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, process_group=0) as leader:
        try:
            yield leader.pid
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(leader.pid, signal.SIGKILL)


def _communicate(program: Program, process: Popen[bytes], given: bytes, deadline: float) -> Finished:
    """Popen's own would keep any amount of output."""
    assert process.stdin
    assert process.stderr
    unsent, stdout, stderr = memoryview(given), bytearray(), bytearray()
    os.set_blocking(process.stdin.fileno(), False)
    with selectors.DefaultSelector() as selector:
        selector.register(process.stdin, selectors.EVENT_WRITE)
        selector.register(process.stderr, selectors.EVENT_READ, stderr)
        if process.stdout:
            selector.register(process.stdout, selectors.EVENT_READ, stdout)
        while selector.get_map():
            if time.monotonic() > deadline:
                raise subprocess.TimeoutExpired(program, 0)
            for key, _ in selector.select(deadline - time.monotonic()):
                if key.data is None:
                    unsent = _send(key.fd, unsent)
                    if not unsent:
                        selector.unregister(key.fd)
                        process.stdin.close()
                elif chunk := os.read(key.fd, 65536):
                    key.data.extend(chunk)
                else:
                    selector.unregister(key.fd)
            # The start says why a program crashed, and the end why it gave up.
            del stderr[KEPT_STDERR_BYTES // 2 : -KEPT_STDERR_BYTES // 2]
            if len(stdout) > MAX_OUTPUT_BYTES:
                raise SourceError(Reason.LIMIT_EXCEEDED, f"{program} printed more than {MAX_OUTPUT_BYTES // MIB} MiB.")
    return Finished(process.wait(deadline - time.monotonic()), bytes(stdout), stderr.decode(errors="replace"))


def _send(pipe: int, unsent: memoryview) -> memoryview:
    try:
        return unsent[os.write(pipe, unsent) :]
    except BrokenPipeError:
        return unsent[:0]


def _raise_for_limits(program: Program, finished: Finished) -> None:
    if not finished.code:
        return
    said = finished.stderr.lower()
    if "out of memory" in said or "cannot allocate memory" in said:
        raise SourceError(
            Reason.LIMIT_EXCEEDED, f"{program} needed more than {settings.PROGRAM_MEMORY_MIB} MiB of memory."
        )
    if finished.code == -signal.SIGXFSZ or "file too large" in said:
        raise SourceError(Reason.LIMIT_EXCEEDED, f"{program} wrote a file of more than {MAX_FILE_BYTES // MIB} MiB.")
