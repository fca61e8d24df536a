"""A stack's folder: its lock, its secrets and its ports, which all survive a restart."""

import base64
import fcntl
import json
import os
import random
import secrets
import shlex
import socket
import sys
import tempfile
from pathlib import Path

from controlplane.stack.errors import StackError

LOOPBACK = "127.0.0.1"
# Below the range that kernels hand to outgoing connections, so a port stays free while its server restarts.
PORT_RANGE = (20000, 32000)
# What the latest bootstrap could not do, for `up` to print.
WARNINGS = "run/warnings"


def default_directory() -> Path:
    data = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share")
    return Path(os.environ.get("CONTROLPLANE_DIR") or data / "controlplane")


def is_free(port: int) -> bool:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError:
        return False
    return True


def free_port() -> int:
    """The next one is free too."""
    while not (is_free(port := random.randrange(*PORT_RANGE)) and is_free(port + 1)):
        pass
    return port


class Home:
    def __init__(self, directory: Path) -> None:
        self.path = directory.expanduser().absolute()
        self._ports: dict[str, int] = {}

    def acquire(self) -> None:
        """Held until this process ends, however it ends."""
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock = (self.path / "lock").open("a+")
        except OSError as error:
            raise StackError(f"Cannot use {self.path} as the stack's folder: {error.strerror}.") from None
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StackError(
                f"`controlplane up` is already running in {self.path} (process {self.read('lock')}). "
                "Stop it first, or give this one another --dir."
            ) from None
        self._lock.truncate(0)
        print(os.getpid(), end="", file=self._lock, flush=True)

    def folder(self, name: str) -> Path:
        (self.path / name).mkdir(mode=0o700, exist_ok=True)
        return self.path / name

    def read(self, name: str) -> str:
        try:
            return (self.path / name).read_text()
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return ""

    def write(self, name: str, text: str) -> Path:
        """Whole or not at all, and readable by its owner alone."""
        path = self.path / name
        path.parent.mkdir(mode=0o700, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as draft:
            draft.write(text)
            draft.flush()
            os.fsync(draft.fileno())
        return Path(draft.name).replace(path)

    def secret(self, name: str) -> str:
        """32 random bytes in URL-safe base64, made on first use."""
        if not self.read(f"secrets/{name}"):
            self.write(f"secrets/{name}", base64.urlsafe_b64encode(secrets.token_bytes(32)).decode())
        return self.read(f"secrets/{name}")

    def password(self, name: str) -> str:
        """Letters and digits alone, so that it needs no quoting anywhere."""
        return "".join(filter(str.isalnum, self.secret(name)))[:24]

    def port(self, name: str) -> int:
        """That of the last run if it is still free, so that copied kubeconfigs keep working."""
        if name not in self._ports:
            known = json.loads(self.read("run/ports.json") or "{}")
            port = known.pop(name, None)
            while port is None or port in known.values() or not is_free(port):
                port = free_port()
            self._ports[name] = port
            self.write("run/ports.json", json.dumps(known | {name: port}))
        return self._ports[name]

    def publish_settings(self, variables: dict[str, str]) -> None:
        self.write("run/settings.json", json.dumps(variables))

    def published_settings(self) -> dict[str, str]:
        """What lets other `controlplane` commands reach this stack."""
        variables: dict[str, str] = json.loads(self.read("run/settings.json") or "{}")
        return variables

    def command(self, *arguments: str) -> str:
        """A line for the person's shell that runs one of our commands on this stack."""
        # A command that brings either of these does not look for a stack.
        unset = [f"-u{name}" for name in ("DATABASE_URL", "CONTROLPLANE_SECRET_KEY") if name in os.environ]
        program = ["env", *unset, f"CONTROLPLANE_DIR={self.path}", sys.executable, "-m", "controlplane"]
        return shlex.join([*program, *arguments])
