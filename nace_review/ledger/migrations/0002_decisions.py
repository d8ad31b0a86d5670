from typing import Any

import django.contrib.postgres.fields
import django.contrib.postgres.indexes
import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import nace_review.fields
import nace_review.runs.models
from gate.core.values import digest

MOVED = "decided_by message verdict risk judge_error result outcome finished_at"
# Postgres's JSON has no U+0000 and no lone surrogate, which a judge's own name for itself may hold.
MOVE = r"""
SET CONSTRAINTS ALL IMMEDIATE;

INSERT INTO ledger_decision (id, call_id, type, reviewer, created_at, message, args)
SELECT id, id, CASE WHEN status = 'rejected' THEN 'reject' WHEN edited_args IS NULL THEN 'approve'
    ELSE 'edit' END, decided_by, coalesce(decided_at, created_at), message, edited_args
FROM ledger_call WHERE decided_by <> '';
UPDATE ledger_call SET decision_id = id WHERE decided_by <> '';

INSERT INTO ledger_judgement (call_id, risk, p_destructive, p_matches_request, risk_levels, extra,
    model, request_id, input_tokens, output_tokens, milliseconds, unseen, error)
SELECT id, v.risk, p_destructive, p_matches_request, coalesce(risk_levels, '{}'),
    coalesce(extra::text, '{}'), coalesce(model, ''), request_id, coalesce(input_tokens, 0),
    coalesce(output_tokens, 0), coalesce(milliseconds, 0), '', judge_error
FROM ledger_call, json_to_record(
    regexp_replace(coalesce(verdict, '{}'), '\\u(0000|d[89a-f]..)', '\\ufffd', 'g')::json
) v (risk float, p_destructive float, p_matches_request float, risk_levels float[], extra json,
    model text, request_id text, input_tokens numeric, output_tokens numeric, milliseconds float)
WHERE verdict IS NOT NULL OR judge_error <> '';

INSERT INTO ledger_result (call_id, created_at, shown, outcome)
SELECT id, coalesce(finished_at, created_at), result, outcome FROM ledger_call
WHERE finished_at IS NOT NULL OR result IS NOT NULL;
"""


def note_descriptions(apps: Any, editor: Any) -> None:
    """Of a tool's version, only its description is known for the calls that wait already."""
    waiting = apps.get_model("ledger", "Call").objects.filter(
        run__finished_at=None, execution="not_run", interrupt=None, brief__isnull=False
    )
    for key, description in waiting.values_list("id", "brief__description"):
        waiting.filter(id=key).update(tool_version=digest(description)[:12])


class Migration(migrations.Migration):
    dependencies = [("ledger", "0001_initial")]

    operations = [
        migrations.CreateModel(
            name="Decision",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=nace_review.runs.models.new_id, primary_key=True, serialize=False
                    ),
                ),
                ("type", models.TextField()),
                ("reviewer", models.TextField(blank=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("message", nace_review.fields.UntrustedText(blank=True)),
                ("args", nace_review.fields.ExactJSON(null=True)),
                ("faults", nace_review.fields.ExactJSON(null=True)),
                ("note", nace_review.fields.UntrustedText(blank=True, db_default="", default="")),
                ("over_budget", nace_review.fields.ExactJSON(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Judgement",
            fields=[
                (
                    "call",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="judgement",
                        serialize=False,
                        to="ledger.call",
                    ),
                ),
                ("risk", models.FloatField(null=True)),
                ("p_destructive", models.FloatField(null=True)),
                ("p_matches_request", models.FloatField(null=True)),
                (
                    "risk_levels",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.FloatField(), default=list, size=None
                    ),
                ),
                ("extra", nace_review.fields.ExactJSON(default=dict)),
                ("model", nace_review.fields.UntrustedText(blank=True)),
                ("request_id", nace_review.fields.UntrustedText(null=True)),
                ("input_tokens", models.BigIntegerField(default=0)),
                ("output_tokens", models.BigIntegerField(default=0)),
                ("milliseconds", models.FloatField(default=0)),
                ("unseen", models.TextField(blank=True)),
                ("judge", models.TextField(db_default="Drex", default="Drex")),
                ("error", nace_review.fields.UntrustedText(blank=True)),
            ],
        ),
        migrations.CreateModel(
            name="Result",
            fields=[
                (
                    "call",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="stored_result",
                        serialize=False,
                        to="ledger.call",
                    ),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("shown", nace_review.fields.ExactJSON(null=True)),
                ("outcome", models.BinaryField(null=True)),
                (
                    "terms",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.IntegerField(), null=True, size=None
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
        migrations.RemoveIndex(
            model_name="call",
            name="call_judged",
        ),
        migrations.RemoveIndex(
            model_name="call",
            name="call_decided",
        ),
        migrations.AddField(
            model_name="call",
            name="abandoned",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="call",
            name="tool_version",
            field=models.TextField(blank=True),
        ),
        migrations.AlterField(
            model_name="call",
            name="basis",
            field=models.TextField(),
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
        migrations.AddField(
            model_name="decision",
            name="call",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="decisions",
                to="ledger.call",
            ),
        ),
        migrations.AddField(
            model_name="call",
            name="decision",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to="ledger.decision",
            ),
        ),
        migrations.RunSQL([MOVE]),
        migrations.RunPython(note_descriptions),
        *(migrations.RemoveField("call", name) for name in MOVED.split()),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                fields=["agent", "name", "id"],
                condition=models.Q(("decision__isnull", False)),
                name="call_decided",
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
            model_name="result",
            index=django.contrib.postgres.indexes.GinIndex(
                condition=models.Q(("terms__isnull", False)), fields=["terms"], name="result_terms"
            ),
        ),
    ]
