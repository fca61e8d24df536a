from django.db import migrations, models

import controlplane.db


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Repository",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=63, unique=True)),
                ("url", models.TextField(help_text="A prefix of the URLs that it covers.")),
                ("username", models.TextField(blank=True)),
                ("known_hosts", models.TextField(blank=True)),
                ("certificate_authority", models.TextField(blank=True)),
                ("encrypted_secrets", models.TextField()),
                ("clusters", controlplane.db.JsonField(blank=True, default=list)),
                ("namespaces", controlplane.db.JsonField(blank=True, default=list)),
            ],
            options={
                "verbose_name_plural": "repositories",
                "ordering": ["name"],
            },
        ),
    ]
