from django.db import migrations, models

import nace_review.fields


class Migration(migrations.Migration):
    dependencies = [
        ("agents", "0002_projects_and_proposals"),
    ]

    operations = [
        migrations.CreateModel(
            name="ProposalAnswer",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("author", models.CharField(db_index=True, max_length=150)),
                ("accepted", models.BooleanField()),
                ("text", nace_review.fields.UntrustedText()),
            ],
            options={
                "ordering": ["-id"],
            },
        ),
    ]
