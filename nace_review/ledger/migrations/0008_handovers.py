from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("ledger", "0007_budgets"),
    ]

    operations = [
        migrations.AddField(
            model_name="call",
            name="handed_at",
            field=models.DateTimeField(null=True),
        ),
    ]
