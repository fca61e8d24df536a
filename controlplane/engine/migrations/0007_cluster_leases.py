from typing import Any

from django.db import migrations, models

_UNCHECKED: dict[str, Any] = {"db_constraint": False, "related_name": "+"}
# Watchers spare a cluster its probes, so each gets one first, which fills in what earlier releases did not store.
_PROBE_ALL = "UPDATE clusters_cluster SET next_probe_at = now() - interval '1 day' WHERE name <> '(fleet)'"


class Migration(migrations.Migration):
    dependencies = [("clusters", "0002_identity_and_expiry"), ("engine", "0006_releases")]

    operations = [
        migrations.CreateModel(
            "Watcher",
            [
                ("uid", models.UUIDField(primary_key=True, serialize=False)),
                ("name", models.TextField()),
                ("renewed_at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            "ClusterLease",
            [
                (
                    "cluster",
                    models.OneToOneField(
                        "clusters.cluster",
                        models.DO_NOTHING,
                        primary_key=True,
                        serialize=False,
                        **_UNCHECKED,
                    ),
                ),
                ("watcher", models.ForeignKey("engine.watcher", models.DO_NOTHING, **_UNCHECKED)),
                ("token", models.UUIDField()),
                ("endpoint_version", models.PositiveIntegerField()),
                ("health", models.TextField(blank=True)),
                ("identity", models.TextField(blank=True)),
                ("changed_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.RemoveField("watch", "holder"),
        migrations.RemoveField("watch", "lease_until"),
        migrations.AddField(
            "watch",
            "watcher",
            models.ForeignKey("engine.watcher", models.DO_NOTHING, null=True, db_index=False, **_UNCHECKED),
        ),
        migrations.RunSQL(["UPDATE engine_watch SET lease = NULL", _PROBE_ALL], migrations.RunSQL.noop),
    ]
