"""Talks to a process, and makes sure that it and all that it started come to an end."""

import os
import selectors
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from subprocess import DEVNULL, PIPE, Popen, TimeoutExpired

KEPT_STDERR_BYTES = 64 * 1024


class TooMuchOutput(Exception):
    pass


@dataclass(frozen=True)
class Finished:
    code: int
    stdout: bytes
    stderr: str


@contextmanager
def process_group() -> Iterator[int]:
    """Killed afterwards, or by its leader when our end of the pipe closes: however this process ends."""
    command = ["/bin/sh", "-c", "read -r line; kill -s KILL 0"]
    leader = Popen(command, env={}, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, process_group=0)
    try:
        yield leader.pid
    finally:
        kill(leader.pid)
        leader.communicate()
        # As a container's first process, we inherit the helpers that the kill orphaned.
        with suppress(ChildProcessError):
            while True:
                os.waitpid(-leader.pid, 0)


def kill(group: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)


def communicate(process: Popen[bytes], given: bytes, seconds: float, most_bytes: int) -> Finished:
    """Popen's own would keep any amount of output. Raises TimeoutExpired or TooMuchOutput."""
    assert process.stdin
    assert process.stderr
    deadline = time.monotonic() + seconds
    unsent, stdout, stderr = memoryview(given), bytearray(), bytearray()
    os.set_blocking(process.stdin.fileno(), False)
    with selectors.DefaultSelector() as selector:
        selector.register(process.stdin, selectors.EVENT_WRITE)
        selector.register(process.stderr, selectors.EVENT_READ, stderr)
        if process.stdout:
            selector.register(process.stdout, selectors.EVENT_READ, stdout)
        while selector.get_map():
            if time.monotonic() > deadline:
                raise TimeoutExpired(process.args, seconds)
            for key, _ in selector.select(deadline - time.monotonic()):
                if key.data is None:
                    if not (unsent := _send(key.fd, unsent)):
                        selector.unregister(key.fd)
                        process.stdin.close()
                elif chunk := os.read(key.fd, 65536):
                    key.data.extend(chunk)
                else:
                    selector.unregister(key.fd)
            # The start says why a program crashed, and the end why it gave up.
            del stderr[KEPT_STDERR_BYTES // 2 : -KEPT_STDERR_BYTES // 2]
            if len(stdout) > most_bytes:
                raise TooMuchOutput
    return Finished(process.wait(deadline - time.monotonic()), bytes(stdout), stderr.decode(errors="replace"))


def _send(pipe: int, unsent: memoryview) -> memoryview:
    try:
        return unsent[os.write(pipe, unsent) :]
    except BrokenPipeError:
        return unsent[:0]
