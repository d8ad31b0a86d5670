from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("agents", "0001_initial"),
        ("runs", "0001_initial"),
    ]

    operations = [
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                condition=models.Q(
                    ("status__in", ["rejected", "expired", "blocked", "approved", "edited"]),
                    models.Q(("basis", "repeat"), _negated=True),
                ),
                fields=["run", "likeness"],
                name="call_precedent",
            ),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                condition=models.Q(("secret", []), _negated=True),
                fields=["run", "id"],
                name="call_with_secrets",
            ),
        ),
    ]
