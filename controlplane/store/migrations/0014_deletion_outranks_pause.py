from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("store", "0013_revision_token")]

    operations = [
        migrations.RunSQL(
            "UPDATE store_resource SET state = 'Terminating' WHERE deleted_at IS NOT NULL AND state = 'Paused'",
            migrations.RunSQL.noop,
        )
    ]
