from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("ledger", "0004_approvals")]

    operations = [
        migrations.AddField(
            "judgement", "judge", models.TextField(db_default="Drex", default="Drex")
        ),
    ]
