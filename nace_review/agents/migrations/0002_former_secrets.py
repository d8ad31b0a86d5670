import json
from typing import Any

import django.utils.timezone
from django.db import migrations, models

import nace_review.fields


def note_dropped_patterns(apps: Any, schema_editor: Any) -> None:
    versions = apps.get_model("agents", "PolicyVersion").objects.order_by("agent", "number")
    former = apps.get_model("agents", "FormerSecret").objects
    before: dict[int, set[str]] = {}
    for version in versions.iterator(100):
        now = set(json.loads(version.document).get("secret", ()))
        for pattern in before.get(version.agent_id, now) - now:
            former.create(agent_id=version.agent_id, pattern=pattern, until=version.created_at)
        before[version.agent_id] = now


class Migration(migrations.Migration):
    dependencies = [("agents", "0001_initial")]

    operations = [
        migrations.CreateModel(
            name="FormerSecret",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("pattern", nace_review.fields.UntrustedText()),
                ("until", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "agent",
                    models.ForeignKey(
                        on_delete=models.CASCADE, related_name="+", to="agents.agent"
                    ),
                ),
            ],
        ),
        migrations.RunPython(note_dropped_patterns, migrations.RunPython.noop),
    ]
