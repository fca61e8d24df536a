"""Starts processes, restarts those that die, and stops them all."""

import ctypes
import os
import pwd
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from controlplane.stack.errors import StackError
from controlplane.stack.home import Home

START_SECONDS = 120
LONGEST_RESTART_DELAY = 15
# A process that lived this long is restarted at once.
STEADY_SECONDS = 10
LARGEST_LOG_BYTES = 50 * 1024 * 1024
_PR_SET_PDEATHSIG = 1


@dataclass(frozen=True)
class Service:
    name: str
    command: Sequence[str | Path]
    is_ready: Callable[[], bool] = lambda: True
    environment: Mapping[str, str] = field(default_factory=dict)
    directory: Path | None = None
    account: pwd.struct_passwd | None = None
    stop_signal: signal.Signals = signal.SIGTERM
    stop_seconds: float = 10


@dataclass
class _Process:
    service: Service
    popen: subprocess.Popen[bytes]
    started: float = field(default_factory=time.monotonic)
    restart_delay: float = 0
    restart_at: float | None = None

    def kill_group(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.popen.pid, signal.SIGKILL)


class Supervisor:
    """Use it from one long-lived thread: Linux ties a child's parent-death signal to the thread."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._processes: dict[str, _Process] = {}
        self._stages: list[list[str]] = []

    def start(self, *services: Service) -> None:
        """Start the services together and wait until all are ready."""
        self._stages.append([service.name for service in services])
        for service in services:
            self._processes[service.name] = _Process(service, self._spawn(service))
        deadline = time.monotonic() + START_SECONDS
        waiting = list(services)
        while waiting:
            waiting = [service for service in waiting if not service.is_ready()]
            for service in services:
                if self._processes[service.name].popen.poll() is not None:
                    raise self._failure(service, "stopped while starting")
            if waiting and time.monotonic() > deadline:
                raise self._failure(waiting[0], f"was not ready within {START_SECONDS} s")
            time.sleep(0.1)

    def run(self, service: Service) -> None:
        """Run a one-off program to its end."""
        process = _Process(service, self._spawn(service))
        try:
            if process.popen.wait():
                raise self._failure(service, "failed")
        finally:
            self._stop([process])

    def restart_dead(self) -> None:
        now = time.monotonic()
        for name, process in self._processes.items():
            if process.popen.poll() is None:
                continue
            if process.restart_at is None:
                # Its children may still hold the port.
                process.kill_group()
                was_steady = now - process.started > STEADY_SECONDS
                delay = 0 if was_steady else min(2 * process.restart_delay + 0.5, LONGEST_RESTART_DELAY)
                process.restart_delay, process.restart_at = delay, now + delay
                print(
                    f"{name} exited with code {process.popen.returncode} and is being restarted; "
                    f"see {self._log(process.service)}",
                    flush=True,
                )
            if now >= process.restart_at:
                service = process.service
                self._processes[name] = _Process(service, self._spawn(service), now, process.restart_delay)

    def stop(self) -> None:
        """In reverse order, so that nothing loses a server that it still needs."""
        while self._stages:
            self._stop([self._processes.pop(name) for name in self._stages.pop() if name in self._processes])

    def stop_one(self, name: str) -> None:
        self._stop([self._processes.pop(name)])

    def _stop(self, processes: list[_Process]) -> None:
        started = time.monotonic()
        for process in processes:
            process.popen.send_signal(process.service.stop_signal)
        for process in processes:
            with suppress(subprocess.TimeoutExpired):
                process.popen.wait(max(0, started + process.service.stop_seconds - time.monotonic()))
            if process.restart_at is None:
                process.kill_group()
            process.popen.wait()
            (self._home.path / f"run/{process.service.name}.pid").unlink(missing_ok=True)

    def _log(self, service: Service) -> Path:
        return self._home.folder("logs") / f"{service.name}.log"

    def _spawn(self, service: Service) -> subprocess.Popen[bytes]:
        log = self._log(service)
        if log.exists() and log.stat().st_size > LARGEST_LOG_BYTES:
            log.replace(log.with_suffix(".log.1"))
        identity: dict[str, Any] = {}
        if service.account:
            identity = {"user": service.account.pw_uid, "group": service.account.pw_gid, "extra_groups": []}
        try:
            with log.open("ab") as output:
                popen = subprocess.Popen(
                    service.command,
                    cwd=service.directory or self._home.path,
                    env=service.environment,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                    preexec_fn=_end_with_parent(service.stop_signal),
                    **identity,
                )
        except OSError as error:
            raise StackError(f"Cannot start {service.name}: {error}") from None
        self._home.write(f"run/{service.name}.pid", str(popen.pid))
        return popen

    def _failure(self, service: Service, what: str) -> StackError:
        log = self._log(service)
        tail = "\n".join(line[:600] for line in log.read_text(errors="replace").splitlines()[-8:])
        return StackError(f"{service.name} {what}. The end of {log}:\n{tail}")


def _end_with_parent(stop_signal: signal.Signals) -> Callable[[], Any] | None:
    """So that even a launcher that is killed outright leaves no server behind."""
    if sys.platform != "linux":
        return None
    prctl = ctypes.CDLL(None).prctl
    return lambda: prctl(_PR_SET_PDEATHSIG, int(stop_signal))
