import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import nace_review.fields
import nace_review.runs.models


class Migration(migrations.Migration):
    dependencies = [
        ("api", "0001_agent_server"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField(
            model_name="assistant",
            name="end_user",
            field=nace_review.fields.UntrustedText(null=True),
        ),
        migrations.AddField(
            model_name="assistant",
            name="project",
            field=nace_review.fields.UntrustedText(null=True),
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
