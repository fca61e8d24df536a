from django.db import migrations, models
from django.db.models.functions import MD5


class Migration(migrations.Migration):
    dependencies = [("store", "0012_former_state")]

    # The trigger that guards revisions compares whole rows, so it covers the new column as it is.
    operations = [
        migrations.AddField("revision", "token", models.TextField(blank=True, db_default="")),
        migrations.AddIndex(
            "revision", models.Index(MD5("author"), models.F("time"), models.F("id"), name="revision_by_author")
        ),
        migrations.AddIndex(
            "revision",
            models.Index(fields=["token", "time", "id"], name="revision_by_token", condition=~models.Q(token="")),
        ),
    ]
