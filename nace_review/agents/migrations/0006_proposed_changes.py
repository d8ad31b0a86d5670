import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import nace_review.fields


class Migration(migrations.Migration):
    dependencies = [
        ("agents", "0005_projects"),
    ]

    operations = [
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
                    models.UniqueConstraint(fields=("agent", "author"), name="one_proposal")
                ],
            },
        ),
    ]
