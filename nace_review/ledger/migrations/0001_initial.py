from django.db import migrations

from nace_review.migrating import MoveModel


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0003_attempts_and_clients"),
        ("agents", "0002_projects_and_proposals"),
    ]

    operations = [MoveModel("runs", "Call"), MoveModel("runs", "Brief")]
