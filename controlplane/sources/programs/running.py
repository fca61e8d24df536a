"""Runs a program on untrusted content: confined, and bounded in time, memory and output."""

import errno
import os
import re
import signal
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from subprocess import PIPE, Popen, TimeoutExpired
from typing import Any

from django.conf import settings

from controlplane.sources.errors import Reason, SourceError
from controlplane.sources.programs import folders, locating, processes
from controlplane.sources.programs.confinement import Confinement, with_helpers
from controlplane.sources.programs.locating import Program
from controlplane.sources.programs.processes import Finished

__all__ = ["Finished", "run"]

MIB = 1024 * 1024
MAX_OUTPUT_BYTES = 128 * MIB
MAX_FILE_BYTES = 1024 * MIB
# In one process, so that a burst of plans cannot take all memory. git mostly waits, and is not counted.
MOST_RENDERERS = 8

# Limits belong to a whole process, so a shell sets them between the fork and the program.
_LIMITED = '{ ulimit -c 0; ulimit -d "$1"; ulimit -f "$2"; } 2>/dev/null; shift 2; exec "$@"'
_CANNOT_EXECUTE = (126, 127)
# In the words of Go's runtime and of git. A chart's own message begins otherwise.
_OUT_OF_MEMORY = re.compile(
    r"^fatal(?: error)?: .*(?:out of memory|cannot allocate memory)"
    # Go's collector does not check what it gets when it asks for memory itself.
    r"|\ASIGSEGV: .*\n.* addr=0x0\n\ngoroutine 0 .*\nruntime\.",
    re.I | re.M,
)
_FILE_TOO_LARGE = re.compile(rf": file too large$|^error: .* died of signal {signal.SIGXFSZ:d}$", re.I | re.M)

_renderers = threading.Semaphore(MOST_RENDERERS)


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
    """It starts in `folder`, which it may read and write, and opens TCP connections to `ports` alone.

    It cannot look up a name, so give it addresses. git finds ssh if GIT_SSH_COMMAND is set.
    """
    paths = [locating.path_of(program), *([locating.path_of("ssh")] if "GIT_SSH_COMMAND" in environment else [])]
    code = [part for path in paths for part in with_helpers(path)]
    limits = [str(settings.PROGRAM_MEMORY_MIB * 1024), str(MAX_FILE_BYTES // 512)]
    with ExitStack() as stack:
        if program != "git":
            stack.enter_context(_renderers)
        home = stack.enter_context(folders.scratch())
        with _starting(program):
            group = stack.enter_context(processes.process_group())
            start: Callable[[], Popen[Any]] = partial(
                Popen,
                ["/bin/sh", "-c", _LIMITED, program, *limits, str(paths[0]), *arguments],
                cwd=folder,
                env={**_basic_environment(paths, home), **environment},
                stdin=PIPE,
                stdout=stack.enter_context(output.open("wb")) if output else PIPE,
                stderr=PIPE,
                process_group=group,
                umask=0o077,
            )
            confinement = Confinement(code, readable, [folder, home, *writable], ports, group)
            process = stack.enter_context(confinement.call(start))
        stack.callback(processes.kill, group)
        with suppress(OSError):
            # When the machine runs out of memory, the kernel should pick it and not us.
            Path(f"/proc/{process.pid}/oom_score_adj").write_text("1000")
        try:
            finished = processes.communicate(process, given, seconds, MAX_OUTPUT_BYTES)
        except TimeoutExpired:
            raise _exceeded(f"{program} did not finish within {seconds:g} s.") from None
        except processes.TooMuchOutput:
            raise _exceeded(f"{program} printed more than {MAX_OUTPUT_BYTES // MIB} MiB.") from None
    if finished.code:
        _raise_unless_its_own_failure(program, finished)
    return finished


def _basic_environment(paths: Sequence[Path], home: Path) -> dict[str, str]:
    return {
        "PATH": os.pathsep.join([*(str(path.parent) for path in paths), "/usr/bin", "/bin"]),
        "HOME": str(home),
        "TMPDIR": str(home),
        "LC_ALL": "C",
        # A run is short, and collecting less often saves a sixth to a third of its time.
        "GOGC": "400",
        # Or Go would let garbage grow past the limit.
        "GOMEMLIMIT": f"{settings.PROGRAM_MEMORY_MIB * 2 // 3}MiB",
        # git gives up on a configuration file that it may not read.
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_ATTR_NOSYSTEM": "1",
    }


@contextmanager
def _starting(program: Program) -> Iterator[None]:
    try:
        yield
    except ValueError:
        raise SourceError(Reason.RENDER_FAILED, f"{program} cannot be given a NUL or an invalid character.") from None
    except OSError as error:
        if error.errno == errno.E2BIG:
            raise _exceeded(f"The arguments for {program} are too long.") from None
        raise SourceError(Reason.PROGRAM_MISSING, f"The server cannot start {program}: {error.strerror}.") from None


def _raise_unless_its_own_failure(program: Program, finished: Finished) -> None:
    if finished.code in _CANNOT_EXECUTE:
        raise SourceError(
            Reason.PROGRAM_MISSING,
            f"The server's {program} cannot start confined. It must be the program itself, not a wrapper or a shim.",
        )
    if finished.code == -signal.SIGKILL:
        # That may be no fault of this source, so it is tried again.
        raise SourceError(Reason.FETCH_FAILED, f"{program} was killed. The server may have run out of memory.")
    if finished.code != 1 and _OUT_OF_MEMORY.search(finished.stderr):
        raise _exceeded(f"{program} needed more than {settings.PROGRAM_MEMORY_MIB} MiB of memory.")
    if finished.code == -signal.SIGXFSZ or _FILE_TOO_LARGE.search(finished.stderr):
        raise _exceeded(f"{program} wrote a file of more than {MAX_FILE_BYTES // MIB} MiB.")


def _exceeded(message: str) -> SourceError:
    return SourceError(Reason.LIMIT_EXCEEDED, message)
