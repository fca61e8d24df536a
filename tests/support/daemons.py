"""A server program that a test starts on loopback."""

import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from controlplane.stack.home import free_port, is_free


class Daemon:
    """`stop` and `start` keep the port; `close`, or leaving a `with`, ends it. Without the program, the test skips."""

    def __init__(self, program):
        self.program = shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin")
        if not self.program:
            pytest.skip(f"{program} is not installed")
        self.folder = Path(tempfile.mkdtemp(prefix="controlplane-server-"))
        self.port = free_port()
        self.arguments = []

    def start(self):
        log = self.folder / "log"
        log.write_text("")
        with log.open("a") as file:
            self.process = subprocess.Popen([self.program, *self.arguments], stdout=file, stderr=file)
        deadline = time.monotonic() + 30
        while "listening on" not in log.read_text() or is_free(self.port):
            assert self.process.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.02)

    def stop(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        self.stop()
        shutil.rmtree(self.folder)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
