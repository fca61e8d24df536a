import socket
from datetime import timedelta

from django.utils import timezone

from controlplane.clusters.models import Cluster
from controlplane.engine.models import Watch
from controlplane.monitoring import heartbeats
from reconcilers.testing import eventually
from tests.support.objects import CONFIG_MAP, bundle, config_map
from tests.support.processes import started, stop


def test_workers_start_and_do_everything_without_beat_while_redis_says_nothing(harness, servers, tmp_path):
    harness.stop_watching()
    # So long ago that no watcher can vouch for it.
    Cluster.objects.update(next_probe_at=timezone.now() - timedelta(hours=1))
    log, last_probe = tmp_path / "log", Cluster.objects.get().next_probe_at
    with socket.create_server(("127.0.0.1", 0)) as silent:
        settings = servers.settings | {"REDIS_URL": f"redis://127.0.0.1:{silent.getsockname()[1]}"}
        with (
            started("worker", settings=settings, log=log) as worker,
            started("watch", settings=settings, log=log) as watcher,
        ):
            app = harness.apply(bundle(config_map("a")))
            eventually(lambda: harness.condition(app).get("status") == "True" and Watch.objects.live().exists(), 40)
            harness.cluster.delete(CONFIG_MAP, "a")
            eventually(lambda: harness.cluster.get(CONFIG_MAP, "a"))

            harness.act("pause", app, "a moment", (timezone.now() + timedelta(seconds=3)).isoformat())
            harness.cluster.delete(CONFIG_MAP, "a")
            eventually(lambda: harness.cluster.get(CONFIG_MAP, "a"))

            # A claim puts the next probe far off, and only a finished one brings it near again.
            soon = timedelta(seconds=6)
            eventually(lambda: last_probe < Cluster.objects.get().next_probe_at < timezone.now() + soon)
            assert [words.split(",")[0] for words in heartbeats.warnings()] == ["Beat is not getting through"]
            assert stop(worker, watcher) == [0, 0], log.read_text()
