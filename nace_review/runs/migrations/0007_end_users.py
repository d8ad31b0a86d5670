from django.conf import settings
from django.db import migrations, models

import nace_review.fields


class Migration(migrations.Migration):
    dependencies = [
        ("agents", "0005_projects"),
        ("runs", "0006_agent_server"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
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
