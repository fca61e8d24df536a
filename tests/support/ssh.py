"""A Git repository behind a real sshd on loopback."""

import getpass
import os
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

from benchmarks.git_server import GitRepository
from controlplane.sources.access import Access
from controlplane.stack.home import LOOPBACK
from tests.support.daemons import Daemon


def key_pair():
    key = Ed25519PrivateKey.generate()
    private = key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption())
    return private.decode(), key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()


class SshServer(Daemon, GitRepository):
    def __init__(self):
        Daemon.__init__(self, "sshd")
        path = self.folder / "shop.git"
        GitRepository.__init__(self, path, f"ssh://{getpass.getuser()}@localhost:{self.port}{path}")
        (host_key, self.host_key), (key, public) = key_pair(), key_pair()
        self.access = Access("loopback", ssh_key=key, known_hosts=f"[localhost]:{self.port} {self.host_key}\n")
        (self.folder / "host").touch(mode=0o600)
        (self.folder / "host").write_text(host_key)
        (self.folder / "authorized").write_text(
            f'restrict,command="git-shell -c \\"$SSH_ORIGINAL_COMMAND\\"" {public}\n'
        )
        options = {
            "ListenAddress": f"{LOOPBACK}:{self.port}",
            "HostKey": self.folder / "host",
            "AuthorizedKeysFile": self.folder / "authorized",
            "AuthenticationMethods": "publickey",
            "AcceptEnv": "GIT_PROTOCOL",
            "KexAlgorithms": "curve25519-sha256",
            "StrictModes": "no",
            "PidFile": "none",
        }
        self.arguments = ["-D", "-e", "-f", "/dev/null", *(f"-o{name}={value}" for name, value in options.items())]
        if os.geteuid() == 0:
            # As root, sshd needs the empty folder that its service would make.
            Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)
        self.start()

    def access_for(self, url):
        return self.access
