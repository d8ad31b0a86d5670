from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("api", "0002_end_users")]

    operations = [
        migrations.RemoveField("cron", "run"),
        migrations.RenameField("cron", "grant", "runs_as"),
        migrations.RunSQL("UPDATE api_cron SET runs_as = runs_as::json->'user'"),
    ]
