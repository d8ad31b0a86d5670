from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("agents", "0004_deployment")]

    operations = [
        migrations.AddField(
            "agent",
            "project",
            models.TextField(blank=True, db_default="", default="", editable=False),
        ),
        migrations.AddField(
            "agent",
            "version",
            models.TextField(blank=True, db_default="", default="", editable=False),
        ),
        migrations.AddField("inspection", "deployment", models.PositiveIntegerField(default=0)),
    ]
