from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("ledger", "0005_decision_time")]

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
