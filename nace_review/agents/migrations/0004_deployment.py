from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("agents", "0003_inspection")]

    operations = [
        migrations.RemoveField("agent", "ends_process"),
        migrations.AddField(
            "agent", "deployment", models.PositiveIntegerField(default=0, editable=False)
        ),
    ]
