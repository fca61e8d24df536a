"""What a program may reach, and how it is started so that it can reach nothing else."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from django.conf import settings

from controlplane.sources.errors import Reason, SourceError
from controlplane.sources.programs import landlock, seccomp

T = TypeVar("T")

# Neither all of /usr nor all of /etc: applications and their keys are kept there too.
_CODE = ("bin", "lib", "lib64", "libexec")
_SYSTEM_CODE = [*(Path(top, name) for top in ("/", "/usr", "/usr/local") for name in _CODE), Path("/nix/store")]
_SYSTEM_DATA = [Path(name) for name in ("/etc/ld.so.cache", "/usr/share/zoneinfo", "/dev/urandom")]
_FOR_CONNECTIONS = [
    *(Path("/etc", name) for name in ("passwd", "nsswitch.conf", "gnutls", "crypto-policies")),
    *(Path("/etc/ssl", name) for name in ("certs", "cert.pem", "ca-bundle.pem", "openssl.cnf")),
    *(Path("/etc/pki", name) for name in ("ca-trust", "tls/certs", "tls/openssl.cnf")),
    *(Path(top, "ca-certificates") for top in ("/etc", "/usr/share", "/usr/local/share", "/var/lib")),
    Path("/usr/share/crypto-policies"),
]


@dataclass(frozen=True)
class Confinement:
    programs: Sequence[Path]
    readable: Sequence[Path]
    writable: Sequence[Path]
    ports: Sequence[int]
    process_group: int

    def call(self, start: Callable[[], T]) -> T:
        """In a thread that confines itself and then ends. What it starts inherits that, at no cost of a fork."""
        if not (is_available() or settings.ALLOW_UNCONFINED):
            raise SourceError(
                Reason.PROGRAM_MISSING,
                "The server cannot confine the programs that read a source: that needs Landlock (Linux 5.13 or later). "
                "Where every source is trusted, set CONTROLPLANE_ALLOW_UNCONFINED=true.",
            )
        with ThreadPoolExecutor(1, "confined") as thread:
            return thread.submit(self._confine_and_call, start).result()

    def _confine_and_call(self, start: Callable[[], T]) -> T:
        if seccomp.is_supported():
            seccomp.restrict_thread(bool(self.ports), self.process_group)
        if is_available():
            landlock.restrict_thread(self._rights(), self.ports)
        return start()

    def _rights(self) -> list[tuple[Path, int]]:
        code = [*_SYSTEM_CODE, *self.programs]
        data = [*_SYSTEM_DATA, *self.readable, *(_FOR_CONNECTIONS if self.ports else ())]
        return [
            *((path, landlock.RUN) for path in code),
            *((path, landlock.READ) for path in data),
            *((path, landlock.WRITE) for path in (*self.writable, Path("/dev/null"))),
        ]


def is_available() -> bool:
    return seccomp.is_supported() and landlock.version() > 0


def with_helpers(program: Path) -> list[Path]:
    """Its libraries, helpers and certificates lie beside it, wherever it was installed."""
    prefix = program.resolve().parents[1]
    return [program, *(prefix / name for name in (*_CODE, "share/git-core", "ssl/cacert.pem", "ssl/openssl.cnf"))]
