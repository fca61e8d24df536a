import django.contrib.postgres.fields
import django.db.models.deletion
import django.db.models.functions.datetime
from django.db import migrations, models

import controlplane.db


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("clusters", "0001_initial"),
        ("store", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Event",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("resource_uid", models.UUIDField()),
                ("cluster", models.TextField()),
                ("group", models.TextField()),
                ("kind", models.TextField()),
                ("namespace", models.TextField(blank=True)),
                ("name", models.TextField()),
                ("time", models.DateTimeField(db_default=django.db.models.functions.datetime.Now(), db_index=True)),
                ("type", models.TextField()),
                ("reason", models.TextField()),
                ("message", models.TextField()),
                ("source", models.TextField()),
                ("digest", models.TextField()),
                ("count", models.PositiveBigIntegerField(default=1)),
                ("first_time", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(models.F("resource_uid"), models.F("digest"), name="repeats_are_folded")
                ],
            },
        ),
        migrations.CreateModel(
            name="Pulse",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("role", models.TextField()),
                ("host", models.TextField()),
                ("time", models.DateTimeField()),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(models.F("role"), models.F("host"), name="one_pulse_per_role_and_host")
                ],
            },
        ),
        migrations.CreateModel(
            name="Run",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("resource_uid", models.UUIDField()),
                ("cluster", models.TextField()),
                ("group", models.TextField()),
                ("kind", models.TextField()),
                ("namespace", models.TextField(blank=True)),
                ("name", models.TextField()),
                ("time", models.DateTimeField(db_default=django.db.models.functions.datetime.Now(), db_index=True)),
                ("generation", models.PositiveBigIntegerField()),
                ("log_id", models.TextField(help_text="The value of `run` in its log lines.")),
                ("found_drift", models.BooleanField()),
                ("triggers", django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), size=None)),
                ("outcome", models.TextField()),
                ("message", models.TextField(blank=True)),
                ("duration_ms", models.FloatField()),
                ("steps", controlplane.db.JsonField(default=list)),
                ("actions", controlplane.db.JsonField(default=list)),
            ],
            options={
                "indexes": [models.Index(fields=["resource_uid", "-time"], name="run_by_resource")],
            },
        ),
        migrations.CreateModel(
            name="Tally",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.TextField()),
                ("labels", controlplane.db.JsonField()),
                ("value", models.FloatField()),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(models.F("name"), models.F("labels"), name="one_tally_per_series")
                ],
            },
        ),
        migrations.CreateModel(
            name="Interest",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("group", models.TextField(blank=True)),
                ("api_version", models.TextField()),
                ("kind", models.TextField()),
                ("namespace", models.TextField(blank=True)),
                ("name", models.TextField(blank=True)),
                ("selector", models.TextField(blank=True)),
                ("seen", controlplane.db.JsonField(null=True)),
                ("sightings", models.PositiveBigIntegerField(default=0)),
                (
                    "cluster",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="clusters.cluster",
                    ),
                ),
                (
                    "resource",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="interests", to="store.resource"
                    ),
                ),
            ],
            options={
                "indexes": [models.Index(fields=["cluster", "kind", "namespace", "name"], name="interested")],
            },
        ),
        migrations.CreateModel(
            name="InventoryItem",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("group", models.TextField(blank=True)),
                ("api_version", models.TextField()),
                ("kind", models.TextField()),
                ("namespace", models.TextField(blank=True)),
                ("name", models.TextField()),
                ("remote", models.TextField(blank=True)),
                ("step", models.TextField()),
                ("scope", models.TextField(blank=True)),
                ("uid", models.TextField(blank=True)),
                ("applied_manifest", models.TextField(blank=True)),
                ("applied_fingerprint", models.TextField(blank=True)),
                ("applied_fields", controlplane.db.JsonField(default=dict)),
                ("applied_entries", controlplane.db.JsonField(default=list)),
                ("autoscaled", models.BooleanField(default=False)),
                ("seen", controlplane.db.JsonField(null=True)),
                ("sightings", models.PositiveBigIntegerField(default=0)),
                (
                    "last_failure",
                    models.TextField(blank=True, help_text="Why it is no success, should it have removed itself."),
                ),
                ("drift", controlplane.db.JsonField(null=True)),
                ("heals", models.PositiveIntegerField(default=0)),
                ("healed_at", models.DateTimeField(null=True)),
                (
                    "cluster",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="clusters.cluster",
                    ),
                ),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="inventory", to="store.resource"
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        models.F("cluster"),
                        models.F("group"),
                        models.F("kind"),
                        models.F("name"),
                        models.F("namespace"),
                        name="one_owner_per_object",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Watch",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("group", models.TextField(blank=True)),
                ("api_version", models.TextField()),
                ("kind", models.TextField()),
                (
                    "everything",
                    models.BooleanField(default=False, help_text="All objects, for interests; otherwise our children."),
                ),
                ("holder", models.TextField(blank=True)),
                ("lease", models.UUIDField(null=True)),
                ("lease_until", models.DateTimeField(null=True)),
                ("heard_at", models.DateTimeField(null=True)),
                (
                    "lists",
                    models.PositiveBigIntegerField(default=0, help_text="How often the kind was listed in full."),
                ),
                ("problem", models.TextField(blank=True)),
                (
                    "cluster",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="clusters.cluster",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "watches",
                "constraints": [
                    models.UniqueConstraint(
                        models.F("cluster"),
                        models.F("group"),
                        models.F("kind"),
                        models.F("everything"),
                        name="one_watch_per_kind",
                    )
                ],
            },
        ),
    ]
