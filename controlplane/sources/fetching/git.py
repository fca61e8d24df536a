"""Runs git, with none of the machine's configuration and only one URL's credentials."""

import shlex
import ssl
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from controlplane.sources.access import AccessFor
from controlplane.sources.errors import Reason, SourceError
from controlplane.sources.fetching import credentials, git_failures, limits, web
from controlplane.sources.fetching.addresses import Route, route_to
from controlplane.sources.fetching.connections import exchange
from controlplane.sources.fetching.wording import shown_url
from controlplane.sources.programs import folders, running

_CONFIG = {
    "gc.auto": "0",
    "maintenance.auto": "false",
    # A pack stays one file, so the limit on a file's size bounds the fetch.
    "fetch.unpackLimit": "1",
    "pack.threads": "1",
    "http.followRedirects": "false",
    "http.proxyAuthMethod": "basic",
    "http.lowSpeedLimit": "1",
    "http.lowSpeedTime": "60",
}


def _environment(config: Mapping[str, str]) -> dict[str, str]:
    """Not arguments, which every user of the machine can read."""
    environment = {
        "GIT_CONFIG_GLOBAL": "/dev/null",
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_TERMINAL_PROMPT": "0",
        "GIT_NO_REPLACE_OBJECTS": "1",
        "GIT_DIR": ".",
        "LC_ALL": "C",
        "GIT_CONFIG_COUNT": str(len(config)),
    }
    for number, (key, value) in enumerate(config.items()):
        environment |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return environment


def run_locally(folder: Path, arguments: Sequence[str], given: bytes = b"") -> bytes | None:
    """Its output, or None if it failed."""
    finished = running.run("git", arguments, folder=folder, given=given, environment=_environment(_CONFIG))
    return None if finished.code else finished.stdout


class Remote:
    def __init__(self, url: str, access_for: AccessFor) -> None:
        self.url = url
        self.access = access_for(url)
        self._access_for = access_for

    def refs(self, options: Sequence[str], patterns: Sequence[str] = ()) -> dict[str, str]:
        """The id of each ref; an annotated tag gives its commit's."""
        with folders.scratch() as folder:
            listed = self.run(folder, ["ls-remote", *options], patterns, limits.ASK_SECONDS)
        lines = (line.partition("\t") for line in listed.decode(errors="replace").split("\n"))
        ids = {name: found for found, _, name in lines if name}
        return {name: ids.get(f"{name}^{{}}", found) for name, found in ids.items() if not name.endswith("^{}")}

    def run(self, folder: Path, command: Sequence[str], refs: Sequence[str], seconds: float) -> bytes:
        started = time.monotonic()
        try:
            return self._run(folder, command, refs, seconds)
        except git_failures.RedirectedError:
            moved = self._moved_to()
        except SourceError as error:
            # A slow server may recover, which a program past its limit will not.
            if error.reason is Reason.LIMIT_EXCEEDED and time.monotonic() - started >= seconds:
                raise limits.too_slow(shown_url(self.url), seconds) from None
            raise
        # GitLab redirects so. Any other target may be somebody else's repository, and is for the user to choose.
        if moved == f"{self.url.rstrip('/')}.git":
            return Remote(moved, self._access_for)._run(folder, command, refs, seconds)
        if moved:
            raise SourceError(Reason.NOT_FOUND, f"{shown_url(self.url)} has moved to {shown_url(moved)}. Use that URL.")
        problem = "redirects to something that is not a Git repository, such as a page for signing in."
        raise SourceError(Reason.NOT_FOUND, f"{shown_url(self.url)} {problem}")

    def _moved_to(self) -> str:
        """git does not say where to."""
        url = f"{self.url.rstrip('/')}/info/refs?service=git-upload-pack"
        headers = {"Authorization": header} if (header := credentials.basic(self.access)) else {}
        location = exchange("GET", url, self.access, headers, limits.MIB).headers.get("Location", "")
        target = web.resolved(url, location).partition("?")[0]
        return target.removesuffix("/info/refs") if location and target.endswith("/info/refs") else ""

    def _run(self, folder: Path, command: Sequence[str], refs: Sequence[str], seconds: float) -> bytes:
        route = route_to(self.url, self.access)
        with folders.scratch() as private:
            for environment in (
                self._over_ssh(route, private) if route.scheme == "ssh" else [self._over_http(route, private)]
            ):
                finished = running.run(
                    "git",
                    [*command, "--", self.url, *refs],
                    folder=folder,
                    environment=environment | {"GIT_ALLOW_PROTOCOL": route.scheme},
                    readable=[private, *map(Path, filter(None, [ssl.get_default_verify_paths().cafile]))],
                    ports=[route.first_port],
                    seconds=seconds,
                )
                if not finished.code:
                    return finished.stdout
                if "ssh: connect to host" not in finished.stderr:
                    break
        said = finished.stderr.replace(str(private), "").replace(str(folder), "")
        raise git_failures.explained(said, self.url, self.access)

    def _over_http(self, route: Route, private: Path) -> dict[str, str]:
        pinned = ",".join(f"[{one}]" if ":" in one else one for one in route.addresses)
        config = {"http.proxy": route.proxy, "http.curloptResolve": f"*:{route.first_port}:{pinned}"}
        if header := credentials.basic(self.access):
            config["http.extraHeader"] = f"Authorization: {header}"
        if self.access.certificate_authority:
            config["http.sslCAInfo"] = _written(private / "authority", self.access.certificate_authority)
        elif trusted := ssl.get_default_verify_paths().cafile:
            # Git trusts what charts do, so SSL_CERT_FILE counts for both.
            config["http.sslCAInfo"] = trusted
        return _environment(_CONFIG | config)

    def _over_ssh(self, route: Route, private: Path) -> Iterator[dict[str, str]]:
        """One try for each address: confined, ssh cannot resolve a name."""
        for value, name in ((self.access.ssh_key, "an SSH key"), (self.access.known_hosts, "known hosts")):
            if not value.strip():
                raise SourceError(Reason.UNAUTHORIZED, f"The repository {self.access.repository} needs {name} for SSH.")
        options = {
            "BatchMode": "yes",
            "StrictHostKeyChecking": "yes",
            "Port": route.port,
            "HostKeyAlias": route.host if route.port == 22 else f"[{route.host}]:{route.port}",
            "UpdateHostKeys": "no",
            "CheckHostIP": "no",
            "GlobalKnownHostsFile": "/dev/null",
            "UserKnownHostsFile": f'"{_written(private / "known_hosts", self.access.known_hosts)}"',
            "IdentityFile": f'"{_written(private / "key", self.access.ssh_key)}"',
            "IdentitiesOnly": "yes",
            "IdentityAgent": "none",
            "PreferredAuthentications": "publickey",
            "ConnectTimeout": limits.CONNECT_SECONDS,
            "ServerAliveInterval": 20,
        }
        command = ["ssh", "-F", "/dev/null", *(f"-o{name}={value}" for name, value in options.items())]
        for address in route.addresses:
            ssh = shlex.join([*command, f"-oHostName={address.replace('%', '%%')}"])
            yield _environment(_CONFIG) | {"GIT_SSH_COMMAND": ssh, "GIT_SSH_VARIANT": "ssh"}


def _written(file: Path, text: str) -> str:
    """ssh refuses a key with a byte order mark, CRLF or no last newline."""
    file.touch(mode=0o600)
    file.write_bytes("".join(f"{line.strip()}\n" for line in text.lstrip("\ufeff").strip().splitlines()).encode())
    return str(file)
