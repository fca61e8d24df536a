from django.db import migrations, models

import controlplane.db


class Migration(migrations.Migration):
    dependencies = [
        ("store", "0010_sources"),
    ]

    operations = [
        migrations.AddField(
            model_name="resource",
            name="authority",
            field=controlplane.db.JsonField(null=True),
        ),
        migrations.AddField(
            model_name="revision",
            name="details",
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
                    ("approve", "Approve"),
                    ("retry", "Retry"),
                    ("skip", "Skip"),
                    ("undo", "Undo"),
                    ("delete", "Delete"),
                    ("abandon", "Abandon"),
                    ("erase", "Erase"),
                ],
                max_length=20,
            ),
        ),
    ]
