"""Real repositories on loopback.

with GitServer() as server:
    commit = server.commit({"deploy/web.yaml": text})
    snapshot = Fetcher(server.access_for).snapshot(server.url, commit)

    with ChartServer() as server:  # or Registry()
        server.publish("shop", "1.0.0", {"templates/web.yaml": text})
        chart = Fetcher(server.access_for).chart(server.url, "shop", "1.x")
"""

from benchmarks.git_server import GitServer, Link, Submodule
from benchmarks.loopback import Reply, Server
from tests.support.charts import ChartServer, packed
from tests.support.registry import Registry
from tests.support.ssh import SshServer

__all__ = ["ChartServer", "GitServer", "Link", "Registry", "Reply", "Server", "SshServer", "Submodule", "packed"]
