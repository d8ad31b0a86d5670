import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import nace_review.fields
import nace_review.runs.models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("agents", "0002_projects_and_proposals"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Assistant",
            fields=[
                ("version", models.PositiveIntegerField(default=1)),
                ("name", models.TextField()),
                ("description", nace_review.fields.UntrustedText(null=True)),
                ("config", models.JSONField(default=dict)),
                ("context", models.JSONField(default=dict)),
                ("metadata", models.JSONField(default=dict)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("id", models.TextField(primary_key=True, serialize=False)),
                ("project", nace_review.fields.UntrustedText(null=True)),
                ("end_user", nace_review.fields.UntrustedText(null=True)),
                ("updated_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "agent",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="agents.agent",
                    ),
                ),
                (
                    "owner",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="AssistantVersion",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("version", models.PositiveIntegerField(default=1)),
                ("name", models.TextField()),
                ("description", nace_review.fields.UntrustedText(null=True)),
                ("config", models.JSONField(default=dict)),
                ("context", models.JSONField(default=dict)),
                ("metadata", models.JSONField(default=dict)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "agent",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="agents.agent",
                    ),
                ),
                (
                    "assistant",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="versions",
                        to="api.assistant",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=("assistant", "version"), name="assistant_version"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Cron",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=nace_review.runs.models.new_id, primary_key=True, serialize=False
                    ),
                ),
                ("project", nace_review.fields.UntrustedText(null=True)),
                ("end_user", nace_review.fields.UntrustedText(null=True)),
                ("metadata", models.JSONField(default=dict)),
                ("schedule", models.TextField()),
                ("timezone", nace_review.fields.UntrustedText(null=True)),
                ("end_time", models.DateTimeField(null=True)),
                ("enabled", models.BooleanField(default=True)),
                ("next_run_date", models.DateTimeField(db_index=True, null=True)),
                ("error", nace_review.fields.UntrustedText(null=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("updated_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("assistant_id", models.TextField()),
                ("thread_id", nace_review.fields.UntrustedText(null=True)),
                ("payload", nace_review.fields.ExactJSON(default=dict)),
                ("runs_as", nace_review.fields.ExactJSON(null=True)),
                (
                    "owner",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "starter",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
    ]
