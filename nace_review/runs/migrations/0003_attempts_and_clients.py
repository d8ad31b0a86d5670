import django.contrib.postgres.indexes
import django.db.models.deletion
import django.db.models.functions.datetime
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import nace_review.fields


class Migration(migrations.Migration):
    dependencies = [
        ("agents", "0002_projects_and_proposals"),
        ("runs", "0002_calls_of_long_runs"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.RenameField("run", "legs", "attempts"),
        migrations.AddField("run", "restored_at", models.DateTimeField(null=True)),
        migrations.AddField("run", "retried_at", models.DateTimeField(null=True)),
        migrations.RenameModel("Line", "RunMessage"),
        migrations.AlterField(
            "runmessage",
            "run",
            models.ForeignKey("runs.run", models.CASCADE, related_name="transcript"),
        ),
        migrations.AddField(
            model_name="run",
            name="alive",
            field=nace_review.fields.UntrustedText(blank=True),
        ),
        migrations.AddField(
            model_name="run",
            name="deaths",
            field=models.IntegerField(default=0),
        ),
        migrations.AddField(
            model_name="run",
            name="lost",
            field=nace_review.fields.UntrustedText(blank=True),
        ),
        migrations.AddField(
            model_name="run",
            name="lost_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="version",
            field=nace_review.fields.UntrustedText(blank=True),
        ),
        migrations.AddField(
            model_name="interrupt",
            name="assignee",
            field=nace_review.fields.ExactJSON(null=True),
        ),
        migrations.AddField(
            model_name="interrupt",
            name="deadline",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="interrupt",
            name="handed_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AlterField(
            model_name="interrupt",
            name="status",
            field=models.TextField(
                choices=[
                    ("pending", "Pending"),
                    ("answered", "Answered"),
                    ("expired", "Expired"),
                    ("cancelled", "Cancelled"),
                ],
                default="pending",
            ),
        ),
        migrations.AddIndex(
            model_name="interrupt",
            index=models.Index(
                condition=models.Q(("status", "pending")), fields=["deadline"], name="interrupt_due"
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="request",
            field=nace_review.fields.ExactJSON(null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="undoes",
            field=nace_review.fields.ExactJSON(null=True),
        ),
        migrations.AddField(
            model_name="thread",
            name="copied_from",
            field=nace_review.fields.ExactJSON(null=True),
        ),
        migrations.AddField(
            model_name="thread",
            name="deleted_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="thread",
            name="metadata",
            field=models.JSONField(db_default={}, default=dict),
        ),
        migrations.AddField(
            model_name="thread",
            name="state",
            field=nace_review.fields.UntrustedText(null=True),
        ),
        migrations.AddField(
            model_name="thread",
            name="temporary",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="thread",
            name="updated_at",
            field=models.DateTimeField(
                db_default=django.db.models.functions.datetime.Now(),
                default=django.utils.timezone.now,
            ),
        ),
        migrations.AlterField(
            model_name="thread",
            name="agent",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="threads",
                to="agents.agent",
            ),
        ),
        migrations.AddIndex(
            model_name="thread",
            index=models.Index(fields=["owner", "created_at"], name="thread_by_owner"),
        ),
        migrations.AddIndex(
            model_name="thread",
            index=django.contrib.postgres.indexes.GinIndex(
                condition=models.Q(("metadata", {}), _negated=True),
                fields=["metadata"],
                name="thread_metadata",
                opclasses=["jsonb_path_ops"],
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="end_user",
            field=nace_review.fields.ExactJSON(null=True),
        ),
        migrations.AddField(
            model_name="thread",
            name="end_user",
            field=nace_review.fields.UntrustedText(null=True),
        ),
        migrations.AddField(
            model_name="thread",
            name="project",
            field=nace_review.fields.UntrustedText(null=True),
        ),
        migrations.AddIndex(
            model_name="thread",
            index=models.Index(
                condition=models.Q(("end_user__isnull", False)),
                fields=["end_user", "created_at"],
                name="thread_by_end_user",
            ),
        ),
    ]
