import json
from typing import Any

import django.db.models.deletion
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
        migrations.RenameModel("Survey", "Inspection"),
        migrations.RemoveField("agent", "ends_process"),
        migrations.AddField(
            "agent", "deployment", models.PositiveIntegerField(default=0, editable=False)
        ),
        migrations.AddField(
            "agent",
            "project",
            models.TextField(blank=True, db_default="", default="", editable=False),
        ),
        migrations.AddField(
            "agent",
            "version",
            models.TextField(blank=True, db_default="", default="", editable=False),
        ),
        migrations.AddField("inspection", "deployment", models.PositiveIntegerField(default=0)),
        migrations.AddField(
            model_name="inspection",
            name="offered",
            field=nace_review.fields.ExactJSON(null=True),
        ),
        migrations.AddField(
            model_name="tool",
            name="gone",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.CreateModel(
            name="ProposedChange",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("author", models.CharField(max_length=150)),
                (
                    "subject",
                    models.TextField(
                        choices=[
                            ("settings", "Settings"),
                            ("policy", "Policy"),
                            ("intent", "Intent"),
                        ],
                        default="settings",
                    ),
                ),
                ("name", models.TextField(blank=True, default="")),
                ("posted", nace_review.fields.ExactJSON()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "agent",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="proposed",
                        to="agents.agent",
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
                "constraints": [
                    models.UniqueConstraint(
                        fields=("agent", "author", "subject", "name"), name="one_proposal_each"
                    )
                ],
            },
        ),
        migrations.AlterField(
            model_name="agent",
            name="kind",
            field=models.CharField(
                choices=[
                    ("graph", "A graph or function from the agents folder"),
                    ("made", "Made here, from a model and MCP servers"),
                    ("front_desk", "A front desk, which sends requests to other agents"),
                    ("example", "The bundled example"),
                    ("outside", "An outside process"),
                ],
                default="graph",
                max_length=20,
            ),
        ),
        migrations.RunPython(note_dropped_patterns, migrations.RunPython.noop),
    ]
