"""Real Git repositories on loopback, served by `git http-backend`."""

import gzip
import itertools
import os
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.loopback import Reply, Request, Server
from controlplane.stack import git_http

_GIT = Path(shutil.which("git") or "git")
_ENVIRONMENT = git_http.WITHOUT_CONFIGURATION | {
    "PATH": os.environ["PATH"],
    "GIT_COMMITTER_NAME": "Developer",
    "GIT_COMMITTER_EMAIL": "developer@example.com",
}
_numbers = itertools.count(1)


@dataclass(frozen=True)
class Link:
    target: str


@dataclass(frozen=True)
class Submodule:
    commit: str = "1" * 40


# None removes a file or a folder.
Files = Mapping[str, str | bytes | Link | Submodule | None]


class GitRepository:
    def __init__(self, path: Path, url: str, *options: str) -> None:
        self.path = path
        self.url = url
        path.mkdir(parents=True)
        self.git("init", "--bare", "--template=", "--initial-branch=main", *options)

    def git(self, *arguments: str, given: bytes = b"") -> str:
        command = ["git", "-c", "core.fsync=none", *arguments]
        finished = subprocess.run(command, cwd=self.path, env=_ENVIRONMENT, input=given, capture_output=True)
        if finished.returncode:
            raise RuntimeError(finished.stderr.decode())
        return finished.stdout.decode().strip()

    def commit(self, files: Files, message: str = "Change", author: str = "Developer", branch: str = "main") -> str:
        """Changes those files and keeps the rest. A new branch starts from main. Returns the commit's id."""
        stream = f"commit refs/heads/{branch}\nmark :1\n".encode()
        stream += f"committer {author} <developer@example.com> {1_700_000_000 + next(_numbers)} +0000\n".encode()
        stream += _data(message.encode())
        if parent := next((name for name in (branch, "main") if (self.path / "refs/heads" / name).exists()), None):
            stream += f"from refs/heads/{parent}^0\n".encode()
        stream += b"".join(_change(path, content) for path, content in files.items())
        return self.git("fast-import", "--quiet", given=stream + b"\nget-mark :1\n")

    def branch(self, name: str, at: str = "refs/heads/main") -> None:
        """Moving one back is a force push."""
        self.git("update-ref", f"refs/heads/{name}", at)

    def tag(self, name: str, at: str = "refs/heads/main", *, annotated: bool = False) -> None:
        self.git("tag", "--force", *(["--message", name] if annotated else []), name, at)


class GitServer(Server, GitRepository):
    """It is a repository itself, at `url`, and `repository()` makes more."""

    def __init__(self, *, tls: bool = False, password: str = "") -> None:
        Server.__init__(self, tls=tls, password=password)
        GitRepository.__init__(self, self.folder / "shop.git", f"{self.origin}/shop.git")
        # Git's first protocol gives out only commits that a ref points at.
        self.speaks_version_2 = True

    def repository(self, name: str = "", *options: str) -> GitRepository:
        name = name or f"repository-{next(_numbers)}"
        return GitRepository(self.folder / f"{name}.git", f"{self.origin}/{name}.git", *options)

    @property
    def polls(self) -> int:
        """How often refs were listed with no fetch, since `requests` was last cleared."""
        return sum("/info/refs" in request.path for request in self.requests) - self.fetches

    @property
    def fetches(self) -> int:
        bodies = (_body(request) for request in self.requests)
        return sum(b"want " in body and b"deepen " in body for body in bodies)

    def answer(self, request: Request) -> Reply:
        if not self.speaks_version_2:
            request = replace(request, headers=request.headers | {"git-protocol": ""})
        return git_http.answer(_GIT, self.folder, request)


def _body(request: Request) -> bytes:
    return gzip.decompress(request.body) if request.headers.get("content-encoding") == "gzip" else request.body


def _data(content: bytes) -> bytes:
    return b"data %d\n%s\n" % (len(content), content)


def _change(path: str, content: str | bytes | Link | Submodule | None) -> bytes:
    quoted = b'"%s"' % b"".join(b"\\%03o" % byte for byte in os.fsencode(path))
    if content is None:
        return b"D %s\n" % quoted
    if isinstance(content, Submodule):
        return b"M 160000 %s %s\n" % (content.commit.encode(), quoted)
    if isinstance(content, Link):
        return b"M 120000 inline %s\n" % quoted + _data(content.target.encode())
    return b"M 100644 inline %s\n" % quoted + _data(content.encode() if isinstance(content, str) else content)
