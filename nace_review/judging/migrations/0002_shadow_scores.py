from django.db import migrations, models

import nace_review.fields


class Migration(migrations.Migration):
    dependencies = [("judging", "0001_initial"), ("ledger", "0002_decisions")]

    operations = [
        migrations.CreateModel(
            name="ShadowScore",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "call",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=models.DO_NOTHING,
                        related_name="shadow",
                        to="ledger.call",
                    ),
                ),
                ("judge", models.TextField()),
                ("ruling", models.TextField(blank=True)),
                ("warn", models.BooleanField(default=False)),
                ("verdict", nace_review.fields.ExactJSON(null=True)),
                ("error", nace_review.fields.UntrustedText(blank=True)),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("call", "judge"), name="one_shadow_score")
                ]
            },
        ),
    ]
