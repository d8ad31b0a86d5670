from django.db import migrations


class Migration(migrations.Migration):
    """Only the model is renamed. Its table stays, and with it the triggers and the chain."""

    dependencies = [("audit", "0002_append_only")]

    operations = [
        migrations.AlterModelTable("Entry", "audit_entry"),
        migrations.RenameModel("Entry", "AuditEntry"),
        migrations.AlterModelOptions(
            "AuditEntry", {"verbose_name": "entry", "verbose_name_plural": "entries"}
        ),
    ]
