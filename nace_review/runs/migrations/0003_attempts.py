from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("runs", "0002_calls_of_long_runs")]

    operations = [
        migrations.RenameField("run", "legs", "attempts"),
        migrations.AddField("run", "restored_at", models.DateTimeField(null=True)),
        migrations.AddField("run", "retried_at", models.DateTimeField(null=True)),
        migrations.RenameModel("Line", "RunMessage"),
        migrations.AlterField(
            "runmessage",
            "run",
            models.ForeignKey("runs.run", models.CASCADE, related_name="transcript"),
        ),
    ]
