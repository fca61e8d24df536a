import django.contrib.postgres.fields
import django.contrib.postgres.indexes
import django.db.models.deletion
from django.db import migrations, models

import controlplane.db


class Migration(migrations.Migration):
    dependencies = [
        ("store", "0009_no_claim"),
    ]

    operations = [
        migrations.AddField(
            model_name="resource",
            name="origin",
            field=controlplane.db.JsonField(null=True),
        ),
        migrations.AddField(
            model_name="revision",
            name="origin",
            field=controlplane.db.JsonField(null=True),
        ),
        migrations.AlterField(
            model_name="revision",
            name="operation",
            field=models.CharField(
                choices=[
                    ("create", "Create"),
                    ("update", "Update"),
                    ("render", "Render"),
                    ("rollback", "Rollback"),
                    ("restore", "Restore"),
                    ("pause", "Pause"),
                    ("resume", "Resume"),
                    ("confirm", "Confirm"),
                    ("delete", "Delete"),
                    ("abandon", "Abandon"),
                    ("erase", "Erase"),
                ],
                max_length=20,
            ),
        ),
        migrations.CreateModel(
            name="Subscription",
            fields=[
                (
                    "resource",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="store.resource",
                    ),
                ),
                ("address", models.TextField()),
                ("urls", django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), size=None)),
                ("seconds", models.FloatField()),
                ("due_at", models.DateTimeField(null=True)),
                ("seen", models.TextField()),
                ("failures", models.PositiveIntegerField()),
                ("lease", models.UUIDField(null=True)),
                ("lease_until", models.DateTimeField(null=True)),
            ],
            options={
                "indexes": [
                    django.contrib.postgres.indexes.HashIndex(fields=["address"], name="subscriptions_by_address")
                ],
            },
        ),
    ]
