from django.db import migrations, models

import nace_review.fields


class Migration(migrations.Migration):
    dependencies = [
        ("agents", "0004_deployment"),
        ("runs", "0004_what_a_run_keeps_alive"),
    ]

    operations = [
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
    ]
