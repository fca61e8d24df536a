"""Real repositories on loopback.

with GitServer() as server:
    commit = server.commit({"deploy/web.yaml": text})
    snapshot = Fetcher(server.access_for).snapshot(server.url, commit)
"""

from benchmarks.git_server import GitServer, Link, Submodule
from benchmarks.loopback import Reply, Server

__all__ = ["GitServer", "Link", "Reply", "Server", "Submodule"]
