import django.contrib.postgres.indexes
import django.db.models.deletion
import django.db.models.functions.datetime
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import nace_review.fields


class Migration(migrations.Migration):
    dependencies = [
        ("agents", "0005_projects"),
        ("runs", "0005_handovers"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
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
    ]
