from django.db import migrations

from nace_review.migrating import MoveModel


class Migration(migrations.Migration):
    dependencies = [("history", "0002_words")]

    operations = [MoveModel("history", "Plan")]
