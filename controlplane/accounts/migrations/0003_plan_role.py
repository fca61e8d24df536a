from django.db import migrations, models

ROLES = [("view", "View"), ("plan", "Plan"), ("edit", "Edit"), ("admin", "Admin")]


class Migration(migrations.Migration):
    dependencies = [("accounts", "0002_mapped_membership")]

    operations = [
        migrations.AlterField(model_name=model, name="role", field=models.CharField(choices=ROLES, max_length=10))
        for model in ("grant", "token")
    ]
