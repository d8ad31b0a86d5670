from django.db import migrations

from nace_review.migrating import MoveModel


class Migration(migrations.Migration):
    dependencies = [("runs", "0003_attempts"), ("agents", "0002_former_secrets")]

    operations = [MoveModel("runs", "Call"), MoveModel("runs", "Brief")]
