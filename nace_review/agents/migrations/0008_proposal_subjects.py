from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("agents", "0007_front_desk"),
    ]

    operations = [
        migrations.RemoveConstraint(model_name="proposedchange", name="one_proposal"),
        migrations.AddField(
            model_name="proposedchange",
            name="name",
            field=models.TextField(blank=True, default=""),
        ),
        migrations.AddField(
            model_name="proposedchange",
            name="subject",
            field=models.TextField(
                choices=[("settings", "Settings"), ("policy", "Policy"), ("intent", "Intent")],
                default="settings",
            ),
        ),
        migrations.AddConstraint(
            model_name="proposedchange",
            constraint=models.UniqueConstraint(
                fields=("agent", "author", "subject", "name"), name="one_proposal_each"
            ),
        ),
    ]
