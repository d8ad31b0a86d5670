from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("ledger", "0004_approvals_and_budgets")]

    operations = [
        migrations.RemoveIndex("call", "call_unsettles"),
        migrations.RenameField("call", "unsettles", "changes_shell"),
        migrations.AddIndex(
            "call",
            models.Index(
                condition=models.Q(("changes_shell", True)),
                fields=["run", "name"],
                name="call_changes_shell",
            ),
        ),
    ]
