import django.db.models.deletion
from django.db import migrations, models

import nace_review.fields


class Migration(migrations.Migration):
    dependencies = [
        ("agents", "0004_deployment"),
        ("ledger", "0003_calls_with_usual_secrets"),
        ("runs", "0004_what_a_run_keeps_alive"),
    ]

    operations = [
        migrations.CreateModel(
            name="Grant",
            fields=[
                (
                    "call",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="grant",
                        serialize=False,
                        to="ledger.call",
                    ),
                ),
                ("reviewer", models.TextField()),
                ("likeness", models.TextField(db_index=True)),
                ("until", models.DateTimeField()),
                ("used_by", models.TextField(blank=True)),
            ],
        ),
        migrations.CreateModel(
            name="Viewing",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "card",
                        "name",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("card", models.UUIDField()),
                ("name", models.TextField()),
                ("seen_at", models.DateTimeField()),
            ],
        ),
        migrations.AddField(
            model_name="call",
            name="approvals",
            field=nace_review.fields.ExactJSON(null=True),
        ),
        migrations.AddField(
            model_name="call",
            name="assignee",
            field=nace_review.fields.ExactJSON(null=True),
        ),
        migrations.AddField(
            model_name="call",
            name="escalate_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="call",
            name="escalated_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="call",
            name="needs",
            field=nace_review.fields.ExactJSON(null=True),
        ),
        migrations.AddField(
            model_name="call",
            name="revision",
            field=models.IntegerField(db_default=0, default=0),
        ),
        migrations.AddField(
            model_name="call",
            name="turn",
            field=models.TextField(blank=True, db_default="", default=""),
        ),
        migrations.AddField(
            model_name="decision",
            name="note",
            field=nace_review.fields.UntrustedText(blank=True, db_default="", default=""),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                condition=models.Q(("escalate_at__isnull", False), ("status", "pending")),
                fields=["escalate_at"],
                name="pending_escalation",
            ),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                condition=models.Q(("turn__gt", "")), fields=["run", "turn"], name="call_turn"
            ),
        ),
    ]
