"""URLs in the form in which they are compared and reached.

A match hands out credentials, so whatever git, curl or a server might read differently from us is refused.
"""

import re
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address
from urllib.parse import unquote

from controlplane.sources.errors import Reason, SourceError

_PORTS = {"https": 443, "http": 80, "ssh": 22, "oci": 443}
_USER = r"(?P<user>\w[\w.-]*)@"
_HOST = r"(?P<host>\w[\w.-]*|\[[0-9a-fA-F:.]+\])"
_URL = re.compile(
    rf"(?P<scheme>[a-zA-Z]+)://(?:{_USER})?{_HOST}(?::(?P<port>[0-9]{{1,5}}))?(?P<path>[/?#].*)?", re.ASCII
)
_SCP_STYLE = re.compile(rf"{_USER}{_HOST}:(?P<path>[^:]*)", re.ASCII)
_NUMERIC_HOST = re.compile(r"\[.*|(.*\.)?(\d+|0x[0-9a-f]*)\.?")
# Some servers drop what follows a semicolon or a NUL, and blanks.
_PARENT = re.compile(r"(?:^|/)\s*\.\.\s*(?:$|[/;?#\0])")
_MOST_DECODINGS = 3


@dataclass(frozen=True)
class Location:
    scheme: str
    user: str
    host: str
    port: int
    segments: tuple[str, ...]

    @property
    def origin(self) -> tuple[str, str, int]:
        return self.scheme, self.host, self.port

    @property
    def path(self) -> str:
        return "/".join(self.segments).removesuffix(".git")

    def covers(self, other: "Location") -> bool:
        """As a prefix, on whole segments. Escapes are compared as they are written."""
        start = "/".join(other.segments[: len(self.segments)]).removesuffix(".git")
        return self.origin == other.origin and self.user in ("", other.user) and self.path == start


def locate(url: str) -> Location:
    """Raises ValueError, whose text never quotes the URL, since that may hold a password."""
    match = _URL.fullmatch(url) or _SCP_STYLE.fullmatch(url)
    parts = match.groupdict("") if match else {}
    scheme = parts.get("scheme", "ssh").lower()
    if (parts.get("user") and scheme != "ssh") or (not match and re.match(r"\w+://[^/]*@", url)):
        raise ValueError("must hold no credentials")
    host = parts.get("host", "").lower()
    if not match or scheme not in _PORTS or not url.isprintable() or url != url.strip() or _is_odd_address(host):
        raise ValueError("must look like https://host/path, with https, http, ssh or oci, or like git@host:path")
    port = int(parts.get("port") or _PORTS[scheme])
    if not 0 < port < 65536:
        raise ValueError("must have a port from 1 to 65535")
    # Over SSH, ? and # are part of the path.
    path = parts["path"] if scheme == "ssh" else re.split("[?#]", parts["path"])[0]
    if _may_climb(path):
        raise ValueError("must hold no .. and no backslash, escaped or not")
    path = path.removeprefix("/").rstrip("/")
    return Location(scheme, parts["user"], host.strip("[]"), port, tuple(path.split("/")) if path else ())


def locate_source(url: str) -> Location:
    try:
        return locate(url)
    except ValueError as error:
        raise SourceError(Reason.NOT_ALLOWED, f"A source's URL {error}.") from None


def _is_odd_address(host: str) -> bool:
    """Such as 0x7f.1, which is an address to some programs and a name to others."""
    with suppress(ValueError):
        return ip_address(host.strip("[]")).version == 4 and host.startswith("[")
    return _NUMERIC_HOST.fullmatch(host) is not None


def _may_climb(path: str) -> bool:
    """Each proxy on the way may decode it once more."""
    for _ in range(_MOST_DECODINGS):
        path = unquote(path)
    return "\\" in path or bool(_PARENT.search(path)) or unquote(path) != path
