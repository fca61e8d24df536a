import re
from datetime import timedelta
from pathlib import Path

from django.db.models import F
from django.db.models.functions import Now
from prometheus_client.parser import text_string_to_metric_families

from controlplane.engine.models import Event, Run
from controlplane.history import retention
from controlplane.monitoring import heartbeats
from controlplane.notifications.dispatch import dispatch
from controlplane.store.models import Revision, Work
from tests.notifications.support import add
from tests.support.objects import bundle, config_map
from tests.support.receivers import Receiver
from tests.support.stack import run_command

ALERTS = Path(__file__).parents[2] / "deploy/alerts.yaml"


def test_metrics_count_what_happened_and_the_alerts_use_them(harness, api):
    heartbeats.store_counters()
    with Receiver() as receiver:
        add(receiver.url)
    harness.until_ready(harness.apply(bundle(config_map("a"))))
    harness.settle()
    dispatch()
    harness.apply(bundle(name="queued"))
    heartbeats.store_counters()
    heartbeats.beat("worker")
    samples = [
        sample for family in text_string_to_metric_families(api("GET", "/metrics").text) for sample in family.samples
    ]

    def total(name, **labels):
        return sum(
            one.value for one in samples if one.name == f"controlplane_{name}" and labels.items() <= one.labels.items()
        )

    assert total("resources", kind="Bundle", state="Ready") == total("queue_depth") == total("cluster_up") == 1
    assert total("passes_total") == total("pass_seconds_count") == total("pass_seconds_bucket", le="+Inf") >= 2
    assert total("cluster_requests_total", cluster="sandbox", method="PATCH", code="201") >= 2
    assert total("queue_age_seconds") > 0 < total("watch_age_seconds", kind="ConfigMap")
    assert set(re.findall(r"controlplane_\w+", ALERTS.read_text())) <= {sample.name for sample in samples}


def test_retention_keeps_revisions_and_each_resources_last_run(harness):
    kept, gone = (harness.until_ready(harness.apply(bundle(config_map(name), name=name))) for name in ("kept", "gone"))
    harness.act("abandon", gone)
    revisions, last = Revision.objects.count(), harness.runs(kept)[-1]["id"]
    retention.forget_old()
    assert harness.events(gone)
    for model in (Run, Event):
        model.objects.update(time=F("time") - timedelta(days=31))
    retention.forget_old()
    assert ([run["id"] for run in harness.runs(kept)], harness.runs(gone)) == ([last], [])
    assert (Event.objects.count(), Revision.objects.count()) == (0, revisions)


def test_warnings_say_which_process_is_not_doing_its_work(harness):
    assert [words.split(",")[0] for words in heartbeats.warnings()] == [
        "No worker is running",
        "No watch process is running",
    ]
    for role in ("worker", "watch"):
        heartbeats.beat(role)
    assert heartbeats.warnings()[0].startswith("Beat is not getting through")
    heartbeats.beat(heartbeats.SWEEP)
    harness.apply(bundle())
    assert heartbeats.warnings() == []
    Work.objects.update(due_at=Now() - timedelta(minutes=1))
    assert heartbeats.warnings()[0].startswith("Work is waiting")


def test_production_settings_pass_the_deployment_check_and_need_their_keys(tmp_path):
    keys = dict(line.split("=", 1) for line in run_command("generate_keys").stdout.split())
    settings = keys | {
        "DATABASE_URL": "postgres://127.0.0.1:1/none",
        "REDIS_URL": "redis://127.0.0.1:1",
        "CONTROLPLANE_DIR": str(tmp_path),
    }
    checked = run_command(
        "check", "--deploy", "--fail-level=WARNING", CONTROLPLANE_URL="https://cp.example.com", **settings
    )
    assert checked.returncode == 0, checked.stderr
    for name, value in (
        ("CONTROLPLANE_SECRET_KEY", ""),
        ("CONTROLPLANE_SECRET_KEY", "short"),
        ("CONTROLPLANE_ENCRYPTION_KEYS", "not-a-key"),
    ):
        refused = run_command("web", **settings | {name: value})
        assert (refused.returncode, name in refused.stderr) == (1, True)
