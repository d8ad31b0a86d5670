from typing import Any

import django.contrib.postgres.fields
import django.contrib.postgres.indexes
import django.db.models.deletion
from django.db import migrations, models

import nace_review.fields
from gate.values import digest


def note_descriptions(apps: Any, editor: Any) -> None:
    """Of a tool's version, only its description is known for the calls that wait already."""
    waiting = apps.get_model("runs", "Call").objects.filter(
        run__finished_at=None, execution="not_run", interrupt=None, brief__isnull=False
    )
    for key, description in waiting.values_list("id", "brief__description"):
        waiting.filter(id=key).update(tool_version=digest(description)[:12])


class Migration(migrations.Migration):
    dependencies = [
        ("agents", "0003_calls_with_usual_secrets"),
        ("runs", "0002_calls_of_long_runs"),
    ]

    operations = [
        migrations.CreateModel(
            name="ResultIndex",
            fields=[
                (
                    "call",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="runs.call",
                    ),
                ),
                (
                    "terms",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.IntegerField(), size=None
                    ),
                ),
            ],
        ),
        migrations.RemoveConstraint(
            model_name="call",
            name="call_status",
        ),
        migrations.RemoveConstraint(
            model_name="call",
            name="runs_only_if_cleared",
        ),
        migrations.AddField(
            model_name="call",
            name="abandoned",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="call",
            name="returned",
            field=nace_review.fields.ExactJSON(null=True),
        ),
        migrations.AddField(
            model_name="call",
            name="tool_version",
            field=models.TextField(blank=True),
        ),
        migrations.AddField(
            model_name="run",
            name="restored_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="retried_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AlterField(
            model_name="call",
            name="basis",
            field=models.TextField(
                choices=[
                    ("rule", "rule"),
                    ("judge_failed", "judge failed"),
                    ("too_large", "too large"),
                    ("unsure", "unsure"),
                    ("risk", "risk"),
                    ("unasked_destructive", "unasked destructive"),
                    ("destructive", "destructive"),
                    ("question", "question"),
                    ("destination", "destination"),
                    ("low_risk", "low risk"),
                    ("read_only", "read only"),
                    ("keyless", "keyless"),
                    ("local_estimate", "local estimate"),
                    ("repeat", "repeat"),
                    ("unknown_outcome", "unknown outcome"),
                    ("replay", "replay"),
                    ("agent_asks", "agent asks"),
                    ("invalid", "invalid"),
                    ("tool_changed", "tool changed"),
                    ("restored", "restored"),
                    ("ungated", "ungated"),
                    ("covered", "covered"),
                ]
            ),
        ),
        migrations.AlterField(
            model_name="call",
            name="ruling",
            field=models.TextField(
                blank=True, choices=[("allow", "allow"), ("ask", "ask"), ("block", "block")]
            ),
        ),
        migrations.AlterField(
            model_name="call",
            name="status",
            field=models.TextField(
                choices=[
                    ("allowed", "allowed"),
                    ("blocked", "blocked"),
                    ("pending", "pending"),
                    ("approved", "approved"),
                    ("edited", "edited"),
                    ("rejected", "rejected"),
                    ("expired", "expired"),
                    ("cancelled", "cancelled"),
                    ("responded", "responded"),
                    ("ungated", "ungated"),
                ]
            ),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(fields=["run", "likeness", "id"], name="call_alike"),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                condition=models.Q(("abandoned", True)),
                fields=["run", "name"],
                name="call_abandoned",
            ),
        ),
        migrations.AddConstraint(
            model_name="call",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    (
                        "status__in",
                        [
                            "allowed",
                            "blocked",
                            "pending",
                            "approved",
                            "edited",
                            "rejected",
                            "expired",
                            "cancelled",
                            "responded",
                            "ungated",
                        ],
                    )
                ),
                name="call_status",
            ),
        ),
        migrations.AddConstraint(
            model_name="call",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("execution__in", ["not_run", "suspended", "unknown"]),
                    ("status__in", ["allowed", "approved", "edited", "ungated"]),
                    _connector="OR",
                ),
                name="runs_only_if_cleared",
            ),
        ),
        migrations.AddIndex(
            model_name="resultindex",
            index=django.contrib.postgres.indexes.GinIndex(fields=["terms"], name="result_terms"),
        ),
        migrations.RunPython(note_descriptions, migrations.RunPython.noop),
    ]
