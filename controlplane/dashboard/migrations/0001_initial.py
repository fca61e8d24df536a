from django.db import migrations, models
from django.db.models.functions import Now


class Migration(migrations.Migration):
    initial = True

    operations = [
        migrations.CreateModel(
            name="Receipt",
            fields=[
                ("digest", models.TextField(primary_key=True, serialize=False)),
                ("time", models.DateTimeField(db_default=Now(), db_index=True)),
                ("outcome", models.TextField()),
            ],
        ),
    ]
