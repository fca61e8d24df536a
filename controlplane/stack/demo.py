"""The demo's Git repository. It is an ordinary working copy in the stack's folder, so a commit needs no push."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from django.conf import settings

from controlplane.sources.programs import locating
from controlplane.stack import demo_charts, git_http
from controlplane.stack.home import Home
from controlplane.stack.listener import UNAUTHORIZED, Listener, Reply, Request

NAME = "guestbook"
USERNAME = "controlplane"
_COMMITS = {
    "database.yaml": "Add the database",
    "web.yaml": "Start the web servers after the database",
    "migration.yaml": "Run the migration before each release",
}
_AUTHOR = ["-c", "user.name=Developer", "-c", "user.email=developer@example.com"]


def examples() -> Path:
    return Path(settings.ASSETS, "examples", "sources")


def repository_in(home: Home) -> Path:
    return home.path / "demo" / NAME


def password_in(home: Home) -> str:
    """The folder is closed to the machine's other users, and so must its port be."""
    return home.password("demo-git")


def create(home: Home) -> None:
    """Whole or not at all. Raises SourceError if there is no git."""
    program = locating.path_of("git")
    with tempfile.TemporaryDirectory(dir=home.folder("demo")) as drafts:
        draft = Path(drafts) / NAME
        draft.mkdir()

        def git(*arguments: str) -> None:
            subprocess.run([program, *_AUTHOR, *arguments], cwd=draft, env=git_http.WITHOUT_CONFIGURATION, check=True)

        git("init", "--quiet", "--initial-branch=main")
        for name, subject in _COMMITS.items():
            shutil.copyfile(examples() / NAME / name, draft / name)
            git("add", name)
            git("commit", "--quiet", "--message", subject)
        draft.rename(repository_in(home))


def serve(home: Home, port: int) -> None:
    """The chart repository shares the port."""
    password, charts = password_in(home), demo_charts.repository_of(examples() / demo_charts.NAME)

    def reply_to(request: Request) -> Reply:
        if not request.is_from(USERNAME, password):
            return UNAUTHORIZED
        if request.path in charts:
            return Reply(body=charts[request.path])
        return git_http.answer(locating.path_of("git"), repository_in(home).parent, request)

    Listener(port, reply_to).serve_forever()
