from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("ledger", "0004_approvals_and_budgets")]

    operations = [
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                condition=models.Q(("decided_at__isnull", False)),
                fields=["decided_at", "id"],
                name="call_by_decision_time",
            ),
        ),
    ]
