import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import nace_review.fields
import nace_review.runs.models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("runs", "0003_attempts_and_clients"),
    ]

    operations = [
        migrations.CreateModel(
            name="Inquiry",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=nace_review.runs.models.new_id, primary_key=True, serialize=False
                    ),
                ),
                ("question", nace_review.fields.ExactJSON()),
                ("claimed", models.BooleanField(default=False)),
                ("answer", nace_review.fields.ExactJSON(null=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name="Batch",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "stream",
                        "number",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("stream", models.UUIDField()),
                ("number", models.IntegerField()),
                ("events", models.TextField()),
                ("told", nace_review.fields.ExactJSON(null=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("number", 1)),
                        fields=["created_at"],
                        name="stream_by_age",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Part",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "thread_id",
                        "group",
                        "number",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("group", models.TextField()),
                ("number", models.IntegerField()),
                ("digest", models.TextField()),
                ("json", models.TextField()),
                (
                    "thread",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="runs.thread",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="ClientRun",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=nace_review.runs.models.new_id, primary_key=True, serialize=False
                    ),
                ),
                ("assistant_id", models.TextField()),
                ("metadata", nace_review.fields.ExactJSON(default=dict)),
                ("options", nace_review.fields.ExactJSON(default=dict)),
                ("unstarted", nace_review.fields.ExactJSON(null=True)),
                ("start_after", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "ending",
                    models.TextField(
                        blank=True, choices=[("interrupted", "Interrupted"), ("deleted", "Deleted")]
                    ),
                ),
                ("cancel_reason", nace_review.fields.UntrustedText(null=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "run",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="runs.run",
                    ),
                ),
                (
                    "thread",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="client_runs",
                        to="runs.thread",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["thread", "id"], name="client_run_by_thread"),
                    models.Index(
                        condition=models.Q(("unstarted__isnull", False)),
                        fields=["thread", "start_after"],
                        name="client_run_unstarted",
                    ),
                ],
            },
        ),
    ]
