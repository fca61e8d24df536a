import django.db.models.functions.datetime
from django.db import migrations, models

import controlplane.db


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Cluster",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=63, unique=True)),
                ("labels", controlplane.db.JsonField(blank=True, default=dict)),
                ("server", models.TextField()),
                ("certificate_authority", models.TextField(blank=True)),
                ("tls_server_name", models.TextField(blank=True)),
                ("encrypted_credentials", models.TextField()),
                ("endpoint_version", models.PositiveIntegerField(default=0)),
                ("identity", models.TextField(blank=True, help_text="The uid of the kube-system namespace.")),
                ("paused", models.TextField(blank=True, help_text="Why nothing may be written to it.")),
                (
                    "health",
                    models.CharField(
                        choices=[
                            ("Unknown", "Unknown"),
                            ("Reachable", "Reachable"),
                            ("Unreachable", "Unreachable"),
                            ("Unauthorized", "Unauthorized"),
                        ],
                        default="Unknown",
                        max_length=20,
                    ),
                ),
                ("health_message", models.TextField(blank=True)),
                ("health_since", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                ("kubernetes_version", models.TextField(blank=True)),
                ("next_probe_at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
            ],
            options={
                "ordering": ["name"],
            },
        ),
    ]
