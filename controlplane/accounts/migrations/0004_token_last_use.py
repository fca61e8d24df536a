from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("accounts", "0003_plan_role")]

    operations = [migrations.AddField(model_name="token", name="last_used_at", field=models.DateTimeField(null=True))]
