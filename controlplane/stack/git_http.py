"""Git's HTTP protocol, by `git http-backend`. It refuses pushes."""

import subprocess
from pathlib import Path

from controlplane.stack.listener import Reply, Request

WITHOUT_CONFIGURATION = {"GIT_CONFIG_GLOBAL": "/dev/null", "GIT_CONFIG_NOSYSTEM": "1"}


def answer(git: Path, folder: Path, request: Request) -> Reply:
    """Each repository in the folder is served under its name."""
    path, _, query = request.path.partition("?")
    environment = WITHOUT_CONFIGURATION | {
        "GIT_PROJECT_ROOT": str(folder),
        "GIT_HTTP_EXPORT_ALL": "1",
        "GIT_PROTOCOL": request.headers.get("git-protocol", ""),
        "REQUEST_METHOD": request.method,
        "PATH_INFO": path,
        "QUERY_STRING": query,
        "CONTENT_TYPE": request.headers.get("content-type", ""),
        "HTTP_CONTENT_ENCODING": request.headers.get("content-encoding", ""),
    }
    output = subprocess.run([git, "http-backend"], env=environment, input=request.body, capture_output=True)
    head, _, body = output.stdout.partition(b"\r\n\r\n")
    headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
    return Reply(int(headers.pop("Status", "200")[:3]), body, headers)
