from typing import Any

from django.db import migrations

from nace_review.notifications.encryption import EncryptedText


def encrypt_rows(apps: Any, schema_editor: Any) -> None:
    """The new fields read clear text as it is, and encrypt what they save."""
    for channel in apps.get_model("notifications", "Channel").objects.all():
        channel.save(update_fields=["url", "secret"])


class Migration(migrations.Migration):
    dependencies = [("notifications", "0001_initial")]

    operations = [
        migrations.AlterField("channel", "url", EncryptedText()),
        migrations.AlterField("channel", "secret", EncryptedText(blank=True)),
        migrations.RunPython(encrypt_rows),
    ]
